"""The input stage on the GPU: tells the resize kernel where each frame lies, and moves as few bytes as it can."""

import functools
import struct
from typing import Any, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from ...core.spec import InputSpec
from ...core.steps.preprocess import place, steps, taps
from ..device import cuda
from . import copying, frames, kernels
from .frame_layout import layout_of

_FRAME = struct.Struct("<Q3q")
_GEOMETRY = struct.Struct("<4i4f")
_TAP = np.dtype([("index", "<i4"), ("weight", "<f4")])
# A frame is sent whole if its rows are at most this share of the kernel's row reads. Otherwise that takes longer.
_SEND_UP_TO = 0.9


class _Geometry(NamedTuple):
    table: np.ndarray  # a Geometry and its Taps
    rows: Optional[np.ndarray]  # the only rows that the table expects to find, one after another
    row_reads: int  # a row that two new rows blend is read twice


class _Slot:
    """What the kernel was last told about one picture of the batch."""

    def __init__(self) -> None:
        self.picture: Any = None  # set while the kernel reads the caller's memory, which this keeps alive
        self.geometry: Optional[_Geometry] = None
        self.staging: Optional[cuda.PinnedMemory] = None
        self.staged: np.ndarray = np.empty(0, np.uint8)
        self.landing: Optional[cuda.DeviceMemory] = None
        self.transfer: Optional[Tuple[int, int, int]] = None  # to, from and size


class Resizer:
    def __init__(
        self, module: cuda.Module, stream: cuda.Stream, spec: InputSpec, planes: int, batch: int, half_lanes: int = 0
    ) -> None:
        """It writes to the address `planes`: floats, or else halves in a layout of so many lanes."""
        self._module, self._stream, self._spec = module, stream, spec
        tap_count = 0 if spec.antialias else len(taps(spec, 1, 1))
        self._kernel = module.kernel("antialias" if spec.antialias else "resize_{}_taps".format(tap_count))
        self._slots = [_Slot() for _ in range(batch)]
        self._has_bus = not cuda.integrated()
        copying.helpers()  # now, so that no frame waits for the compiler
        self._written = cuda.Event()
        self.geometry_bytes = _GEOMETRY.size + (spec.width + spec.height) * tap_count * _TAP.itemsize
        self.geometries = cuda.DeviceMemory(batch * self.geometry_bytes)
        stream.upload(self.geometries.address, np.zeros(self.geometries.size, np.uint8))
        job = functools.partial(
            kernels.ResizeJob,
            geometries=self.geometries.address,
            planes=planes,
            geometry_bytes=self.geometry_bytes,
            width=spec.width,
            height=spec.height,
            whole_pixels=spec.whole_pixels,
            half_lanes=half_lanes,
            fill=tuple(spec.fill),
        )
        self._jobs = [job(first=first) for first in range(0, batch, kernels.FRAMES_AT_ONCE)]

    def take(self, pictures: Sequence[Any], batch: int) -> bool:
        """Sets the next run's pictures. True if the kernel will read any of them in the caller's own memory."""
        borrowed = False
        for item, picture in enumerate(pictures):
            slot = self._slots[item]
            if picture is not slot.picture or picture is None:
                self._take(item, slot, picture)
            borrowed = borrowed or slot.picture is not None
        for item in range(len(pictures), batch):
            if self._slots[item].geometry:  # an empty geometry reads nothing, and gives a picture of padding
                self._stream.upload(self._geometry_address(item), np.zeros(_GEOMETRY.size, np.uint8))
                self._slots[item].picture = self._slots[item].geometry = self._slots[item].transfer = None
        return borrowed

    def enqueue(self, batch: int) -> None:
        """It cannot be recorded in a CUDA graph, since the frames lie elsewhere each time."""
        for slot in self._slots[:batch]:
            if slot.transfer:
                self._stream.copy(*slot.transfer)
        for job, first in zip(self._jobs, range(0, batch, kernels.FRAMES_AT_ONCE)):
            blocks = self._spec.height, min(batch - first, kernels.FRAMES_AT_ONCE), 1
            self._stream.launch(self._kernel, blocks, kernels.THREADS, job)

    def _take(self, item: int, slot: _Slot, picture: Any) -> None:
        slot.picture = slot.transfer = None
        if frames.on_gpu(picture):
            held = frames.gpu_frame(picture, self._stream.address)
            if held.stream:
                self._stream.follow(held.stream, self._written)
            address, strides, borrowed = held.address, held.strides, held
            geometry = _geometry(self._spec, held.shape[1], held.shape[0], False)
        else:
            frame = frames.host_frame(picture)
            pinned = _pinned_owner(frame)
            if pinned:
                address = pinned.address + frame.__array_interface__["data"][0] - pinned.host_address
                strides, borrowed = frame.strides, picture
                geometry = _geometry(self._spec, frame.shape[1], frame.shape[0], False)
            else:
                (address, strides, geometry), borrowed = self._stage(slot, frame), None
            height, width = len(frame if pinned else slot.staged), frame.shape[1]
            if self._has_bus and height <= _SEND_UP_TO * geometry.row_reads and _has_no_gaps(width, strides):
                address = _plan_transfer(slot, address, *frames.extent((height, width, 3), strides))
        if geometry is not slot.geometry:
            self._stream.upload(self._geometry_address(item), geometry.table)
        job, place_in_job = divmod(item, kernels.FRAMES_AT_ONCE)
        _FRAME.pack_into(self._jobs[job], place_in_job * _FRAME.size, address, *strides)
        slot.picture, slot.geometry = borrowed, geometry

    def _stage(self, slot: _Slot, frame: np.ndarray) -> Tuple[int, Tuple[int, ...], _Geometry]:
        """Copies a frame to memory that the GPU can read: in the order that it lies in, and only the rows in use."""
        layout = layout_of(frame)
        pixels = layout.pixels
        geometry = _geometry(self._spec, frame.shape[1], frame.shape[0], pixels.flags.c_contiguous)
        shape = pixels.shape if geometry.rows is None else geometry.rows.shape + pixels.shape[1:]
        if slot.staging is None or slot.staged.shape != shape:
            size = shape[0] * pixels[0].size
            if slot.staging is None or slot.staging.size < size:
                slot.staging = cuda.PinnedMemory(size)
            slot.staged = np.asarray(slot.staging)[:size].reshape(shape)
        copying.copy_rows(pixels, geometry.rows, slot.staged)
        return slot.staging.address + layout.red, layout.strides_in(slot.staged), geometry

    def _geometry_address(self, item: int) -> int:
        return self.geometries.address + item * self.geometry_bytes


