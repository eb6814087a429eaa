"""Judges a list of detections by what must hold of it, given the candidates that it was chosen from.

It runs no NMS and shares no arithmetic with `nms`, so it can judge that too. Where rounding could decide either way,
both outcomes hold; nothing else is excused.
"""

from typing import Any, Callable, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from .nms import Chosen
from .spec import Selection
from .tolerances import Tolerance

_WHOLE_PLANE = (-np.inf, -np.inf, np.inf, np.inf)


class Candidates(NamedTuple):
    """One picture's answer before NMS."""

    boxes: np.ndarray  # [N, 4]
    scores: np.ndarray  # [N, C]


def show_box(box: np.ndarray) -> str:
    return "[{:.4f}, {:.4f}, {:.4f}, {:.4f}]".format(*box)


def _describe(box: np.ndarray, score: float, column: int) -> str:
    return "class column {}, score {:.4f}, box {}".format(column, float(score), show_box(box))


def judge(
    candidates: Candidates,
    found: Chosen,
    selection: Selection,
    tolerance: Tolerance,
    window: Optional[Sequence[float]] = None,
    floor: float = 0.0,
    describe: Callable[[np.ndarray, float, int], str] = _describe,
) -> Optional[str]:
    """None if `found` is a right choice from the candidates; else the first thing that does not hold.

    With a `window`, boxes may have been clipped to it, and those outside it dropped. Nothing is asked of scores up to
    `floor`, under which the list or the candidates are not all known.
    """
    if np.isnan(found.boxes).any() or not np.isfinite(found.scores).all():
        return "a detection is not a number"
    with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
        trial = _Trial(candidates, found, selection, tolerance, window, floor, describe)
        return trial.unreal() or trial.disorder() or trial.excess() or trial.clash() or trial.omission()


