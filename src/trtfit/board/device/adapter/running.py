"""Runs engines: through numbered bindings up to TensorRT 8.4, and through named tensors from 8.5."""

import contextlib
import functools
import weakref
from typing import Any, Dict, List, Mapping, NamedTuple, Optional, Tuple

import numpy as np

from ....core.errors import Refused
from .. import cuda
from ..layouts import LAYOUTS, Layout
from . import free, frees_by_hand, import_tensorrt

Shape = Tuple[int, ...]

# Not `trt.nptype`, which fails on a NumPy newer than its TensorRT.
_TYPES = {"FLOAT": "f4", "HALF": "f2", "INT8": "i1", "UINT8": "u1", "INT32": "i4", "INT64": "i8", "BOOL": "?"}


class Port(NamedTuple):
    """An input or output of an engine."""

    name: str
    is_input: bool
    dtype: np.dtype
    shape: Shape  # -1 where the context decides


class Engine:
    def __init__(self, plan: bytes) -> None:
        self._runtime = _runtime()
        self._engine = self._runtime.deserialize_cuda_engine(plan)
        if self._engine is None:
            raise cuda.NoMemory("TensorRT cannot load the engine. Run `trtfit build --rebuild`, unless memory is short")
        _free_with(self, self._engine)
        self._kind = _NamedContext if has_named_tensors(self._engine) else _BindingsContext
        self.ports = self._kind.ports(self._engine)

    @property
    def dynamic(self) -> bool:
        """Such an engine's one optimisation profile serves one context only, before TensorRT 8.6."""
        return any(-1 in port.shape for port in self.ports if port.is_input)

    def layout(self, name: str) -> Layout:
        if has_named_tensors(self._engine):
            native = self._engine.get_tensor_format(name)
        else:
            native = self._engine.get_binding_format([port.name for port in self.ports].index(name))
        kind = str(native).split(".")[-1]
        if kind not in LAYOUTS:
            raise Refused("the engine keeps {} in the format {}, which trtfit does not know.".format(name, kind))
        return LAYOUTS[kind]

    def context(self) -> "Context":
        native = self._engine.create_execution_context()
        if native is None:
            raise cuda.NoMemory("there is too little memory to run the engine")
        return self._kind(self, native)


class Context:
    """One run's shapes, addresses and scratch memory."""

    def __init__(self, engine: Engine, native: Any) -> None:
        self._native = native
        self.engine = engine  # set last, so released last
        _free_with(self, native, engine)

    def set_shape(self, name: str, shape: Shape) -> None:
        if not self._set_shape(name, shape):
            raise Refused("the engine does not take {} of shape {}. Build it for that batch.".format(name, list(shape)))

    def enqueue(self, stream: cuda.Stream) -> None:
        if not self._enqueue(stream.address):
            raise Refused("TensorRT failed to run the engine. Give the lines above to `trtfit explain`.")

    def shape(self, name: str) -> Shape:
        """With -1 where it depends on the data."""
        raise NotImplementedError

    def set_addresses(self, addresses: Mapping[str, int]) -> None:
        """Outputs that are left out, since their size depends on the data, are found by `sized_by_data`."""
        raise NotImplementedError

    def sized_by_data(self, name: str) -> Tuple[int, Shape]:
        """After a run, such an output's address and shape."""
        raise Refused("the size of {} depends on the data, which needs TensorRT 8.5 or later.".format(name))

    def _set_shape(self, name: str, shape: Shape) -> bool:
        raise NotImplementedError

    def _enqueue(self, stream: int) -> bool:
        raise NotImplementedError


class _BindingsContext(Context):
    @staticmethod
    def ports(engine: Any) -> List[Port]:
        return [
            Port(
                engine.get_binding_name(index),
                engine.binding_is_input(index),
                _dtype(engine.get_binding_dtype(index)),
                tuple(engine.get_binding_shape(index)),
            )
            for index in range(engine.num_bindings)
        ]

    def shape(self, name: str) -> Shape:
        return tuple(self._native.get_binding_shape(self._index(name)))

    def set_addresses(self, addresses: Mapping[str, int]) -> None:
        self._bindings = [addresses.get(port.name) or self.sized_by_data(port.name) for port in self.engine.ports]

    def _set_shape(self, name: str, shape: Shape) -> bool:
        return self._native.set_binding_shape(self._index(name), shape) is not False

    def _enqueue(self, stream: int) -> bool:
        return bool(self._native.execute_async_v2(self._bindings, stream))

    def _index(self, name: str) -> int:
        return [port.name for port in self.engine.ports].index(name)


