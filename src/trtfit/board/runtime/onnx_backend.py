"""Runs a bundle's plugin-free graph with ONNX Runtime, for machines without a GPU."""

from typing import Optional, Tuple

from ..bundle import Bundle
from ..errors import BadInput, Refused
from ..files import as_unicode
from ..manifest import Manifest, Variant
from .pipeline import Network, Tensors


def open_network(bundle: Bundle, precision: Optional[str]) -> Tuple[Network, Variant]:
    try:
        import onnxruntime
    except ImportError:
        raise Refused("the onnxruntime backend is not installed. Install it with: pip install onnxruntime") from None
    variant = _variant(bundle.manifest, precision)
    path = bundle.graph(variant.file)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # failures come back as exceptions
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # NumPy needs the cores in between
    if variant.precision == "int8":  # fused 8-bit kernels saturate on some processors, which TensorRT's do not
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    try:
        session = onnxruntime.InferenceSession(as_unicode(str(path)), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no other base
        raise Refused("ONNX Runtime cannot load {}: {}. Upgrade onnxruntime.".format(path, error)) from None
    names = [output.name for output in session.get_outputs()]

    def network(inputs: Tensors) -> Tensors:
        # Some versions hand an input back as a view that does not keep it alive.
        return {name: inputs.get(name, data) for name, data in zip(names, session.run(names, inputs))}

    return network, variant


def _variant(manifest: Manifest, precision: Optional[str]) -> Variant:
    usable = [variant for variant in manifest.variants if not (variant.plugins or variant.consumer)]
    usable.sort(key=lambda variant: variant.nms != "none")
    for wanted in [precision] if precision else [manifest.precision, "fp32"]:
        for variant in usable:
            if (variant.precision or "fp32") == wanted:
                return variant
    if not usable:
        raise BadInput("this bundle has no graph that ONNX Runtime can run. Convert again.")
    if not precision:
        return usable[0]
    raise Refused(
        "this bundle has no {} graph that ONNX Runtime can run. Leave the precision out, or run it with "
        "TensorRT.".format(precision)
    )
