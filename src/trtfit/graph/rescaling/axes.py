"""What an axis has to do with the picture's size."""

import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

# Each kind is how much it grows for a picture that is ACROSS times as wide and DOWN times as high.
FIXED, ACROSS, DOWN, CELLS = 1, 2, 3, 6
Kinds = tuple[int, ...]

_CLEARLY_LONGER = 4


class CannotRescale(Exception):
    pass


class Scale(NamedTuple):
    across: Fraction | int
    down: Fraction | int

    def of(self, shape: Sequence[int], kinds: Kinds) -> tuple[int, ...]:
        factors = {FIXED: 1, ACROSS: self.across, DOWN: self.down, CELLS: self.across * self.down}
        sizes = [Fraction(length * factors[kind]) for length, kind in zip(shape, kinds, strict=True)]
        if any(size.denominator > 1 for size in sizes):
            raise CannotRescale("it divides its cells into parts that would not be whole")
        return tuple(map(int, sizes))

    @staticmethod
    def least_step(size: tuple[int, int], tensors: Iterable[tuple[Sequence[int], Kinds]]) -> tuple[int, int]:
        """The pixels across and down by which a picture can grow so that all these still have whole cells."""
        axes = {axis for tensor in tensors for axis in zip(*tensor, strict=True)}
        across, down = (math.gcd(*(length for length, kind in axes if kind == side)) for side in (ACROSS, DOWN))
        return size[0] // across, size[1] // down


def after_reshape(before: Sequence[int], kinds: Kinds, after: Sequence[int], size: tuple[int, int]) -> Kinds:
    """The kinds of a Reshape's result, where they leave no doubt."""
    result = [FIXED] * len(after)
    for old, new in _groups(before, after):
        growth = math.prod(kinds[axis] for axis in old)
        if growth == FIXED:
            continue
        new = [axis for axis in new if after[axis] > 1] or new
        maps = [
            (first, second)
            for first, second in zip(new, new[1:], strict=False)
            if growth == CELLS and after[first] * size[0] == after[second] * size[1] and size[1] % after[first] == 0
        ]
        longest, *others = sorted(new, key=lambda axis: -after[axis])
        scaled = [axis for axis in old if kinds[axis] != FIXED]
        outer, through = math.prod(before[: scaled[0]]), math.prod(before[: scaled[-1] + 1])
        holding = [at for at in new if outer % math.prod(after[:at]) == 0 == math.prod(after[: at + 1]) % through]
        if holding and growth <= CELLS:
            result[holding[0]] = growth
        elif len(maps) == 1:
            result[maps[0][0]], result[maps[0][1]] = DOWN, ACROSS
        elif not maps and growth <= CELLS and all(after[longest] >= _CLEARLY_LONGER * after[axis] for axis in others):
            result[longest] = growth
        else:
            raise CannotRescale(f"it reshapes {list(before)} to {list(after)}, where the cells could be on any axis")
    return tuple(result)


def _groups(before: Sequence[int], after: Sequence[int]) -> Iterator[tuple[list[int], list[int]]]:
    """The shortest runs of axes, on both sides, that hold the same elements."""
    old: list[int] = []
    new: list[int] = []
    first = second = 0
    while first < len(before) or second < len(after):
        if first < len(before) and math.prod(before[:first]) <= math.prod(after[:second]):
            old, first = [*old, first], first + 1
        else:
            new, second = [*new, second], second + 1
        if old and new and math.prod(before[:first]) == math.prod(after[:second]):
            yield old, new
            old, new = [], []
