"""The leanest pipeline for a Darknet model or a YOLOv5, to weigh against trtfit's own.

Its engine is the trunk alone, with the normalisation folded into the first convolution. One kernel decodes the raw
tensors as they lie and lists the candidates, so nothing is transposed and no table of scores is written.
"""

import math
from ctypes import Structure, c_int, c_void_p
from pathlib import Path

import numpy as np

from trtfit.board.device import cuda, nvrtc
from trtfit.board.device.adapter.running import Engine
from trtfit.board.runtime import kernel_source, kernels
from trtfit.board.runtime.gpu_nms import Results, Selector
from trtfit.board.runtime.gpu_pipeline import GpuPipeline
from trtfit.board.runtime.loaded import LoadedDetector
from trtfit.board.runtime.session import Session


class DecodeJob(Structure):
    _fields_ = [("select", kernels.SelectJob), ("raw", c_void_p * 3), ("constants", c_void_p)]
    _fields_ += [(name, c_int * 3) for name in ("cells", "anchors", "first_box")] + [("yolov5", c_int)]


class Decoder(Selector):
    def __init__(self, module, session, results, selection, manifest, constants):
        classes = len(manifest.classes.ids)
        self._boxes, self._constants = cuda.DeviceMemory(16 * len(constants)), cuda.DeviceMemory(constants.nbytes)
        session.stream.upload(self._constants.address, constants)
        shape = (1, len(constants), classes)
        super().__init__(module, session.stream, results, selection, self._boxes.address, 0, shape)
        raw = sorted(name for name, port in session.ports.items() if not port.is_input)
        cells = [math.prod(session.shape(name)[2:]) for name in raw]
        anchors = [session.shape(name)[1] // (5 + classes) for name in raw]
        counts = np.multiply(cells, anchors)
        columns = map(tuple, (cells, anchors, np.cumsum(counts) - counts))
        self._decode_job = DecodeJob(self._job, tuple(map(session.address, raw)), self._constants.address, *columns)
        self._decode_job.yolov5 = manifest.head["boxes"].get("size") == "sigmoid_square"
        self._decode = module.kernel("decode_candidates")
        self._grid = math.ceil(counts.max() / kernels.THREADS), len(raw), 1

    def enqueue(self, batch):
        self._stream.launch(self._decode, self._grid, kernels.THREADS, self._decode_job)
        self._stream.launch(self._suppress, (1, 1, 1), kernels.THREADS, self._job)


def load(plan, manifest, constants):
    class Fused(GpuPipeline):
        def _output_stage(self, module, manifest, variant, selection):
            results = Results(self._resizer, manifest.input, manifest.classes, selection.max_detections, 1)
            return results, Decoder(module, self._session, results, selection, manifest, constants)

    source = kernel_source() + Path(__file__).with_suffix(".cu").read_bytes()
    module = nvrtc.load_module(source, cuda.gpu(measure_free=False).capability, None)
    pipeline = Fused(Session(Engine(plan)), None, module, manifest, manifest.variants[0], manifest.selection)
    return LoadedDetector(pipeline, "tensorrt", "fp16")
