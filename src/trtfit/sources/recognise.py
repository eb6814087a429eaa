"""Tells what a file is by its first bytes, and what to do about the files that trtfit cannot convert."""

import json
import re
from pathlib import Path

from ..core.errors import BadInput

_HEAD_BYTES = 65536
_DARKNET_CFG = re.compile(r"^[ \t]*\[ *(net|network|convolutional|yolo) *\]", re.MULTILINE | re.IGNORECASE)
_DARKNET_WEIGHTS = re.compile(rb"(?s)[\0-\x07]\0\0\0[\0-\x09]\0\0\0.\0\0\0")  # major, minor, revision
_MODEL_SUFFIXES = (".onnx", ".cfg", ".pb")

_PYTORCH = (
    "a PyTorch or other pickled checkpoint that is not Ultralytics', so only the code that trained it can load it. "
    "Export it to ONNX with that code, as by its export.py or torch.onnx.export, and give the ONNX file."
)
_ULTRALYTICS = re.compile(rb"(?s)PK\x03\x04.{0,400}data\.pkl.*ultralytics\.(nn|yolo|models)\.")
_CAFFE = re.compile(rb"(?s)(?=[\n\x12]|\xa2\x06).*\x12\x0bConvolution")
_FOREIGN = (
    (
        rb"(\xef\xbb\xbf)?version https://git-lfs",
        "a Git LFS pointer, not the model itself. Run `git lfs pull` in its repository, or download the raw file.",
    ),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*(<!--.*?-->\s*)?<(!doctype html|html|head|body)",
        "a web page, not a model: the download saved the page that shows the file. Download the raw file instead.",
    ),
    (rb"PK\x03\x04.*data\.pkl|\x80[\x02-\x05]", _PYTORCH),
    (
        rb"\x89HDF\r\n|PK\x03\x04.*keras_version",
        "a Keras model. Export it to ONNX first, or as a SavedModel with model.export(FOLDER).",
    ),
    (rb"PK\x03\x04|7z\xbc\xaf|Rar!|\x1f\x8b|\xfd7zXZ|BZh[1-9]", "an archive. Unpack it, and give the model inside."),
    (rb"....TFL3", "a TensorFlow Lite model. Give the SavedModel, frozen graph or ONNX file that it was made from."),
    (rb"....ORTM", "in ONNX Runtime's own format. Give the ONNX file that it was made from."),
    (
        rb'....\x00\x00\x00\x00\{"',
        "a safetensors file, which holds weights but no graph. Export the model to ONNX from its framework.",
    ),
    (
        rb'[pf]trt|..\x00\x00\{".*?\}[pf]trt',
        "a TensorRT engine, which cannot be turned back into a model. Give the model that it was built from.",
    ),
    (rb"7767517\s", "an ncnn model. Give the ONNX or Darknet files that it was made from."),
    (rb"\s*<\?xml.*<net ", "an OpenVINO model. Give the ONNX file that it was made from."),
    (
        rb"\xff\xd8\xff|\x89PNG|GIF8|RIFF....WEBP",
        "a picture, not a model. Give the model here, and a folder of pictures with --images.",
    ),
)


def darknet_part(path: Path) -> str | None:
    """Which half of a Darknet model the file is, if any: "cfg" or "weights"."""
    head = _head(path)
    if _DARKNET_WEIGHTS.match(head) and any(head):
        return "weights"
    text = _text(head)
    return "cfg" if text and _DARKNET_CFG.search(text) and not text.lstrip().startswith("<") else None


def is_ultralytics(path: Path) -> bool:
    """By the classes that its pickle names, which is read and not run."""
    return _ULTRALYTICS.match(_head(path)) is not None


def is_caffe(path: Path) -> bool:
    """It starts as a TensorFlow graph does. The oldest files have no word in them to go by, so their name must do."""
    head = b"" if path.is_dir() else _head(path)
    return bool(_CAFFE.match(head)) or (path.suffix.lower() == ".caffemodel" and head[:1] in (b"\n", b"\x12"))


def refuse_foreign(path: Path) -> None:
    """Raises BadInput if `path` is something known that holds no model which trtfit reads."""
    if path.is_dir():
        raise BadInput(f"{path} is a folder, and no TensorFlow SavedModel. {_instead_of_folder(path)}")
    head = _head(path)
    if not any(head):
        raise BadInput(f"{path} {'starts with only zeros' if head else 'is empty'}. Download or copy it again.")
    if is_caffe(path):
        raise BadInput(f"{path} is a Caffe model. Convert it and its .prototxt to ONNX first, and give that.")
    for signature, verdict in _FOREIGN:
        if re.match(signature, head, re.DOTALL):
            raise BadInput(f"{path} is {verdict}")
    if text := _text(head):
        raise BadInput(
            f"{path} is text that starts {text.strip()[:40]!r}, not a model. Give an ONNX file, a TensorFlow frozen "
            "graph or SavedModel, or a Darknet .cfg; if it was meant to be one, download it again."
        )


def _instead_of_folder(path: Path) -> str:
    if (path / "manifest.json").is_file():
        return "It looks like a bundle: give the model that it was converted from, or use `trtfit build`."
    models = sorted(file for suffix in _MODEL_SUFFIXES for file in path.glob(f"*{suffix}"))
    return "Give the model's file" + (f", such as {models[0]}." if models else ".")


def _head(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise BadInput(f"{path} is not an ordinary file." if path.exists() else f"{path}: no such file.")
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES)
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from None


def _text(head: bytes) -> str | None:
    """Every binary model format has control bytes near its start."""
    has_mark = head.startswith((b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf"))
    text = head.decode(json.detect_encoding(head) if has_mark else "utf-8", errors="replace")
    return None if re.search(r"[\x00-\x08\x0e-\x19]", text) else text.replace("\r", "\n")
