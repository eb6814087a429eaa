"""The original of a Darknet model, run by OpenCV 4: a reader of the format that shares no code with trtfit's."""

import ctypes
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import Refused
from ...core.spec import InputSpec
from ...core.steps.preprocess import normalise, prepare
from ...detector.head.in_numpy import corners, sigmoid, softmax
from ...detector.original import Answer
from .cfg import Section
from .network import LUMA, Network
from .weights import EPSILON, WeightsFile

INSTALL = 'in trtfit\'s folder: pip install ".[darknet]"'
_ITS_EPSILON = 1e-6
_LACKS = {"local_avgpool", "reorg3d", "relie", "relu6", "elu"}
_IGNORES = {"dilation": "1", "cbn": "0", "scale": "1", "scale_wh": "0"}  # keys, and the value that it goes by


def why_not(network: Network) -> str | None:
    """Why OpenCV cannot judge this model here; None if it can."""
    try:
        import cv2
    except ImportError:
        return f"OpenCV is not installed ({INSTALL})"
    if not hasattr(cv2.dnn, "readNetFromDarknet") or not cv2.__version__.startswith("4."):
        return f"OpenCV {cv2.__version__} has no Darknet reader, as OpenCV 4 has ({INSTALL})"
    if int(cv2.__version__.split(".")[1]) < 8:
        return f"OpenCV {cv2.__version__} is older than 4.8 ({INSTALL})"
    for section in network.cfg.layers:
        if feature := _unknown_feature(section):
            return f"OpenCV does not implement {feature} (line {section.line} of the cfg)"
    return None


def _unknown_feature(section: Section) -> str | None:
    used = section.used
    if section.kind in _LACKS:
        return f"[{section.kind}]"
    odd = [key for key, usual in _IGNORES.items() if used.get(key, usual) != usual]
    odd += [key for key in ("stride_x", "stride_y") if key in used and used[key] != used["stride"]]
    odd += ["activation"] * (used.get("activation") in _LACKS) + ["from"] * ("," in used.get("from", ""))
    return f"{odd[0]}={used[odd[0]]} in [{section.kind}]" if odd else None


class OpenCvOriginal:
    runtime = "OpenCV's Darknet reader"
    picture_size = None

    def __init__(self, network: Network, file: WeightsFile, spec: InputSpec) -> None:
        self._network, self._file, self._spec = network, file, spec

    def answer(self, pictures: Sequence[np.ndarray]) -> list[Answer]:
        return self._on_each(pictures, self._answer)

    def network_outputs(self, picture: np.ndarray) -> list[np.ndarray]:
        (maps,) = self._on_each([picture], lambda net: net.forward(_before_regions(net)))
        return [cells.transpose(0, 3, 1, 2) for cells in maps]

    def _on_each(self, pictures: Sequence[np.ndarray], ask: Callable[[Any], Any]) -> list[Any]:
        import cv2

        _return_free_memory()
        try:
            with tempfile.TemporaryDirectory(prefix="trtfit-") as folder:
                net = cv2.dnn.readNetFromDarknet(*map(str, self._write_copies(Path(folder))))
            net.enableWinograd(False)  # takes several times the weights' memory, and rounds more
            answers = []
            for picture in pictures:
                planes = normalise(self._spec, prepare(self._spec, picture))
                net.setInput((np.tensordot(LUMA, planes, 1)[None] if self._network.channels == 1 else planes)[None])
                answers.append(ask(net))
        except cv2.error as error:
            raise Refused(f"OpenCV, which checks the conversion, cannot run this model: {error.err}") from None
        del net
        _return_free_memory()
        return answers

    def _answer(self, net: Any) -> Answer:
        if self._network.scales[0].coding != "region":
            table = np.concatenate(net.forward(_regions(net)))
            return Answer(corners(table[:, :4]), table[:, 5:])
        # Its [region] layer always suppresses, by zeroing scores. Those come from the layer before it.
        table, cells = net.forward([_regions(net)[0], _before_regions(net)[0]])
        logits = cells.reshape(table.shape)
        scores = softmax(logits[:, 5:]) * sigmoid(logits[:, 4:5])
        return Answer(corners(table[:, :4]), np.where(table[:, 5:] > 0, table[:, 5:], scores))

    def _write_copies(self, folder: Path) -> tuple[Path, Path]:
        """The model as OpenCV must be given it to compute what Darknet does."""
        cfg, weights = folder / "model.cfg", folder / "model.weights"
        lines = []
        for section in (self._network.cfg.net, *self._network.cfg.layers):
            # Its defaults are not Darknet's, and it would zero low scores.
            settings = {**section.used, "thresh": "0", "nms_threshold": "0"}
            lines += [f"[{section.kind}]", *(f"{key}={text}" for key, text in settings.items())]
        cfg.write_text("\n".join(lines) + "\n", "utf-8")
        shutil.copyfile(self._file.path, weights)
        with weights.open("r+b") as file:
            for kernel in self._network.kernels:
                if kernel.normalised:  # it adds a smaller epsilon to each variance
                    filters = kernel.shape[0]
                    start = kernel.start + 3 * filters
                    file.seek(self._file.header_bytes + 4 * start)
                    file.write((self._file.read(start, filters) + np.float32(EPSILON - _ITS_EPSILON)).tobytes())
        return cfg, weights


def _regions(net: Any) -> list[str]:
    return [name for name in net.getLayerNames() if net.getLayer(name).type == "Region"]


def _before_regions(net: Any) -> list[str]:
    """Each gives a detection layer's input, with its channels last. Layers are numbered from 1."""
    return [net.getLayerNames()[net.getLayerId(name) - 2] for name in _regions(net)]


def _return_free_memory() -> None:
    """glibc would keep OpenCV's two copies of the weights, long after they are freed."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
