"""An engine with memory for its tensors and a stream to run on."""

from typing import Dict, Mapping

import numpy as np

from ...core.bundle.graph_outputs import Tensors
from ..device import cuda
from ..device.adapter.running import Engine, Shape


class Session:
    """Calling it runs arrays through the engine. Its other methods, and making one, need `cuda.Current`."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.stream = engine, cuda.Stream()
        self.ports = {port.name: port for port in engine.ports}
        self._context = engine.context()
        self._memory: Dict[str, cuda.DeviceMemory] = {}

    def __call__(self, inputs: Tensors) -> Tensors:
        with cuda.Current():
            given = {name: array for name, array in inputs.items() if name in self.ports}
            self.set_shapes({name: array.shape for name, array in given.items()})
            for name, array in given.items():
                self.stream.upload(self.address(name), np.asarray(array, self.ports[name].dtype))
            self.enqueue()
            self.stream.wait()
            return {name: self.download(name) for name, port in self.ports.items() if not port.is_input}

    def set_shapes(self, inputs: Mapping[str, Shape]) -> None:
        """Memory only ever grows, so addresses stay as they are after the largest shapes have been set once."""
        for name, shape in inputs.items():
            if -1 in self.ports[name].shape:
                self._context.set_shape(name, shape)
        for name, port in self.ports.items():
            shape = self.shape(name)
            size = int(np.prod(shape)) * port.dtype.itemsize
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
        return self.stream.download(address, shape, self.ports[name].dtype)
