"""Ends a parsed network at inner tensors, and lets the builder choose how those and the picture lie in memory."""

from typing import Any, Sequence

from ....core.errors import Refused

PICTURE_FORMATS = ("LINEAR", "CHW2", "CHW4", "HWC8")
MAP_FORMATS = ("LINEAR", "CHW2", "HWC8")  # with maps in CHW4, an engine of TensorRT 8.5 failed its proof


def end_at(network: Any, maps: Sequence[str], dropped: Sequence[str]) -> None:
    """The builder drops the layers that no output needs any more."""
    layers = [network.get_layer(index) for index in range(network.num_layers)]
    made = [layer.get_output(index) for layer in layers for index in range(layer.num_outputs)]
    tensors = {tensor.name: tensor for tensor in made}
    for name in (*dropped, *maps):
        if name not in tensors:
            raise Refused("it does not keep the name of the tensor {!r}".format(name))
        (network.unmark_output if name in dropped else network.mark_output)(tensors[name])


def halve(trt: Any, network: Any, maps: Sequence[str], held: Sequence[Any]) -> None:
    """What a layer `held` in FP32 gives stays so, as it may be too large for FP16."""
    wide = {layer.get_output(index).name for layer in held for index in range(layer.num_outputs)}
    outputs = [network.get_output(index) for index in range(network.num_outputs)]
    halved = [(each, MAP_FORMATS) for each in outputs if each.name in set(maps) - wide]
    for tensor, formats in [(network.get_input(0), PICTURE_FORMATS)] + halved:
        tensor.dtype = trt.float16
        tensor.allowed_formats = sum(1 << int(getattr(trt.TensorFormat, name)) for name in formats)