def real(candidates: Candidates, found: Chosen, tolerance: Tolerance) -> np.ndarray:
    """For each detection, whether some row has its box, class and score."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.array([len(_sources(candidates, one, tolerance, _WHOLE_PLANE)) > 0 for one in zip(*found)], bool)


def sure_above(scores: np.ndarray, selection: Selection, cap: Optional[int]) -> float:
    """The `floor` for an NMS that considers only its best `cap` candidates."""
    pool = scores.max(axis=1) if selection.best_class_only else scores.ravel()
    return float(np.partition(pool, -cap - 1)[-cap - 1]) if cap and len(pool) > cap else 0.0


class _Member(NamedTuple):
    """A detection, with the rows that it may have come from."""

    column: int
    score: float  # the highest that it can truly have
    rows: np.ndarray


class _Trial:
    def __init__(
        self,
        candidates: Candidates,
        found: Chosen,
        selection: Selection,
        tolerance: Tolerance,
        window: Optional[Sequence[float]],
        floor: float,
        describe: Callable[[np.ndarray, float, int], str],
    ) -> None:
        self.selection, self.tolerance, self.floor, self.describe = selection, tolerance, floor, describe
        self.window = _WHOLE_PLANE if window is None else tuple(window)
        self.whole_list = found
        weakest = self._lowest(np.append(found.scores, max(selection.score_threshold, floor)).min())
        relevant = ~(candidates.scores < weakest).all(axis=1)
        self.boxes, self.scores = candidates.boxes[relevant], candidates.scores[relevant]
        shown = np.ones(len(found.scores), bool) if window is None else _visible(found.boxes, self.window, 0)
        self.found = Chosen(*(part[shown] for part in found))
        self.members = [
            _Member(int(one[2]), float(self._highest(one[1])), self._rows_of(one)) for one in zip(*self.found)
        ]

    def unreal(self) -> Optional[str]:
        """Each detection is a candidate above the threshold, and no candidate is listed twice."""
        taken: dict = {}
        for index, member in enumerate(self.members):
            if member.score <= self.selection.score_threshold:
                return "a detection is under the threshold: " + self._describe(index)
            if self._lowest(self.found.scores[index]) <= self.floor > 0:
                continue
            if not len(member.rows):
                return "a detection is none of the candidates: " + self._describe(index)
            # A plugin lists a box under each of its best classes where those are exactly level.
            level = any(self._twins(index, other) for other in range(index))
            owner = -1 if self.selection.best_class_only and not level else member.column
            if not self._claim(taken, owner, index, set()):
                return "a detection is listed twice: " + self._describe(index)
        return None

    def disorder(self) -> Optional[str]:
        scores = self.found.scores
        late = np.flatnonzero(self._lowest(scores[1:]) > np.minimum.accumulate(np.append(1e30, scores))[1:-1]) + 1
        return "the detections are not in order: " + self._describe(late[0]) if len(late) else None

    def excess(self) -> Optional[str]:
        columns, selection = self.whole_list.columns, self.selection
        if len(columns) > selection.max_detections:
            return "there are {} detections, past the cap of {}".format(len(columns), selection.max_detections)
        most = np.unique(columns, return_counts=True)[1].max() if len(columns) else 0
        if most > selection.max_per_class:
            return "there are {} detections of one class, past the cap of {}".format(most, selection.max_per_class)
        return None

    def clash(self) -> Optional[str]:
        """No detection suppresses another."""
        if self.selection.iou_threshold is None:
            return None
        rows, owners = self._all_rows(self.members)
        for index, member in enumerate(self.members):
            rivals = (owners > index) & self._compete(member.column, self.found.columns[owners])
            if len(member.rows) and rivals.any():
                apart = self._overlaps(member.rows, rows[rivals], -1).min(axis=0) <= self.selection.iou_threshold
                clashing = np.setdiff1d(owners[rivals], owners[rivals][apart])
                if len(clashing):
                    return "a detection is extra, as a better one overlaps it: " + self._describe(clashing[0])
        return None

    def omission(self) -> Optional[str]:
        """Each candidate that is left out is under the threshold, past a cap, or suppressed by a detection."""
        members = self.members + self._hidden()
        rows, columns = self._above(self._highest(max(self.selection.score_threshold, self.floor)))
        due = _visible(self.boxes[rows], self.window, self.tolerance.for_edges(self.boxes[rows]))
        rows, columns = rows[due], columns[due]
        settled = self._settled(rows, columns, members)
        if self.selection.best_class_only:  # any class that is level with the best may stand for the box
            open_rows = rows[~settled]
            at, level = np.nonzero(
                self._highest(self.scores[open_rows]) >= self._lowest(self._best(open_rows))[:, None]
            )
            settled |= np.isin(rows, open_rows[at[self._settled(open_rows[at], level, members)]])
        if settled.all():
            return None
        worst = np.flatnonzero(~settled)[self.scores[rows, columns][~settled].argmax()]
        row, column = rows[worst], columns[worst]
        return "a detection is missing: " + self.describe(self.boxes[row], self.scores[row, column], column)

    def _settled(self, rows: np.ndarray, columns: np.ndarray, members: List[_Member]) -> np.ndarray:
        """Which of these candidates are among the members, or are rightly kept out by them."""
        selection, lowest = self.selection, self._lowest(self.scores[rows, columns])
        settled = np.zeros(len(rows), bool)
        tops = np.array([member.score for member in members])
        classes = np.array([member.column for member in members], int)
        if len(members) >= selection.max_detections:
            settled |= lowest <= np.sort(tops)[-selection.max_detections]
        for column in set(classes.tolist()):
            if np.count_nonzero(classes == column) >= selection.max_per_class:
                settled |= (columns == column) & (lowest <= np.sort(tops[classes == column])[-selection.max_per_class])
        for member in members:
            at = np.flatnonzero(~settled & self._compete(member.column, columns))
            settled[at] = (columns[at] == member.column) & np.isin(rows[at], member.rows)
            at = at[~settled[at] & (lowest[at] <= member.score)]
            if selection.iou_threshold is not None and len(at) and len(member.rows):
                settled[at] = self._overlaps(member.rows, rows[at], 1).max(axis=0) > selection.iou_threshold
        return settled

    def _hidden(self) -> List[_Member]:
        """Candidates outside the window that may have won: no list shows them, yet they suppress and fill caps."""
        if self.window == _WHOLE_PLANE:
            return []
        rows, columns = self._above(self._lowest(self.selection.score_threshold))
        hidden = ~_visible(self.boxes[rows], self.window, self.tolerance.for_edges(self.boxes[rows]))
        listed = {(row, member.column) for member in self.members for row in member.rows.tolist()}
        pairs = sorted(set(zip(rows[hidden].tolist(), columns[hidden].tolist())) - listed)
        winners: List[_Member] = []
        for row, column in sorted(pairs, key=lambda pair: -self.scores[pair]):
            own = _Member(column, float(self._highest(self.scores[row, column])), np.array([row]))
            better = [one for one in self.members if self._lowest(one.score) > own.score] + winners
            if len(better) >= self.selection.max_detections:
                break
            others, _ = self._all_rows([one for one in better if self._compete(column, one.column)])
            limit = self.selection.iou_threshold
            if limit is None or not (self._overlaps(own.rows, others, -1) > limit).any():
                winners.append(own)
        return winners

    def _rows_of(self, one: tuple) -> np.ndarray:
        rows = _sources(Candidates(self.boxes, self.scores), one, self.tolerance, self.window)
        if self.selection.best_class_only and len(rows):
            rows = rows[self._highest(self.scores[rows, int(one[2])]) >= self._lowest(self._best(rows))]
        return rows

    def _claim(self, taken: dict, owner: int, index: int, tried: set) -> bool:
        """Gives a detection a row of its own, moving earlier ones to other rows of theirs if need be."""
        keys = [(row, owner) for row in self.members[index].rows.tolist()]
        for key in sorted(keys, key=taken.__contains__):
            if key not in tried:
                tried.add(key)
                if key not in taken or self._claim(taken, owner, taken[key], tried):
                    taken[key] = index
                    return True
        return False

    def _twins(self, first: int, second: int) -> bool:
        boxes, scores, columns = self.found
        return bool(
            scores[first] == scores[second]
            and columns[first] != columns[second]
            and (boxes[first] == boxes[second]).all()
        )

    def _above(self, threshold: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
        """The rows and columns of the candidates that score more."""
        if not self.selection.best_class_only:
            rows, columns = np.nonzero(self.scores > threshold)
            return rows, columns
        rows = np.flatnonzero(self.scores.max(axis=1) > threshold)
        return rows, self.scores[rows].argmax(axis=1)

    def _overlaps(self, first: np.ndarray, second: np.ndarray, direction: int) -> np.ndarray:
        """For each pair of these rows, the highest (1) or lowest (-1) IoU that moving their edges can give."""
        outward = np.array([-1, -1, 1, 1]) * direction
        a, b = self.boxes[first][:, None].astype(np.float64), self.boxes[second][None].astype(np.float64)
        room_a, room_b = self.tolerance.for_edges(a) * outward, self.tolerance.for_edges(b) * outward
        starts, ends = np.maximum(a + room_a, b + room_b)[..., :2], np.minimum(a + room_a, b + room_b)[..., 2:]
        shared = _area(np.concatenate([starts, ends], axis=-1))
        # The edges that bound the shared part have moved with it. The others move against it.
        bounding = (a - b) * [1, 1, -1, -1] >= 0
        moved_a, moved_b = a + np.where(bounding, room_a, -room_a), b + np.where(bounding, -room_b, room_b)
        overlap = shared / np.maximum(_area(moved_a) + _area(moved_b) - shared, 1e-30)
        return np.where(np.isfinite(overlap), overlap, 0)

    def _all_rows(self, members: List[_Member]) -> Tuple[np.ndarray, np.ndarray]:
        """The members' rows, and whose each is."""
        rows = np.concatenate([np.zeros(0, int)] + [member.rows for member in members])
        return rows, np.repeat(np.arange(len(members)), np.array([len(member.rows) for member in members], int))

    def _compete(self, column: int, others: Any) -> np.ndarray:
        return (others == column) | self.selection.class_agnostic

    def _best(self, rows: np.ndarray) -> np.ndarray:
        return self.scores[rows].max(axis=1)

    def _lowest(self, scores: Any) -> np.ndarray:
        return scores - self.tolerance.for_scores(scores, scores)

    def _highest(self, scores: Any) -> np.ndarray:
        return scores + self.tolerance.for_scores(scores / max(1 - self.tolerance.share, 1e-6), scores)

    def _describe(self, index: int) -> str:
        return self.describe(*(part[index] for part in self.found))


