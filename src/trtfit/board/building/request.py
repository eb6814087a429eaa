"""What the user asks `build` for."""

from typing import Any, NamedTuple, Optional, Tuple

from ...core.bundle.manifest import NMS_FORMS, PRECISIONS
from ...core.errors import BadInput

MAX_BATCH = 4096
MAX_SIDE = 16384


class Request(NamedTuple):
    """The user's options. None leaves the choice to the bundle."""

    precision: Optional[str] = None
    nms: Optional[str] = None
    batch: Optional[int] = None
    size: Optional[Tuple[int, int]] = None
    dla: bool = False
    fuse: Optional[bool] = None  # None leaves it to this TensorRT

    def validate(self) -> None:
        for name, value, known in (("precision", self.precision, PRECISIONS), ("nms", self.nms, NMS_FORMS)):
            if value is not None and value not in known:
                raise BadInput("unknown {} {!r}. Choose one of: {}.".format(name, value, ", ".join(known)))
        if self.batch is not None and not _within(self.batch, MAX_BATCH):
            raise BadInput("the batch must be a number from 1 to {}, not {!r}.".format(MAX_BATCH, self.batch))
        if self.size is not None and not (len(self.size) == 2 and all(_within(side, MAX_SIDE) for side in self.size)):
            raise BadInput("the size must be a width and a height from 1 to {}, not {!r}.".format(MAX_SIDE, self.size))


def _within(value: Any, largest: int) -> bool:
    return isinstance(value, int) and 1 <= value <= largest
