import io
import pickle
import struct
import zipfile

import pytest
from support import heads

from trtfit import BadInput, sources
from trtfit.sources.hints import Hints


def archive(member):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        file.writestr(member, "...")
    return buffer.getvalue()


FILES = {
    "is empty": b"",
    "only zeros": bytes(5000),
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n",
    "a web page": b"\n\n<!DOCTYPE html>\n<html><pre>\n[net]\n</pre>",
    "PyTorch": archive("best/data.pkl"),
    "pickled": pickle.dumps(1995, protocol=2),
    "Unpack it": archive("model.onnx"),
    "Keras": b"\x89HDF\r\n\x1a\n" + bytes(20),
    "TensorFlow Lite|TFLite": b"\x1c\0\0\0TFL3" + bytes(20),
    "a Caffe model": b"\n\x03SSD\xa2\x06\x40\n\x05conv0\x12\x0bConvolution",
    "safetensors": struct.pack("<Q", 30) + b'{"weight":{"dtype":"F32"}}',
    "a TensorRT engine": struct.pack("<I", 14) + b'{"stride": 32}ftrt\0\0',
    "a picture": b"\xff\xd8\xff\xe0\0\x10JFIF",
    "text that starts '404: Not Found'": b"404: Not Found",
    "cut off": b"\x08\x07\x12\x7fpyt",
}


@pytest.mark.parametrize(("message", "data"), FILES.items(), ids=FILES)
def test_what_is_no_model_is_named_whatever_it_is_called(tmp_path, message, data):
    (tmp_path / "model.onnx").write_bytes(data)
    with pytest.raises(BadInput, match=message):
        sources.read(tmp_path / "model.onnx", Hints())


def test_models_are_told_by_content(tmp_path):
    (tmp_path / "a.onnx").write_text("# mine\n\n[Net]\nwidth=32\n", "utf-16")
    (tmp_path / "b.pb").write_bytes(struct.pack("<iiiqf", 0, 2, 5, 64, 1.5))
    heads.yolov8().save(tmp_path / "c.weights")
    assert [sources.kind(path) for path in sorted(tmp_path.iterdir())] == ["darknet", "darknet", "onnx"]


def test_a_folder_points_to_the_model_in_it(tmp_path):
    (tmp_path / "best.onnx").write_bytes(b"\x08")
    with pytest.raises(BadInput, match="is a folder.*best.onnx"):
        sources.read(tmp_path, Hints())
    with pytest.raises(BadInput, match="no such file"):
        sources.read(tmp_path / "gone", Hints())