def _has_no_gaps(width: int, strides: Sequence[int]) -> bool:
    return strides[0] == width * abs(strides[1]) and 0 < abs(strides[1]) <= 4 and abs(strides[2]) <= 1


def _plan_transfer(slot: _Slot, address: int, lowest: int, size: int) -> int:
    """Where the frame's first pixel will lie in the GPU's memory."""
    if slot.landing is None or slot.landing.size < size:
        slot.landing = cuda.DeviceMemory(size)
    slot.transfer = slot.landing.address, address + lowest, size
    return slot.landing.address - lowest


def _pinned_owner(frame: np.ndarray) -> Optional[cuda.PinnedMemory]:
    owner: Any = frame.base
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return owner if isinstance(owner, cuda.PinnedMemory) else None


@functools.lru_cache(maxsize=64)
def _geometry(spec: InputSpec, width: int, height: int, pack_rows: bool) -> _Geometry:
    placed = place(spec, width, height)
    header = _GEOMETRY.pack(*placed, width, height, *steps(spec, width, height))
    if spec.antialias:  # its kernel works out the weights, and reads every row at least twice
        return _Geometry(np.frombuffer(header, np.uint8), None, 2 * height)
    across, down = _tap_table(spec, width, placed.width), _tap_table(spec, height, placed.height)
    rows, packed = np.unique(down["index"].ravel(), return_inverse=True)
    pack_rows = pack_rows and len(rows) < height
    if pack_rows:
        down["index"] = packed.reshape(down.shape)
    table = np.frombuffer(header + across.tobytes() + down.tobytes(), np.uint8)
    row_reads = placed.height + np.count_nonzero(np.diff(down["index"], axis=1))
    return _Geometry(table, rows.astype(np.intp) if pack_rows else None, int(row_reads))


def _tap_table(spec: InputSpec, size: int, new_size: int) -> np.ndarray:
    indices, weights = (np.stack(part, axis=1) for part in zip(*taps(spec, size, new_size)))
    heaviest = indices[np.arange(new_size), weights.argmax(axis=1)]
    table = np.empty(indices.shape, _TAP)
    table["index"] = np.where(weights == 0, heaviest[:, None], indices)  # a pixel of no weight need not be fetched
    table["weight"] = weights
    return table
