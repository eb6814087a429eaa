"""What a log says about the model and the TensorRT that it came from."""

import re
from typing import NamedTuple, Optional, Tuple

from .log import Log

_MODEL = re.compile(
    r"(?:--onnx[= ]|--model=|Input filename: {1,8})"
    r"""(?:"([^"\n]{1,200}\.onnx)"|'([^'\n]{1,200}\.onnx)'|([^\s"']{1,200}\.onnx)(?!\S))"""
)
_VERSIONS = (
    re.compile(r"TensorRT v([4-9])([0-9])[0-9]{2}\b"),  # v8201
    re.compile(r"TensorRT v([1-9][0-9])([0-9]{2})[0-9]{2}\b"),  # v100300
    re.compile(r"TensorRT [Vv]ersion:? {1,4}\(?([0-9]{1,2})(?:\.|, )([0-9]{1,2})\b"),
    re.compile(r"/rel-([0-9]{1,2})\.([0-9]{1,2})/"),  # source paths in TensorRT 7's messages
)


class Setting(NamedTuple):
    model: Optional[str] = None
    tensorrt: Optional[Tuple[int, int]] = None
    rtx: bool = False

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
    if tensorrt is None and log.has("Attribute not found: axes", "libnvinfer.so.7"):
        tensorrt = (7, 1)  # the oldest target, whose graphs every TensorRT 7 after it reads too
    return Setting(
        next(filter(None, model.groups())) if model else None,
        tensorrt,
        "TensorRT-RTX" in log.text,
    )
