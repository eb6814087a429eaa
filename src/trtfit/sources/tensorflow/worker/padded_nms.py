"""TensorFlow 2's padded NMS, a nest of loops that tf2onnx cannot convert, as the one operator that it stands for."""

import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef

_ARGUMENTS = ["boxes", "scores", "max_output_size", "iou_threshold", "score_threshold"]


def with_plain_nms(graph: GraphDef) -> GraphDef | None:
    """A copy in which each such function has a new body; None if there is none. `use_static_shapes` exports have it."""
    chosen = [
        index
        for index, function in enumerate(graph.library.function)
        if "_implements" in function.attr
        and function.attr["_implements"].s == b"non_max_suppression_padded_v2"
        and [argument.name for argument in function.signature.input_arg][:5] == _ARGUMENTS
    ]
    if not chosen:
        return None
    copy = GraphDef()
    copy.CopyFrom(graph)
    for index in chosen:
        function = copy.library.function[index]
        for field in ("node_def", "attr", "control_ret"):
            function.ClearField(field)
        function.signature.ClearField("control_output")
        nms = function.node_def.add(name="nms", op="NonMaxSuppressionV4", input=_ARGUMENTS)
        nms.attr["pad_to_max_output_size"].b = True
        nms.attr["T"].type = nms.attr["T_threshold"].type = function.signature.input_arg[0].type
        axis = function.node_def.add(name="axis", op="Const")
        axis.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(0, tf.int32))
        row = function.node_def.add(name="row", op="ExpandDims", input=["nms:selected_indices:0", "axis:output:0"])
        axis.attr["dtype"].type = row.attr["T"].type = row.attr["Tdim"].type = tf.int32.as_datatype_enum
        indices, count = function.signature.output_arg
        function.ret[indices.name], function.ret[count.name] = "row:output:0", "nms:valid_outputs:0"
    return copy
