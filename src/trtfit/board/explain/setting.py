"""What a log says about the model, the TensorRT that it came from, and the engine that was asked for."""

import re
from typing import Dict, List, NamedTuple, Optional, Tuple

from .log import Log

_MODEL = re.compile(
    r"(?:--onnx[= ]|--model=|Input filename: {1,8}|ONNX file from path |\b(?:[Ll]oading|[Rr]eading) )"
    r"""(?:"([^"\n]{1,200}\.onnx)"|'([^'\n]{1,200}\.onnx)'|([^\s"']{1,200}\.onnx)(?:\.\.\.)?(?!\S))|"""
    r"(?:Input filename:|\[I\] Model:) {1,8}(\S[^\n]{0,200}\.onnx) {0,8}(?=\n)"
)
_VERSIONS = (
    re.compile(r"TensorRT v([4-9])([0-9])[0-9]{2}\b"),  # v8201
    re.compile(r"TensorRT v([1-9][0-9])([0-9]{2})[0-9]{2}\b"),  # v100300
    re.compile(r"TensorRT [Vv]ersion:? {1,4}\(?([0-9]{1,2})(?:\.|, )([0-9]{1,2})\b"),
    re.compile(r"/rel-([0-9]{1,2})\.([0-9]{1,2})/"),  # source paths in TensorRT 7's messages
)
_UNVERSIONED_TRTEXEC = "TensorRT.trtexec # "  # from 8.0 on, the version stands between the two
_SHAPE = re.compile(r"--(minShapes|optShapes|maxShapes|shapes)=\S{1,200}?:([1-9][0-9]{0,4}(?:x[1-9][0-9]{0,4}){1,7})\b")
_BATCH_SENT = re.compile(r"Batch size was: ([1-9][0-9]{0,4})")
_FP16 = re.compile(r" --(?:fp16|best)\b")
_LARGEST_BATCH = 256  # that convert takes


class Setting(NamedTuple):
    model: Optional[str] = None
    tensorrt: Optional[Tuple[int, int]] = None
    rtx: bool = False
    batch: Optional[Tuple[int, int, int]] = None  # the least, the usual and the most
    size: Optional[Tuple[int, int]] = None  # width and height
    fp16: bool = False
    dla: bool = False

    @property
    def target(self) -> Optional[str]:
        if self.rtx:
            return "rtx"
        if self.tensorrt and (7, 1) <= self.tensorrt < (12, 0):
            return "trt-{}.{}".format(*self.tensorrt)
        return None


def read_setting(log: Log) -> Setting:
    model = _MODEL.search(log.text)
    version = next(filter(None, (pattern.search(log.text) for pattern in _VERSIONS)), None)
    tensorrt = (int(version.group(1)), int(version.group(2))) if version else None
    if tensorrt is None and (
        log.has("Attribute not found: axes", "libnvinfer.so.7") or _UNVERSIONED_TRTEXEC in log.text
    ):
        tensorrt = (7, 1)  # the oldest target, whose graphs every TensorRT 7 after it reads too
    shapes = {flag: [int(size) for size in shape.split("x")] for flag, shape in _SHAPE.findall(log.text)}
    return Setting(
        next(filter(None, model.groups())) if model else None,
        tensorrt,
        "TensorRT-RTX" in log.text,
        _batch(log, shapes),
        None if log.has("Static model does not take explicit shapes") else _size(shapes),
        bool(_FP16.search(log.text)),
        " --useDLACore=" in log.text,
    )


def _batch(log: Log, shapes: Dict[str, List[int]]) -> Optional[Tuple[int, int, int]]:
    batches = [shape[0] for shape in shapes.values()]
    sent = _BATCH_SENT.search(log.text)
    if sent:
        batches += [1, int(sent.group(1))]
    if not batches or max(batches) > _LARGEST_BATCH:
        return None
    return min(batches), shapes.get("optShapes", [max(batches)])[0], max(batches)


def _size(shapes: Dict[str, List[int]]) -> Optional[Tuple[int, int]]:
    shape = shapes.get("optShapes") or next(iter(shapes.values()), [])
    if len(shape) == 4 and shape[1] in (1, 3):
        return shape[3], shape[2]
    return (shape[2], shape[1]) if len(shape) == 4 and shape[3] in (1, 3) else None
