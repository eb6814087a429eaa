"""Finds the root cause in the log of a failed conversion, build or start-up."""

from .diagnosis import diagnose
from .explanation import Explanation
from .log import Log

__all__ = ["Explanation", "explain_log"]


def explain_log(text: str) -> Explanation:
    """What went wrong according to `text`. The result's `known` says whether a cause was found; `render()` words it."""
    return diagnose(Log(text))