class _NamedContext(Context):
    def __init__(self, engine: Engine, native: Any) -> None:
        super().__init__(engine, native)
        self._allocators: Dict[str, Any] = {}

    @staticmethod
    def ports(engine: Any) -> List[Port]:
        inward = import_tensorrt().TensorIOMode.INPUT
        return [
            Port(
                name,
                engine.get_tensor_mode(name) == inward,
                _dtype(engine.get_tensor_dtype(name)),
                tuple(engine.get_tensor_shape(name)),
            )
            for name in map(engine.get_tensor_name, range(engine.num_io_tensors))
        ]

    def shape(self, name: str) -> Shape:
        return (-1,) if name in self._allocators else tuple(self._native.get_tensor_shape(name))

    def set_addresses(self, addresses: Mapping[str, int]) -> None:
        for port in self.engine.ports:
            if port.name in addresses:
                self._native.set_tensor_address(port.name, addresses[port.name])
            elif port.name not in self._allocators:
                self._allocators[port.name] = _output_allocator()
                self._native.set_output_allocator(port.name, self._allocators[port.name])

    def sized_by_data(self, name: str) -> Tuple[int, Shape]:
        allocator = self._allocators[name]
        return allocator.memory.address if allocator.memory else 0, allocator.shape

    def _set_shape(self, name: str, shape: Shape) -> bool:
        return bool(self._native.set_input_shape(name, shape))

    def _enqueue(self, stream: int) -> bool:
        return bool(self._native.execute_async_v3(stream))


def has_named_tensors(engine: Any) -> bool:
    return hasattr(type(engine), "num_io_tensors")


def _free_with(owner: Any, native: Any, parent: Optional[Engine] = None) -> None:
    """Frees `native` with its owner's last reference. Until then the finaliser keeps `parent` alive."""
    trt = import_tensorrt()
    if frees_by_hand(trt):
        weakref.finalize(owner, _free, trt, native, parent).atexit = False


def _free(trt: Any, native: Any, parent: Optional[Engine]) -> None:
    with contextlib.suppress(cuda.CudaError), cuda.Current():  # which fails in a forked child
        if cuda.usable():  # a CUDA error in one of TensorRT 7's destructors ends the process
            free(trt, native)


@functools.lru_cache(maxsize=None)
def _runtime() -> Any:
    """One for the process: it has to outlive every engine."""
    trt = import_tensorrt()
    trt.init_libnvinfer_plugins(_logger(), "")
    return trt.Runtime(_logger())


@functools.lru_cache(maxsize=None)
def _logger() -> Any:
    trt = import_tensorrt()
    return trt.Logger(trt.Logger.ERROR)


def _dtype(native: Any) -> np.dtype:
    name = str(native).split(".")[-1]
    if name not in _TYPES:
        raise Refused("the engine has an input or output of type {}, which NumPy lacks. Cast it to float.".format(name))
    return np.dtype(_TYPES[name])


def _output_allocator() -> Any:
    base = import_tensorrt().IOutputAllocator

    class Allocator(base):  # type: ignore[misc,valid-type]
        memory: Optional[cuda.DeviceMemory] = None
        shape: Shape = ()

        def __init__(self) -> None:
            base.__init__(self)

        def reallocate_output(self, name: str, old: int, size: int, *_: int) -> int:
            if self.memory is None or self.memory.size < size:
                self.memory = cuda.DeviceMemory(size)
            return self.memory.address

        reallocate_output_async = reallocate_output

        def notify_shape(self, name: str, shape: Any) -> None:
            self.shape = tuple(shape)

    return Allocator()
