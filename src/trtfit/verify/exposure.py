"""Looks for a model whose weights already hold the scaling of pixels that its family leaves to the caller."""

import numpy as np
import onnx_ir as ir

from ..core.errors import Refused
from ..core.steps.preprocess import normalise, prepare
from ..detector import Detector
from ..graph.edit import cut, reads
from ..graph.evaluate import Session

# How much a first layer's outputs may vary over a picture. Trained models give 0.3 to 3, and a wrong scale is 57 to
# 255 times off.
_FAINTEST, _LOUDEST = 0.03, 60.0


def check_exposure(detector: Detector, picture: np.ndarray) -> None:
    """No node shows such a scaling, but the first layer's answer to a picture does."""
    spread = first_layer_spread(detector, picture)
    if spread is None or _FAINTEST <= spread <= _LOUDEST:
        return
    std = 1 / detector.input.scale[0]
    other = "--mean 0 --std 1 for 0..255" if spread < 1 else "--mean 0 --std 255 for 0..1"
    raise Refused(
        f"with pixels divided by {std:g}, as a {detector.family} usually takes them, the outputs of this model's first "
        f"layer vary by {spread:.2g}, where about 1 is usual. It seems to take pixels on another scale. Say which, "
        f"such as {other}; or let --expect find out."
    )


def first_layer_spread(detector: Detector, picture: np.ndarray) -> float | None:
    trunk, spec = detector.trunk, detector.input
    value = next((node.outputs[0] for node in trunk.graph if node.op_type == "Conv"), None)
    if value is None:
        return None
    while len(value.consumers()) == 1 and _rescales(value.consumers()[0]):
        value = value.consumers()[0].outputs[0]
    source = trunk.graph.inputs[0]
    planes = normalise(spec, prepare(spec._replace(fit="stretch"), picture))
    (maps,) = Session(cut(trunk, [source], [value]))({source.name or "": planes[None]})
    return float(maps.std(axis=(2, 3)).mean())


def _rescales(node: ir.Node) -> bool:
    """A batch normalisation that was not folded into the convolution, however it is spelt."""
    variables = sum(value.const_value is None for value in reads(node))
    return node.op_type in ("BatchNormalization", "Mul", "Div", "Add", "Sub") and variables == 1
