"""What is turned down before any of the graph runs."""

import re

from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.python.framework import op_def_registry

from ....core.errors import BadInput, Refused
from ..locate import EXPORT
from .graphs import upstream, with_bodies

# A graph is a program: it can read and write files and call Python. Of the operators with side effects, only those
# whose effects stay inside the graph may run.
_CONTAINED = re.compile(
    r"Var(iable|iableV2|HandleOp|IsInitializedOp)|(Read|Assign)VariableOp|ResourceGather(Nd)?|DisableCopyOnRead|"
    r"TensorArray\w*|Stack\w*V2|If|While|Case|StatefulPartitionedCall|Assert|CheckNumerics|Print|Random\w+|"
    r"TruncatedNormal"
)
_OUTWARD = re.compile(r".*(File|PyFunc|Dataset|Reader|Summary|Debug|Rpc|ImmutableConst|Save|XlaCallModule).*")
_ENCODED_INPUT = re.compile(r"Decode(Jpeg|Png|Image|Bmp|Gif)|Parse(Single)?Example(V2)?")


def refuse_side_effects(graph: GraphDef, also_allowed: tuple[str, ...] = ()) -> None:
    functions = {function.signature.name for function in graph.library.function}
    operators = {node.op for node in with_bodies(graph, list(graph.node))} - functions - set(also_allowed)
    if any(map(_ENCODED_INPUT.fullmatch, operators)):
        raise BadInput(
            f"this model takes encoded pictures or tf.Example records, not pixels. Export it again. {EXPORT}"
        )
    for name in sorted(operators):
        definition = op_def_registry.get(name)
        if definition is None:
            raise Refused(f"this model uses the operator {name}, which TensorFlow lacks. Export it without that.")
        if _OUTWARD.fullmatch(name) or (definition.is_stateful and not _CONTAINED.fullmatch(name)):
            raise Refused(
                f"this model uses the operator {name}, which can act outside the graph, so trtfit will not run it. "
                "Export only the network, from pixels to detections."
            )


def refuse_other_families(graph: GraphDef, outputs: dict[str, str]) -> None:
    """Names the Object Detection API's other families now, not after minutes of conversion."""
    if family := _other_family(graph, outputs):
        raise Refused(
            f"this is a {family} from the TensorFlow Object Detection API, which trtfit cannot convert yet. From that "
            "API it takes SSDs (MobileNet, ResNet, FPN, EfficientDet)."
        )


def _other_family(graph: GraphDef, outputs: dict[str, str]) -> str | None:
    if "detection_boxes" not in outputs:
        return None
    layers = [node.name for node in graph.node if node.op in ("Conv2D", "DepthwiseConv2dNative")]
    if any("NonMaxSuppression" in node.op for node in with_bodies(graph, upstream(graph, layers))):
        return "Mask R-CNN" if "detection_masks" in outputs else "Faster R-CNN"  # a network after the first's proposals
    sigmoids = {node.name for node in graph.node if node.op == "Sigmoid"}
    if any(node.op == "MaxPool" and node.input[0] in sigmoids for node in graph.node):
        return "CenterNet"  # it finds the peaks of a heat map
    return None
