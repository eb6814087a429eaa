"""Writes a model's local functions out."""

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from ..core.errors import BadInput
from .validating import validate

CALLS = "calls"  # in the `meta` of an inlined model: the nodes that called its functions


def inlined(model: ir.Model) -> ir.Model:
    """The model itself, or a copy with its local functions written out."""
    if not model.functions:
        return model
    calls = [node for node in model.graph.all_nodes() if node.op_identifier() in model.functions]
    model = ir.from_proto(ir.to_proto(model))
    model.meta[CALLS] = calls
    try:
        InlinePass()(model)
    except (ValueError, RecursionError, ir.passes.PassError) as error:
        raise BadInput(f"the model's local functions cannot be written out ({error}). Export it again.") from None
    validate(model)  # what was inside them has not been
    return model
