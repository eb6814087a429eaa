"""Many of TensorRT's layers take only floats. Where the repair goes through FLOAT it is exact up to 2**24, and is
reported as approximate."""

from collections.abc import Sequence
from functools import reduce

import onnx_ir as ir

from ..equivalents import BY_HAND
from ..reading import INTEGERS, dtype, source
from ..respelling import takes
from ..rule import Fault, Kind, Rule
from ..writer import Writer
from .clip_bounds import pick

_SELECTIONS = "TopK ArgMax ArgMin"


def repair(node: ir.Node, write: Writer) -> ir.Value | Sequence[ir.Value]:
    op, x = node.op_type, source(node)
    if op in ("Max", "Min"):
        return reduce(lambda a, b: pick(write, op, a, b), (source(node, index) for index in range(len(node.inputs))))
    if op == "Relu":
        return pick(write, "Max", x, 0)
    if op in ("Neg", "Abs"):
        negated = write.op("Sub", 0, x)
        return negated if op == "Neg" else pick(write, "Max", x, negated)
    if op == "Sign":
        return BY_HAND[op](node, write)
    if op == "Pow":
        return _power(write, x, source(node, 1))
    floats = len(node.inputs) if op in ("MatMul", "Gemm", "PRelu") else 1
    results = write.again(node, [write.floating(v) if v and i < floats else v for i, v in enumerate(node.inputs)])
    return results if op.startswith("Arg") else [write.cast(results[0], x.dtype), *results[1:]]


def _power(write: Writer, base: ir.Value, exponent: ir.Value) -> ir.Value:
    real = write.floating(base)
    power = write.op("Pow", real, write.cast(exponent, real.dtype))
    # A GPU's power function can fall just short of a whole number, and the Cast cuts off.
    return power if real is base else write.cast(write.op("Mul", power, 1 + 2**-22), base.dtype)


def _integers(node: ir.Node) -> bool:
    return dtype(node) in INTEGERS


def _mixed(node: ir.Node) -> bool:
    return _integers(node) or dtype(node, 1) in INTEGERS


_ON_INTEGERS = "{op} works on integers"

# fmt: off
RULE = Rule(
    "integer-math",
    [
        Fault("Neg Abs", _ON_INTEGERS, _integers, until=(8, 0), message="int-unary"),
        Fault("Sign Erf", _ON_INTEGERS, _integers, until=(10, 0), message="int-unary"),
        Fault("Relu", _ON_INTEGERS, _integers, until=(10, 0), message="int-activation"),
        Fault("Pow", _ON_INTEGERS, _mixed, until=(10, 0), message="elementwise"),
        Fault(_SELECTIONS, _ON_INTEGERS, _integers, until=(8, 6), message="int-top-k"),
        Fault("Resize Upsample", _ON_INTEGERS, _integers, until=(8, 5), message="int-resize"),
        Fault("MatMul Gemm PRelu", _ON_INTEGERS, _integers),
        Fault("ReduceL2 ReduceLogSum ReduceLogSumExp", _ON_INTEGERS, _integers, message="int-unary"),
        Fault("ReduceL1", _ON_INTEGERS, _integers, until=(8, 0), message="int-unary"),
        Fault("ReduceMean", "ReduceMean of integers may round in another way", _integers, Kind.UNKNOWN),
    ],
    "written with comparisons, or done in FLOAT",
    repair,
    respells=lambda node, version: node.op_type in ("Max", "Min", "Relu", "Pow") and not takes(node, version),
)
# fmt: on
