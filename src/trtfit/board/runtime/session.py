"""An engine with memory for its tensors and a stream to run on."""

from typing import Dict, Mapping, Optional

import numpy as np

from ...core.bundle.graph_outputs import Tensors
from ..device import cuda
from ..device.adapter.running import Engine, Shape
from ..device.layouts import Layout
from .gpu_decode import Decoder


class Session:
    """Calling it runs arrays through the engine. Its other methods, and making one, need `cuda.Current`."""

    decoder: Optional[Decoder] = None  # of a fused engine
    half_lanes = 0  # if it takes the picture in FP16, that layout's lanes

    def __init__(self, engine: Engine) -> None:
        self.engine, self.stream = engine, cuda.Stream()
        self.ports = {port.name: port for port in engine.ports}
        self._context = engine.context()
        self._memory: Dict[str, cuda.DeviceMemory] = {}
        self._layouts: Dict[str, Layout] = {}  # where they may be other than NumPy's

    def another(self, engine: Engine) -> "Session":
        """For the same engine, or a copy of it."""
        return Session(engine)

    def __call__(self, inputs: Tensors) -> Tensors:
        with cuda.Current():
            given = {name: array for name, array in inputs.items() if name in self.ports}
            self.set_shapes({name: array.shape for name, array in given.items()})
            for name, array in given.items():
                array = np.asarray(array, self.ports[name].dtype)
                self.stream.upload(
                    self.address(name), self._layouts[name].pack(array) if name in self._layouts else array
                )
            self.enqueue()
            self.stream.wait()
            return {name: self.download(name) for name, port in self.ports.items() if not port.is_input}

    def set_shapes(self, inputs: Mapping[str, Shape]) -> None:
        """Memory only ever grows, so addresses stay as they are after the largest shapes have been set once."""
        for name, shape in inputs.items():
            if -1 in self.ports[name].shape:
                self._context.set_shape(name, shape)
        for name, _, dtype, _ in self.engine.ports:
            shape = self.shape(name)
            size = int(np.prod(self._layouts[name].stored(shape) if name in self._layouts else shape)) * dtype.itemsize
            if -1 not in shape and (name not in self._memory or self._memory[name].size < size):
                self._memory[name] = cuda.DeviceMemory(size)
        self._context.set_addresses({name: memory.address for name, memory in self._memory.items()})

    def shape(self, name: str) -> Shape:
        return self._context.shape(name)

    def address(self, name: str) -> int:
        return self._memory[name].address

    def enqueue(self) -> None:
        self._context.enqueue(self.stream)

    def download(self, name: str) -> np.ndarray:
        known = name in self._memory
        address, shape = (self.address(name), self.shape(name)) if known else self._context.sized_by_data(name)
        dtype, layout = self.ports[name].dtype, self._layouts.get(name)
        stored = self.stream.download(address, layout.stored(shape) if layout else shape, dtype)
        return layout.unpack(stored, shape) if layout else stored
