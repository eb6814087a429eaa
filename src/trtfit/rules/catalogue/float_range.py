"""Before 8.4, a Range of floats needs constant inputs. Exports with a dynamic size make their anchor grids so; with
the size fixed, the grid folds into a constant. Before 8.2, a computed start needs a computed step too."""

import onnx_ir as ir

from ..cannot import Cannot
from ..reading import FLOATS, computed, dtype, source
from ..rule import Fault, Rule
from ..writer import Writer


def repair(node: ir.Node, write: Writer) -> ir.Value:
    if dtype(node) in FLOATS:
        raise Cannot("they depend on the data")
    start, limit, step = (source(node, index) for index in range(3))
    return write.op("Add", write.op("Range", 0, write.op("Sub", limit, start), step), start)


# fmt: off
RULE = Rule(
    "float-range",
    [
        Fault("Range", "a Range of floats has computed inputs",
              lambda node: dtype(node) in FLOATS and computed(node, 0, 1, 2), until=(8, 4), message="range"),
        Fault("Range", "Range has a computed start and a constant step",
              lambda node: computed(node, 0) and not computed(node, 2), until=(8, 2)),
    ],
    "counted from 0, with its start added afterwards",
    repair,
)
# fmt: on
