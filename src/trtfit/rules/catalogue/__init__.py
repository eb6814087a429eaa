"""The rules, a module each. A node is offered to their repairs in this order."""

from . import (
    clip_bounds,
    dropout,
    new_activation,
    opset_range,
    pad_form,
    reduce_axes,
    reshape_form,
    resize_mode,
    softmax_axis,
    split_sizes,
    squeeze_axes,
)

MODULES = (
    opset_range,
    dropout,
    resize_mode,
    pad_form,
    clip_bounds,
    squeeze_axes,
    split_sizes,
    reduce_axes,
    softmax_axis,
    reshape_form,
    new_activation,
)
RULES = tuple(module.RULE for module in MODULES)
