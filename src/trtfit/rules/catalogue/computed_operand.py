"""Many inputs must be an initializer or a Constant node; it is not enough that they could be computed beforehand.
Exporters derive them from shapes, so fixing the input's size and folding removes most."""

from dataclasses import replace

from ...core.facts.jetson import Version
from ..reading import computed, opset
from ..rule import Fault, Rule
from .reduce_axes import OTHERS, SUMS


def _fault(
    ops: str, what: str, indices: tuple[int, ...], until: Version | None, message: str | None, since: Version = (7, 1)
) -> Fault:
    problem = f"{{op}}'s {what} computed, not constant"
    return Fault(ops, problem, lambda node: computed(node, *indices), since=since, until=until, message=message)


# fmt: off
RULE = Rule(
    "computed-operand",
    [
        Fault("Resize", "Resize's scales are computed, not constant",
              lambda node: computed(node, 2 if opset(node) >= 11 else 1) and len(node.inputs) < 4, until=(8, 4),
              message="resize-scales"),
        _fault("Upsample", "scales are", (1,), (8, 4), "upsample-scales"),
        _fault("TopK", "K is", (1,), (8, 6), "top-k"),
        _fault("Pad", "sizes are", (1,), (8, 2), "pads"),
        replace(_fault("Pad", "axes are", (3,), None, "pad-axes"), rtx=False),
        _fault("Squeeze", "axes are", (1,), (10, 10), "squeeze-axes", since=(8, 0)),
        _fault("Unsqueeze", "axes are", (1,), (10, 10), "unsqueeze-axes", since=(8, 0)),
        _fault("Split", "sizes are", (1,), (8, 2), "split", since=(8, 0)),
        _fault(SUMS, "axes are", (1,), None, "reduce-axes", since=(8, 0)),
        _fault(OTHERS, "axes are", (1,), None, "reduce-axes", since=(10, 0)),
        _fault("Slice", "axes are", (3,), (10, 0), "slice-axes"),
        replace(_fault("CumSum", "axis is", (1,), None, "reduce-axes", since=(8, 0)), rtx=False),
        _fault("STFT", "step or length is", (1, 3), None, None, since=(10, 10)),
        Fault("Resize", "Resize names its axes, and its scales are computed",
              lambda node: "axes" in node.attributes and computed(node, 2), since=(10, 0)),
        _fault("NonMaxSuppression", "limits are", (2, 3, 4), (8, 5), "nms-limits", since=(8, 0)),
        Fault("OneHot", "OneHot's depth is computed, not constant", lambda node: computed(node, 1), since=(8, 5)),
    ],
)
# fmt: on