def _sources(candidates: Candidates, one: tuple, tolerance: Tolerance, window: Sequence[float]) -> np.ndarray:
    """The rows that have this detection's box, class and score."""
    box, score, column = one
    if not 0 <= column < candidates.scores.shape[1]:
        return np.zeros(0, int)
    scores = candidates.scores[:, int(column)]
    rows = np.flatnonzero(np.abs(scores - score) <= tolerance.for_scores(scores, score))
    theirs, ours = _clipped(candidates.boxes[rows], window), _clipped(box, window)
    return rows[((np.abs(theirs - ours) <= tolerance.for_edges(candidates.boxes[rows])) | (theirs == ours)).all(axis=1)]


def _clipped(boxes: np.ndarray, window: Sequence[float]) -> np.ndarray:
    return np.clip(boxes, list(window[:2]) * 2, list(window[2:]) * 2)


def _visible(boxes: np.ndarray, window: Sequence[float], room: Any) -> np.ndarray:
    """Which boxes have a part in the window, even with each edge moved inward by its room."""
    if tuple(window) == _WHOLE_PLANE:
        return np.logical_not(np.isnan(boxes).any(axis=1))
    inner = _clipped(boxes + room * np.array([1, 1, -1, -1]), window)
    return (inner[:, 2:] > inner[:, :2]).min(axis=1)


def _area(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(axis=-1)
