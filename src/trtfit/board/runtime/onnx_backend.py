"""Runs a bundle's plugin-free graph with ONNX Runtime, for machines without a GPU."""

from typing import Any, Optional, Tuple

from ...core.bundle import Bundle
from ...core.bundle.graph_outputs import Tensors
from ...core.bundle.manifest import Manifest, Variant
from ...core.errors import BadInput, Refused
from ...core.files import as_unicode
from .pipeline import Network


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
    _check_tensors(session, variant)
    names = [output.name for output in session.get_outputs()]

    def network(inputs: Tensors) -> Tensors:
        # Some versions hand an input back as a view that does not keep it alive.
        return {name: inputs.get(name, data) for name, data in zip(names, session.run(names, inputs))}

    return network, variant


def _check_tensors(session: Any, variant: Variant) -> None:
    for listed, real in ((variant.inputs, session.get_inputs()), (variant.outputs, session.get_outputs())):
        shapes = {tensor.name: tensor.shape for tensor in real}
        for tensor in listed:
            sizes = zip(shapes.get(tensor.name, ()), tensor.shape)
            if tensor.name not in shapes or any(isinstance(own, int) and 0 <= size != own for own, size in sizes):
                raise BadInput(
                    "manifest.json lists the tensor {!r} {}, which {} does not have. Copy the bundle again, or convert "
                    "again.".format(tensor.name, list(tensor.shape), variant.file)
                )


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
