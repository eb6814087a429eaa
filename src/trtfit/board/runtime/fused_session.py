"""A fused engine, made to look like the ordinary one: the tables that it lacks are decoded when they are asked for."""

from typing import Dict, Mapping, NamedTuple

import numpy as np

from ...core.bundle.manifest import Variant
from ...core.errors import Refused
from ...core.fusion import Fusion
from ...core.steps.decoding import Rows
from ..device import cuda
from ..device.adapter.running import Engine, Port, Shape
from . import kernels
from .gpu_decode import Decoder, Map
from .session import Session


class Decoding(NamedTuple):
    module: cuda.Module
    fusion: Fusion
    rows: Rows
    variant: Variant


class FusedSession(Session):
    decoder: Decoder

    def __init__(self, engine: Engine, decoding: Decoding) -> None:
        super().__init__(engine)
        module, fusion, rows, variant = self._decoding = decoding
        self._picture, self._largest = variant.inputs[0], variant.batch.max
        for name, shape in zip((self._picture.name,) + fusion.maps, (self._picture.shape[1:],) + fusion.shapes):
            if name not in self.ports or self.ports[name].shape[1:] != shape or self.ports[name].dtype.kind != "f":
                raise Refused("the fused engine lacks {!r} of shape {}.".format(name, list(shape)))
            self._layouts[name] = engine.layout(name)
        decoded = {tensor.role: tensor for tensor in variant.outputs if tensor.role in fusion.decoded}
        self._tables = {tensor.name: tensor.shape[1:] for tensor in decoded.values()}
        self._table_memory: Dict[str, cuda.DeviceMemory] = {}
        self.set_shapes({self._picture.name: (self._largest,) + self._picture.shape[1:]})
        maps = [Map(self.address(name), self.ports[name].dtype, self._layouts[name]) for name in fusion.maps]
        extras = self.address(decoded["extras"].name) if fusion.extras else 0
        self.decoder = Decoder(module, self.stream, fusion, rows, maps, extras)
        halved = self.ports[self._picture.name].dtype == np.float16
        self.half_lanes = self._layouts[self._picture.name].lanes if halved else 0
        self.ports = {name: port for name, port in self.ports.items() if name not in fusion.maps}
        self.ports.update((name, Port(name, False, np.dtype("f4"), (-1,) + row)) for name, row in self._tables.items())

    def another(self, engine: Engine) -> "FusedSession":
        return FusedSession(engine, self._decoding)

    def set_shapes(self, inputs: Mapping[str, Shape]) -> None:
        if any(shape[0] > self._largest for shape in inputs.values()):  # the maps would move
            raise Refused("the engine takes at most {} pictures at once.".format(self._largest))
        super().set_shapes(inputs)

    def shape(self, name: str) -> Shape:
        return self.shape(self._picture.name)[:1] + self._tables[name] if name in self._tables else super().shape(name)

    def address(self, name: str) -> int:
        """Only the proof asks for the scores, which can take many MB."""
        if name in self._tables and name not in self._table_memory:
            self._table_memory[name] = cuda.DeviceMemory(4 * self._largest * int(np.prod(self._tables[name])))
        return self._table_memory[name].address if name in self._tables else super().address(name)

    def download(self, name: str) -> np.ndarray:
        if name not in self._tables:
            return super().download(name).astype(np.float32, copy=False)
        batch, rows, classes = self.shape("scores")
        select = kernels.SelectJob(boxes=self.address("boxes"), box_count=rows, classes=classes)
        self.decoder.enqueue(self.decoder.job(select, self.address("scores")), batch)
        return self.stream.download(self.address(name), self.shape(name), np.float32)
