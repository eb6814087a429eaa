"""How each ONNX operator treats the first axis, and how its axes move when the batch is put before them."""

import numpy as np
import onnx_ir as ir

from ..graph.builder import Builder, integers
from ..graph.edit import constant, operand, static_shape

# The first input is worked on row by row; the others are weights and settings.
ROW_BY_ROW = frozenset(
    """Abs Acos Asin Atan AveragePool BatchNormalization Cast Ceil Celu Clip Conv ConvTranspose Cos Cosh DepthToSpace
    DequantizeLinear Dropout Elu Erf Exp Floor Gelu Gemm GlobalAveragePool GlobalMaxPool GroupNormalization HardSigmoid
    HardSwish Identity InstanceNormalization IsInf IsNaN LRN LayerNormalization LeakyRelu Log LpPool MaxPool Mish Neg
    Not Pad QuantizeLinear RMSNormalization Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign
    SpaceToDepth Sqrt Swish Tan Tanh ThresholdedRelu""".split()  # noqa: SIM905
)
BROADCASTING = frozenset(
    """Add And Div Equal Greater GreaterOrEqual Less LessOrEqual MatMul Max Mean Min Mod Mul Or PRelu Pow Sub Sum Where
    Xor""".split()  # noqa: SIM905
)
RESHAPING = frozenset({"Flatten", "Reshape", "Squeeze", "Unsqueeze"})
SEVERAL_TENSORS = frozenset({"Attention", "Concat", "Einsum", "GatherElements", "GridSample", "ScatterElements"})

_DEFAULT_AXIS = {
    **dict.fromkeys(("ArgMax", "ArgMin", "Concat", "Gather", "GatherElements", "ScatterElements", "Split"), 0),
    **dict.fromkeys(("Hardmax", "LogSoftmax", "LpNormalization", "Softmax", "TopK"), -1),
}
_AXES_INPUT = {"CumSum": 1, "Slice": 3}
_OTHERS = {"Attention", "Einsum", "GatherND", "GridSample", "Tile", "Transpose"}


def has_axes(node: ir.Node) -> bool:
    return node.op_type in (*_DEFAULT_AXIS, *_AXES_INPUT, *_OTHERS) or node.op_type.startswith("Reduce")


def keeps_rows(node: ir.Node) -> bool:
    """Whether the settings of a `ROW_BY_ROW` node leave the first axis alone."""
    if node.op_type == "Gemm":
        bias = static_shape(operand(node, 2)) or ()
        return not node.attributes.get_int("transA", 0) and (len(bias) < 2 or bias[0] == 1)
    if node.op_type == "Pad":
        pads, axes = constant(node.inputs[1]), constant(operand(node, 3))
        if pads is None:
            return False
        return not pads.reshape(2, -1)[:, 0].any() if axes is None else bool((axes % _rank(node)).all())
    if node.op_type in ("LayerNormalization", "RMSNormalization"):
        return node.attributes.get_int("axis", -1) % _rank(node) > 0
    return len(node.outputs) == 1 or not any(value.uses() for value in node.outputs[1:])


def aligns_corners(node: ir.Node) -> bool:
    """TensorRT 7.1 gets such a Resize right only when it is given by sizes."""
    return node.attributes.get_string("coordinate_transformation_mode") == "align_corners"


def touches_first_axis(node: ir.Node, rank: int) -> bool:
    if node.op_type in ("Attention", "GridSample"):
        return False
    if node.op_type == "Einsum" or rank == 0:
        return True
    if node.op_type == "Tile":
        return _numbers(node, 1)[0] != 1
    axes = _axes(node, rank)
    return axes[0] != 0 if node.op_type == "Transpose" else 0 in axes


def shift_axes(node: ir.Node, rank: int, build: Builder) -> None:
    """Makes the node work behind a new first axis."""
    if node.op_type == "Einsum":
        node.attributes["equation"] = ir.AttrString("equation", _batched(node.attributes["equation"].as_string()))
        return
    if node.op_type == "Tile":
        node.replace_input_with(1, build.constant(integers(1, *_numbers(node, 1))))
        return
    axes = [axis + 1 for axis in _axes(node, rank)]
    if node.op_type == "Transpose":
        node.attributes["perm"] = ir.AttrInt64s("perm", [0, *axes])
    elif node.op_type in _DEFAULT_AXIS:
        node.attributes["axis"] = ir.AttrInt64("axis", axes[0])
    elif (index := _axes_input(node)) is None:
        node.attributes["axes"] = ir.AttrInt64s("axes", axes)
    else:
        like = constant(operand(node, 1))
        data = np.array(axes[0] if node.op_type == "CumSum" else axes, np.int64 if like is None else like.dtype)
        node.resize_inputs(max(len(node.inputs), index + 1))
        node.replace_input_with(index, build.constant(data))


def _axes(node: ir.Node, rank: int) -> list[int]:
    """The axes that the node works along, or a Transpose's order."""
    if node.op_type == "Transpose":
        return list(node.attributes.get_ints("perm", range(rank)[::-1]))
    if node.op_type in _DEFAULT_AXIS:
        old_softmax = node.op_type.endswith("max") and _opset(node) < 13
        return [node.attributes.get_int("axis", 1 if old_softmax else _DEFAULT_AXIS[node.op_type]) % rank]
    index = _axes_input(node)
    axes = node.attributes.get_ints("axes", []) if index is None else _numbers(node, index)
    every = range(len(_numbers(node, 1)) if node.op_type == "Slice" else rank)
    return [axis % rank for axis in axes or every]


def _axes_input(node: ir.Node) -> int | None:
    if node.op_type.startswith("Reduce"):
        return 1 if _opset(node) >= (13 if node.op_type == "ReduceSum" else 18) else None
    return _AXES_INPUT[node.op_type]


def _batched(equation: str) -> str:
    operands, arrow, result = equation.replace(" ", "").partition("->")
    if not arrow:
        once = sorted(letter for letter in set(operands) if letter.isalpha() and operands.count(letter) == 1)
        result = "..." * ("..." in operands) + "".join(once)
    batch = next(letter for letter in "zyxwvutsrqponmlkjihgfedcba" if letter not in equation)
    return ",".join(batch + term for term in operands.split(",")) + f"->{batch}{result}"


def _numbers(node: ir.Node, index: int) -> list[int]:
    data = constant(operand(node, index))
    return [] if data is None else data.ravel().tolist()


def _rank(node: ir.Node) -> int:
    return len(node.outputs[0].shape or ())


def _opset(node: ir.Node) -> int:
    return node.graph.opset_imports[""] if node.graph is not None else 0
