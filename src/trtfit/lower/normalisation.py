"""From RGB 0..255 to what the trunk takes: within its first convolution where it can be, else as nodes."""

import numpy as np
import onnx_ir as ir

from ..core.spec import InputSpec
from ..graph.builder import Builder, integers
from ..graph.edit import constant, is_quantised

_FAINTEST = 2.0**-10  # for the weights' RMS; FP16 loses digits below 2**-14


def normalise(build: Builder, picture: ir.Value, normalised: ir.Value, spec: InputSpec) -> None:
    """Feeds the readers of `normalised` from `picture`."""
    # Folding changes last digits, of which a quantiser can make a whole step.
    weights = None if is_quantised(build.graph) else _folded_weights(normalised, spec)
    if weights is None:
        picture = _emit(build, picture, spec)
    else:
        normalised.consumers()[0].replace_input_with(1, build.constant(weights))
    normalised.replace_all_uses_with(picture)


def _folded_weights(normalised: ir.Value, spec: InputSpec) -> np.ndarray | None:
    """An offset cannot be folded: the convolution's padding would then stand for another colour."""
    if any(spec.offset) or [(use.node.op_type, use.idx) for use in normalised.uses()] != [("Conv", 0)]:
        return None
    weights = constant(normalised.consumers()[0].inputs[1])
    if weights is None or weights.shape[1] != 3:  # in groups
        return None
    weights = weights * np.array(spec.scale, weights.dtype).reshape(1, 3, 1, 1)
    if np.sqrt(np.mean(weights**2)) < _FAINTEST:
        return None
    return weights[:, ::-1].copy() if spec.channels == "bgr" else weights


def _emit(build: Builder, picture: ir.Value, spec: InputSpec) -> ir.Value:
    if spec.channels == "bgr":
        picture = build.op("Gather", picture, integers(2, 1, 0), axis=1)
    for op_type, values, neutral in (("Mul", spec.scale, 1), ("Add", spec.offset, 0)):
        if any(value != neutral for value in values):
            picture = build.op(op_type, picture, np.array(values, np.float32).reshape(1, 3, 1, 1))
    return picture
