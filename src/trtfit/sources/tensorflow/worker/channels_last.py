"""Lets a channels-first graph run on a CPU, for which TensorFlow has only channels-last kernels."""

import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef

_TO_LAST = (0, 2, 3, 1)
_TO_FIRST = (0, 3, 1, 2)
_OPERATORS = ("Conv2D", "DepthwiseConv2dNative", "MaxPool", "AvgPool", "FusedBatchNorm", "DepthToSpace", "SpaceToDepth")


def wrap_channels_first(graph: GraphDef) -> bool:
    """Puts each such operator between two transposes, keeping every tensor's name. Says whether there was one."""
    wrapped = [node for node in graph.node if _is_channels_first(node)]
    for node in wrapped:
        inner = NodeDef()
        inner.CopyFrom(node)
        inner.name += "/channels_last"
        inner.attr["data_format"].s = b"NHWC"
        inner.attr.pop("_output_shapes", None)
        for key, width in (("strides", 1), ("dilations", 1), ("ksize", 1), ("explicit_paddings", 2)):
            if key in inner.attr and (values := list(inner.attr[key].list.i)):
                inner.attr[key].list.i[:] = [values[axis * width + side] for axis in _TO_LAST for side in range(width)]
        before = _transpose(graph, node.name + "/before", node.input[0], _TO_LAST, node)
        inner.input[0] = before.name
        graph.node.extend([before, inner])
        node.CopyFrom(_transpose(graph, node.name, inner.name, _TO_FIRST, node))
    return bool(wrapped)


def _is_channels_first(node: NodeDef) -> bool:
    operator = node.op.removesuffix("V2").removesuffix("V3")
    return operator in _OPERATORS and "data_format" in node.attr and node.attr["data_format"].s == b"NCHW"


def _transpose(graph: GraphDef, name: str, source: str, order: tuple[int, ...], like: NodeDef) -> NodeDef:
    constant = graph.node.add(name=name + "/order", op="Const")
    constant.attr["dtype"].type = tf.int32.as_datatype_enum
    constant.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(order, tf.int32))
    node = NodeDef(name=name, op="Transpose", input=[source, constant.name])
    node.attr["T"].CopyFrom(like.attr["T"])
    return node
