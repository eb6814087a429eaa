"""Before 8.4, a Range of floats needs constant inputs. Exports with a dynamic size make their anchor grids so; with
the size fixed, the grid folds into a constant."""

from ..reading import FLOATS, computed, dtype
from ..rule import Fault, Rule

# fmt: off
RULE = Rule(
    "float-range",
    [
        Fault("Range", "a Range of floats has computed inputs",
              lambda node: dtype(node) in FLOATS and computed(node, 0, 1, 2), until=(8, 4), message="range"),
    ],
)
# fmt: on
