"""Lower precisions by builder flag, for the TensorRT versions that have such flags."""

import re
from typing import Any, List, Set

from ....core.bundle.manifest import FP32_PREFIX

_HELPER = re.compile(r"\(Unnamed Layer|ONNXTRT_")  # what the parser adds around a node, such as a broadcast


def fp32_layers(trt: Any, network: Any) -> List[Any]:
    """The layers of the nodes marked FP32, with their constants and helpers: anchors must not be rounded either."""
    layers = [network.get_layer(index) for index in range(network.num_layers)]
    held = {index for index, layer in enumerate(layers) if layer.name.startswith(FP32_PREFIX)}
    results: Set[str] = set()
    for index, layer in enumerate(layers):
        if _HELPER.match(layer.name) and results & _names(_inputs(layer)):
            held.add(index)
        if index in held:
            results |= _names(_outputs(layer))
    operands: Set[str] = set()
    for index, layer in reversed(list(enumerate(layers))):
        if (_HELPER.match(layer.name) or layer.type == trt.LayerType.CONSTANT) and operands & _names(_outputs(layer)):
            held.add(index)
        if index in held:
            operands |= _names(_inputs(layer))
    return [layers[index] for index in sorted(held)]


def hold_in_fp32(trt: Any, config: Any, layers: List[Any]) -> None:
    if not layers:
        return
    flags = trt.BuilderFlag
    config.set_flag(getattr(flags, "PREFER_PRECISION_CONSTRAINTS", None) or flags.STRICT_TYPES)
    for layer in layers:
        floats = [index for index, tensor in enumerate(_outputs(layer)) if tensor.dtype == trt.float32]
        # The builder refuses a float precision on a layer that works on integers, as a cast from them does.
        if 0 in floats and all(tensor.dtype == trt.float32 for tensor in _inputs(layer)[:1]):
            layer.precision = trt.float32
        for index in floats:
            layer.set_output_type(index, trt.float32)


def cache_calibrator(trt: Any, cache: bytes) -> Any:
    """A calibrator that has no pictures, only the scales found on the PC. Its kind must be the one the cache names."""
    base: Any = trt.IInt8MinMaxCalibrator if b"MinMax" in cache.split(b"\n")[0] else trt.IInt8EntropyCalibrator2

    class Calibrator(base):
        def __init__(self) -> None:
            base.__init__(self)

        def get_batch_size(self) -> int:
            return 1

        def get_batch(self, names: Any) -> None:
            return None

        def read_calibration_cache(self) -> bytes:
            return cache

        def write_calibration_cache(self, data: Any) -> None:
            pass

    return Calibrator()


def _inputs(layer: Any) -> List[Any]:
    tensors = [layer.get_input(index) for index in range(layer.num_inputs)]
    return [tensor for tensor in tensors if tensor is not None]


def _outputs(layer: Any) -> List[Any]:
    return [layer.get_output(index) for index in range(layer.num_outputs)]


def _names(tensors: List[Any]) -> Set[str]:
    return {tensor.name for tensor in tensors}
