"""Measures what a lower precision loses of FP32's detections. It needs no labels."""

from collections.abc import Sequence

from ..core.comparing.matching import real
from ..core.comparing.tolerances import GATE
from ..core.spec import Selection
from ..core.steps.gathering import choose
from ..core.steps.selecting import Candidates


def loss(exact: Sequence[Candidates], rough: Sequence[Candidates], selection: Selection) -> float | None:
    """The percentage of both models' detections, weighted by score, that are none of the other model's candidates.

    So neither a tie in NMS nor a score at the threshold counts as a loss. None if FP32 detects nothing.
    """
    lost = total = 0.0
    anything = False
    for first, second in zip(exact, rough, strict=True):
        for own, other in ((first, second), (second, first)):
            found = choose(*own, selection)
            anything |= own is first and len(found.scores) > 0
            total += float(found.scores.sum())
            lost += float(found.scores[~real(other, found, GATE)].sum())
    return 100 * lost / total if anything else None
