"""FP16 and INT8. Nodes whose names begin with `FP32_PREFIX` are left in FP32 by all of it."""

import onnx_ir as ir

from ...board.manifest import FP32_PREFIX


def stays_fp32(node: ir.Node) -> bool:
    return (node.name or "").startswith(FP32_PREFIX)
