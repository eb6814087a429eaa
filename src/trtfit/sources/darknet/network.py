"""Builds the layers of a cfg as an ONNX graph, working out every shape on the way."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from ...core.errors import BadInput, Refused
from ...detector import MAX_SIDE
from ...graph.builder import Builder
from ...graph.edit import tidy
from ...graph.fold import fold
from . import keys
from .activations import ACTIVATIONS
from .cfg import Cfg, Section
from .head import Scale, read_scale
from .weights import Kernel, WeightsFile

OPSET = 11
MAX_JOINED = 32
MAX_LAYER_ELEMENTS = 2**28
LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # how Darknet makes pictures grey for a net with one channel


class Network:
    """The cfg's layers. Their weights stay in the file, and are read whenever something asks for them."""

    def __init__(self, cfg: Cfg, size: tuple[int, int] | None) -> None:
        self.cfg = cfg
        self._resized = size is not None
        self.width, self.height = size or (cfg.net.integer("width"), cfg.net.integer("height"))
        cfg.net.used.update(width=str(self.width), height=str(self.height))
        if max(self.width, self.height) > MAX_SIDE:
            raise BadInput(
                f"{self.width}x{self.height} is too large: a side may have up to {MAX_SIDE} pixels (--size)."
            )
        self.channels = cfg.net.integer("channels")
        if self.channels not in (1, 3):
            raise cfg.net.unsupported("trtfit takes colour and grey pictures, with 3 channels or 1", "channels")
        self.kernels: list[Kernel] = []
        self.weight_count = 0
        self._file: WeightsFile
        self.scales: list[Scale] = []
        self._layers: list[ir.Value | None] = []  # None for a detection layer
        picture = ir.val("picture", ir.DataType.FLOAT, [1, 3, self.height, self.width])
        self._graph = ir.Graph([picture], [], nodes=[], opset_imports={"": OPSET}, name="darknet")
        self._build = Builder(self._graph, "")
        self._picture = picture
        if self.channels == 1:
            self._picture = _sized(
                self._build.op("Conv", picture, LUMA.reshape(1, 3, 1, 1)), 1, self.height, self.width
            )
        for section in cfg.layers:
            self._add(section)
        if not self.scales:
            raise Refused(f"{cfg.net.path} has no [yolo] or [region] section, so it is no detector, or is cut off.")

    def trunk(self, file: WeightsFile) -> ir.Model:
        self._file = file
        with np.errstate(all="ignore"):
            for kernel in self.kernels:
                if not (np.isfinite(kernel.weights(file)).all() and np.isfinite(kernel.biases(file)).all()):
                    raise Refused(
                        f"{file.path} holds NaN, infinity or a negative variance for the convolution at line "
                        f"{kernel.line} of the cfg. The training diverged, or the file is damaged or for another cfg."
                    )
        model = ir.Model(self._graph, ir_version=7, producer_name="trtfit")
        tidy(model)
        return fold(model)

    def _add(self, section: Section) -> None:
        readers = {
            "convolutional": self._convolutional,
            "maxpool": self._pool,
            "local_avgpool": self._pool,
            "avgpool": self._global_pool,
            "route": self._route,
            "shortcut": self._shortcut,
            "scale_channels": self._product,
            "sam": self._product,
            "upsample": self._upsample,
            "reorg": self._reorg,
            "reorg3d": self._reorg,
            "dropout": self._previous,
            "yolo": self._detect,
            "region": self._detect,
        }
        if section.kind not in readers:
            raise section.unsupported(f"trtfit cannot convert this section. It reads {', '.join(readers)}")
        known = len(self._graph)
        value = readers[section.kind](section)
        for node in itertools.islice(reversed(self._graph), len(self._graph) - known):  # for TensorRT's messages
            node.name = f"{len(self._layers)}_{section.kind}/{node.name}"
        for key in keys.unread(section):
            raise section.unsupported(
                "trtfit does not implement this key, and it could change the result. If it does not, delete the line",
                key,
            )
        if value is not None and not 0 < math.prod(max(size, 0) for size in _shape(value)) <= MAX_LAYER_ELEMENTS:
            raise self._misfit(section, f"its output would be {_show(value)}")
        self._layers.append(value)

    def _convolutional(self, section: Section) -> ir.Value:
        source = self._previous(section)
        channels, *sides = _shape(source)
        filters, size, groups = (section.integer(key, 1) for key in ("filters", "size", "groups"))
        if channels % groups or filters % groups:
            raise section.malformed(f"{channels} channels and {filters} filters do not make {groups} groups", "groups")
        strides = _strides(section)
        dilation = section.integer("dilation", 1)
        padding = section.integer("padding", 0, least=0)
        if size == 1:
            dilation = 1
        padding = (size // 2 if section.flag("pad") else padding) * dilation
        normalised = section.flag("batch_normalize") | section.flag("cbn")
        kernel = Kernel(self.weight_count, (filters, channels // groups, size, size), normalised, section.line)
        self.kernels.append(kernel)
        self.weight_count += kernel.count
        value = self._build.op(
            "Conv",
            source,
            self._lazy("weights", kernel.weights, kernel.shape),
            self._lazy("biases", kernel.biases, (filters,)),
            kernel_shape=[size, size],
            strides=strides,
            pads=[padding] * 4,
            dilations=[dilation] * 2,
            group=groups,
        )
        reach = dilation * (size - 1) + 1
        sides = [(side + 2 * padding - reach) // stride + 1 for side, stride in zip(sides, strides, strict=True)]
        return self._activate(section, _sized(value, filters, *sides), "logistic")

    def _pool(self, section: Section) -> ir.Value:
        source = self._previous(section)
        channels, *sides = _shape(source)
        strides = _strides(section)
        size = section.integer("size", section.integer("stride", 1))
        padding = section.integer("padding", size - 1, least=0)  # of both ends together
        if padding - padding // 2 >= size:
            raise section.unsupported("a window would hold only padding", "padding")
        before = padding // 2
        new_sides, after = [], []
        for side, stride in zip(sides, strides, strict=True):
            new_sides.append((side + padding - size) // stride + 1)
            after.append(before if (side + 2 * before - size) // stride + 1 == new_sides[-1] else padding - before)
        op_type = "MaxPool" if section.kind == "maxpool" else "AveragePool"
        value = self._build.op(op_type, source, kernel_shape=[size] * 2, strides=strides, pads=[before, before, *after])
        return _sized(value, channels, *new_sides)

    def _global_pool(self, section: Section) -> ir.Value:
        source = self._previous(section)
        return _sized(self._build.op("GlobalAveragePool", source), _shape(source)[0], 1, 1)

    def _route(self, section: Section) -> ir.Value:
        groups, group = section.integer("groups", 1), section.integer("group_id", 0, least=0)
        sources = self._earlier(section, "layers")
        self._same_sides(section, sources)
        parts = []
        for source in sources:
            channels, *sides = _shape(source)
            if channels % groups or group >= groups:
                raise section.malformed(f"{channels} channels have no group {group} of {groups}", "groups")
            share = channels // groups
            part = source if groups == 1 else self._build.slice(source, 1, group * share, (group + 1) * share)
            parts.append(_sized(part, share, *sides))
        return _sized(self._build.concat(parts, 1), sum(_shape(part)[0] for part in parts), *sides)

    def _shortcut(self, section: Section) -> ir.Value:
        """Where the channel counts differ, Darknet adds as many as both have."""
        total, others = self._previous(section), self._earlier(section, "from")
        self._same_sides(section, [total, *others])
        shape = _shape(total)
        for other in others:
            shared = min(shape[0], _shape(other)[0])
            parts = [self._build.op("Add", *(self._first_channels(value, shared) for value in (total, other)))]
            if shared < shape[0]:
                parts.append(self._build.slice(total, 1, shared, shape[0]))
            total = _sized(self._build.concat(parts, 1), *shape)
        return self._activate(section, total, "linear")

    def _product(self, section: Section) -> ir.Value:
        factor, (source, *more) = self._previous(section), self._earlier(section, "from")
        channels, height, width = expected = _shape(source)
        if section.kind == "scale_channels":
            expected = (1, height, width) if section.flag("scale_wh") else (channels, 1, 1)
        if more or _shape(factor) != expected:
            raise section.malformed(f"a layer of {_show(factor)} cannot scale one of {_show(source)}", "from")
        return self._activate(section, _sized(self._build.op("Mul", source, factor), channels, height, width), "linear")

    def _upsample(self, section: Section) -> ir.Value:
        source, stride, gain = self._previous(section), section.integer("stride", 2), section.number("scale", 1)
        channels, height, width = _shape(source)
        # The one spelling of Resize that every TensorRT reads rightly.
        how: dict[str, Any] = {
            "mode": "nearest",
            "coordinate_transformation_mode": "asymmetric",
            "nearest_mode": "floor",
        }
        scales = np.array([1, 1, stride, stride], np.float32)
        value = self._build.op("Resize", source, np.empty(0, np.float32), scales, **how)
        return _sized(
            value if gain == 1 else self._build.op("Mul", value, gain), channels, height * stride, width * stride
        )

    def _reorg(self, section: Section) -> ir.Value:
        source, stride = self._previous(section), section.integer("stride", 1)
        channels, height, width = _shape(source)
        shape = (channels * stride**2, height // stride, width // stride)
        if height % stride or width % stride or (section.kind == "reorg" and channels % stride**2):
            raise self._misfit(section, f"a layer of {_show(source)} does not divide by its stride")
        if section.kind == "reorg3d":
            return _sized(self._build.op("SpaceToDepth", source, blocksize=stride), *shape)
        # YOLOv2's layer reads its input's memory as if it had another shape, and its weights have learnt that.
        misread = self._build.reshape(source, 0, channels // stride**2, height * stride, width * stride)
        return _sized(self._build.reshape(self._build.op("SpaceToDepth", misread, blocksize=stride), 0, *shape), *shape)

    def _detect(self, section: Section) -> None:
        source = self._previous(section)
        self.scales.append(read_scale(section, _shape(source), self.width, self.height, self.scales))
        self._graph.outputs.append(source)

    def _previous(self, section: Section) -> ir.Value:
        return self._layer(section, len(self._layers) - 1) if self._layers else self._picture

    def _earlier(self, section: Section, key: str) -> list[ir.Value]:
        here, numbers = len(self._layers), section.integers(key)
        if len(numbers) > MAX_JOINED:
            raise section.unsupported(f"a layer may join up to {MAX_JOINED} others", key)
        if not all(-here <= number < here for number in numbers):
            raise section.malformed(f"this is layer {here}, and it can only refer to the layers before it", key)
        return [self._layer(section, number) for number in numbers]

    def _layer(self, section: Section, number: int) -> ir.Value:
        value = self._layers[number]
        if value is None:
            raise section.unsupported("it reads the output of a detection layer, which trtfit cannot convert")
        return value

    def _same_sides(self, section: Section, values: list[ir.Value]) -> None:
        for value in values:
            if _shape(value)[1:] != _shape(values[0])[1:]:
                raise self._misfit(section, f"it joins layers of {_show(values[0])} and {_show(value)}")

    def _misfit(self, section: Section, problem: str) -> BadInput:
        size = f"{self.width}x{self.height}" + (" (--size)" if self._resized else "")
        return BadInput(
            f"{section.where()}: at an input of {size}, {problem}. Check the section, and the width and height: most "
            "models need multiples of 32."
        )

    def _first_channels(self, value: ir.Value, count: int) -> ir.Value:
        return value if _shape(value)[0] == count else self._build.slice(value, 1, 0, count)

    def _activate(self, section: Section, value: ir.Value, default: str) -> ir.Value:
        name = section.word("activation", default)
        if name not in ACTIVATIONS:
            raise section.unsupported(f"trtfit knows only the activations {', '.join(ACTIVATIONS)}", "activation")
        return _sized(ACTIVATIONS[name](self._build, value), *_shape(value))

    def _lazy(self, name: str, read: Callable[[WeightsFile], np.ndarray], shape: tuple[int, ...]) -> ir.Value:
        tensor = ir.LazyTensor(lambda: ir.Tensor(read(self._file)), ir.DataType.FLOAT, ir.Shape(shape))
        value = ir.val(f"{len(self._layers)}_convolutional/{name}", ir.DataType.FLOAT, shape, const_value=tensor)
        self._graph.register_initializer(value)
        return value


def _strides(section: Section) -> list[int]:
    stride = section.integer("stride", 1)
    return [section.integer("stride_y", stride), section.integer("stride_x", stride)]


def _sized(value: ir.Value, *shape: int) -> ir.Value:
    value.shape = ir.Shape([1, *shape])
    return value


def _shape(value: ir.Value) -> tuple[int, ...]:
    """Channels, height and width."""
    return value.shape.numpy()[1:] if value.shape else ()


def _show(value: ir.Value) -> str:
    return "{2}x{1}x{0}".format(*_shape(value))
