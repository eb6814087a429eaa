"""What each TensorRT line can do. The rest of trtfit asks for these capabilities, not for versions."""

from dataclasses import dataclass, replace

from ..core.facts.jetson import Version


@dataclass(frozen=True)
class TensorRT:
    version: Version
    max_opset: int
    nms_forms: tuple[str, ...]  # the default first
    max_top_k: int = 1024
    dynamic_batched_nms: bool = False  # BatchedNMSDynamic_TRT is in the stock library
    efficient_nms_needs_logits: bool = False  # fed probabilities in FP16, it returns scores 1 too low
    efficient_nms_needs_big_gpu: bool = False  # its launch is too large for the Nano and TX2
    efficient_nms_class_agnostic: bool = False  # older versions ignore the field without a word
    external_weights: bool = False  # its Python parser follows weights into another file
    bindings_api: bool = True  # engines have numbered bindings, not only named tensors
    strongly_typed: bool = False  # precision comes from the graph, not from builder flags
    rtx: bool = False


_7_1 = TensorRT((7, 1), 11, ("batched", "plain", "none"))
_7_2 = replace(_7_1, version=(7, 2), dynamic_batched_nms=True)
_8_0 = replace(
    _7_2,
    version=(8, 0),
    max_opset=13,
    nms_forms=("batched", "efficient", "plain", "none"),
    efficient_nms_needs_logits=True,
    efficient_nms_needs_big_gpu=True,
    external_weights=True,
)
_8_2 = replace(_8_0, version=(8, 2), efficient_nms_needs_big_gpu=False)
_8_4 = replace(
    _8_2,
    version=(8, 4),
    max_opset=17,
    nms_forms=("efficient", "batched", "plain", "none"),
    max_top_k=3840,
    efficient_nms_needs_logits=False,
)
_8_6 = replace(_8_4, version=(8, 6), efficient_nms_class_agnostic=True)
_10 = replace(_8_6, version=(10, 0), max_opset=20, bindings_api=False)
_11 = replace(_10, version=(11, 0), max_opset=24, nms_forms=("plain", "efficient", "none"), strongly_typed=True)

LINES = (
    _7_1,
    _7_2,
    _8_0,
    _8_2,
    _8_4,
    replace(_8_4, version=(8, 5)),
    _8_6,
    _10,
    replace(_10, version=(10, 3)),
    replace(_10, version=(10, 10), max_opset=22),
    replace(_10, version=(10, 13), max_opset=22),
    replace(_10, version=(10, 16), max_opset=24),
    _11,
)
# TensorRT-RTX has its own version numbers, a parser of TensorRT 11's age, and no NMS plugins.
RTX = replace(_11, nms_forms=("plain", "none"), rtx=True)
