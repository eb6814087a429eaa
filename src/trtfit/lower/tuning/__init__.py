"""Exact rewrites of a trunk that spare TensorRT layers or copies. docs/performance.md has what each one gains."""

import onnx_ir as ir

from ...graph.builder import Builder
from ...graph.edit import is_quantised, tidy
from ...graph.fold import fold
from . import focus, pieces, pools, siblings

REWRITES = {"focus": focus.as_convolution, "pools": pools.chain, "siblings": siblings.merge, "pieces": pieces.rejoin}


def tuned(trunk: ir.Model, for_int8: bool = False) -> ir.Model:
    """Uses `trunk` up. Its author's Q/DQ nodes were placed for the layers as they are, so such a one is left alone.

    In INT8, merged siblings would share one scale, and a sensitive one would hide behind a robust one.
    """
    for name, rewrite in () if is_quantised(trunk.graph) else REWRITES.items():
        if not (for_int8 and rewrite is siblings.merge) and rewrite(trunk, Builder(trunk.graph, name + "/")):
            trunk.graph.sort()
            tidy(trunk)
            trunk = fold(trunk)
    return trunk
