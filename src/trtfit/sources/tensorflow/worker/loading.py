"""A frozen graph or SavedModel, as one flat graph of constants with known inputs and outputs."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

import tensorflow as tf
from google.protobuf.message import DecodeError, Message
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef, SignatureDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.framework import convert_to_constants
from tensorflow.python.grappler import tf_optimizer

from ....core.errors import BadInput
from ..locate import EXPORT
from ..messages import DETECTIONS
from . import gist
from .graphs import node_name, prune, upstream
from .padded_nms import with_plain_nms
from .screening import refuse_side_effects

_Proto = TypeVar("_Proto", bound=Message)
_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
_NEVER_OUTPUTS = ("Const", "Placeholder", "NoOp", "Assert", "Switch", "Merge", "Exit", "NextIteration")


class Frozen(NamedTuple):
    graph: GraphDef
    inputs: dict[str, str]  # the tensor for each name that users know
    outputs: dict[str, str]
    simpler: GraphDef | None = None  # an equivalent to convert instead; `graph` stays the one to verify against


def read_frozen_graph(path: Path) -> Frozen:
    graph = _parse(GraphDef, path)
    named = {node.name.rpartition("/")[2]: node.name + ":0" for node in graph.node}
    if all(name in named for name in DETECTIONS):
        outputs = {name: named[name] for name in (*DETECTIONS, "detection_masks") if name in named}
    else:
        outputs = {name: name + ":0" for name in _ends(graph)}
    graph = prune(graph, outputs.values())
    if any(node.op in _VARIABLES for node in graph.node):
        raise BadInput(f"{path.name} is not frozen: its weights are in a checkpoint. Freeze or export it. {EXPORT}")
    refuse_side_effects(graph)
    inputs = {node.name: node.name + ":0" for node in graph.node if node.op == "Placeholder"}
    if not (inputs and outputs):
        raise BadInput(f"{path.name} has no input placeholder that leads to an output. Export it again.")
    return Frozen(graph, inputs, outputs)


def read_saved_model(path: Path, stage: Callable[[str], None]) -> Frozen:
    """Not by `tf.saved_model.load`, which runs the model's initialisers unseen and takes several times as long."""
    graphs = list(_parse(SavedModel, path).meta_graphs)
    meta = next((each for each in graphs if "serve" in each.meta_info_def.tags), graphs[0] if graphs else None)
    if meta is None:
        raise BadInput(f"{path.name} holds no graph. Download or export it again.")
    signature = _signature(meta)
    inputs = {name: tensor.name for name, tensor in sorted(signature.inputs.items())}
    outputs = {name: tensor.name for name, tensor in sorted(signature.outputs.items())}
    graph = prune(meta.graph_def, outputs.values())
    refuse_side_effects(graph)

    def freeze(graph: GraphDef) -> GraphDef:
        graph = _inlined(graph, [*inputs.values(), *outputs.values()])
        if any(node.op in _VARIABLES for node in graph.node):
            graph = _with_weights(graph, meta, path.parent, list(outputs.values()))
        return prune(graph, outputs.values())

    stage("freezing the weights")
    simpler = with_plain_nms(graph)
    return Frozen(freeze(graph), inputs, outputs, freeze(simpler) if simpler else None)


def _parse(kind: type[_Proto], path: Path) -> _Proto:
    try:
        return kind.FromString(path.read_bytes())
    except DecodeError:
        raise BadInput(f"{path.name} is cut off or damaged. Download or export it again.") from None


def _ends(graph: GraphDef) -> list[str]:
    """The nodes that nothing reads and that depend on an input."""
    read = {node_name(tensor) for node in graph.node for tensor in node.input}
    switches = {node.name for node in graph.node if node.op == "Switch"}
    return [
        node.name
        for node in graph.node
        if node.name not in read
        and node.op not in _NEVER_OUTPUTS
        and not any(node_name(tensor) in switches for tensor in node.input)  # the marker of an unused branch
        and any(earlier.op == "Placeholder" for earlier in upstream(graph, [node.name]))
    ]


def _signature(meta: MetaGraphDef) -> SignatureDef:
    names = sorted(name for name in meta.signature_def if not name.startswith("_"))
    if "serving_default" not in names and len(names) != 1:
        raise BadInput(
            f"this SavedModel has {'the signatures ' + ', '.join(names) if names else 'no signature'}, and none called "
            "serving_default. Save it again with `signatures=` set to the function that detects."
        )
    return meta.signature_def["serving_default" if "serving_default" in names else names[0]]


def _inlined(graph: GraphDef, keep: list[str]) -> GraphDef:
    """With function calls expanded, but If and While left whole, as tf2onnx wants them."""
    if not graph.library.function:
        return graph
    graph = convert_to_constants.disable_lower_using_switch_merge(graph)
    meta = MetaGraphDef(graph_def=graph)
    present = {node.name for node in graph.node}
    meta.collection_def["train_op"].node_list.value.extend(name for name in keep if node_name(name) in present)
    config = tf.compat.v1.ConfigProto()
    options = config.graph_options.rewrite_options
    options.min_graph_nodes = -1
    options.optimizers.append("function")
    options.function_optimization = options.AGGRESSIVE
    return tf_optimizer.OptimizeGraph(config, meta)


def _with_weights(graph: GraphDef, meta: MetaGraphDef, folder: Path, outputs: list[str]) -> GraphDef:
    saver = meta.saver_def
    variables = [node for node in graph.node if node.op in _VARIABLES]
    restorer = prune(meta.graph_def, [saver.restore_op_name, saver.filename_tensor_name, *(v.name for v in variables)])
    refuse_side_effects(restorer, also_allowed=("RestoreV2",))
    with tf.Graph().as_default() as loaded, tf.compat.v1.Session() as session:
        tf.import_graph_def(restorer, name="")
        here = os.getcwd()
        os.chdir(folder)  # TensorFlow would read brackets in the folder's path as a pattern
        try:
            session.run(saver.restore_op_name, {saver.filename_tensor_name: "variables/variables"})
        except tf.errors.OpError as error:
            raise BadInput(
                "this SavedModel's weights cannot be read. Its folder `variables` must lie, complete, beside "
                f"saved_model.pb. TensorFlow says: {gist(error.message.strip().splitlines()[0])}."
            ) from None
        finally:
            os.chdir(here)
        for variable in variables:
            if variable.op == "VarHandleOp":  # freezing reads each variable through a node of this name
                handle = loaded.get_tensor_by_name(variable.name + ":0")
                dtype = variable.attr["dtype"].type
                tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype, name=variable.name + "/Read/ReadVariableOp")
        return convert_to_constants.convert_variables_to_constants_from_session_graph(
            session, graph, [node_name(tensor) for tensor in outputs]
        )
