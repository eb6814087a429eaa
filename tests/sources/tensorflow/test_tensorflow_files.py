"""What is settled before TensorFlow is started."""

import gzip
import importlib.util
import io
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import trtfit
from trtfit.core.errors import BadInput
from trtfit.sources import tensorflow
from trtfit.sources.hints import Hints
from trtfit.sources.tensorflow import archive, locate
from trtfit.sources.tensorflow.signatures import Kind

ARCHIVE = Path(__file__).parent / "data" / "shapes_ssd.tar.gz"
SAMPLE = Path(trtfit.__file__).parent / "sample"
INDEX = bytes(40) + bytes.fromhex("57fb808b247547db")


def field(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


def graph(operator=b"Placeholder"):
    return field(1, field(1, b"image") + field(2, operator))


SAVED_MODEL = b"\x08\x01" + field(2, field(1, field(4, b"serve")) + field(2, graph()))


def tree(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def pack(path, *members):
    with tarfile.open(path, "w:gz") as tar:
        for name, content in members:
            member = tarfile.TarInfo(name)
            if isinstance(content, Path):
                member.type, member.linkname, content = tarfile.SYMTYPE, str(content), b""
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def refusal(path):
    assert tensorflow.recognises(path)
    with pytest.raises(BadInput) as caught:
        tensorflow.read(path, Hints(), None)
    return str(caught.value)


def test_files_are_known_by_content(tmp_path):
    tree(tmp_path, {"a.onnx": graph(), "b": SAVED_MODEL, "c.pb": (SAMPLE / "shapes_ssd.onnx").read_bytes()})
    tree(tmp_path, {"d.tar.gz": gzip.compress(b"no archive" * 99), "e.pb": b"", "empty/x.txt": b""})
    names = ("a.onnx", "b", "c.pb", "d.tar.gz", "e.pb", "empty", "missing")
    assert [name for name in names if tensorflow.recognises(tmp_path / name)] == ["a.onnx", "b"]


def test_recognising_does_not_import_tensorflow():
    code = (
        "import sys, pathlib; from trtfit.sources import tensorflow as t; "
        "print(t.recognises(pathlib.Path(sys.argv[1])), 'tensorflow' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, ARCHIVE], text=True).split() == ["True", "False"]


@pytest.mark.parametrize(
    "files, expected",
    [
        ({"saved_model.pb": SAVED_MODEL, "fingerprint.pb": b"\x08\x01"}, "saved_model.pb"),
        ({"saved_model/saved_model.pb": SAVED_MODEL, "checkpoint/ckpt-0.index": INDEX}, "saved_model/saved_model.pb"),
        (
            {"saved_model/saved_model.pb": SAVED_MODEL, "frozen_inference_graph.pb": graph()},
            "frozen_inference_graph.pb",
        ),
        ({"zoo/my net/net.PB": graph(), "zoo/my net/._net.PB": graph()}, "zoo/my net/net.PB"),
    ],
)
def test_the_model_in_a_folder_is_found(tmp_path, files, expected):
    assert locate.model_file(tree(tmp_path, files), tmp_path)[0] == tmp_path / expected


@pytest.mark.parametrize(
    "files, given, words",
    [
        ({"model.ckpt-9.index": INDEX}, ".", "export_inference_graph.py"),
        ({"model.ckpt-9.index": INDEX}, "model.ckpt-9", "training checkpoint"),
        ({"ckpt-1.index": INDEX, "ckpt-1.data-00000-of-00001": b"x"}, "ckpt-1.data-00000-of-00001", "exporter_main_v2"),
        ({"checkpoint/checkpoint": b'model_checkpoint_path: "a"', "eval/x": b""}, ".", "training"),
        ({"graph.pbtxt": b'node {\n  name: "a"\n}'}, "graph.pbtxt", "as text"),
        ({"g.pb": graph(b"TFLite_Detection_PostProcess")}, "g.pb", "exported for TensorFlow Lite"),
        ({"g.pb": graph(b"TRTEngineOp")}, "g.pb", "TF-TRT"),
        ({"g.pb": (graph() * 9)[:-3]}, "g.pb", "cut off"),
        ({"saved_model.pb": b""}, ".", "cut off"),
        ({"a.pb": graph(), "b.pb": graph()}, ".", "2 TensorFlow models (a.pb, b.pb)"),
    ],
)  # fmt: skip
def test_what_cannot_be_converted_is_told_why(tmp_path, files, given, words):
    assert words in refusal(tree(tmp_path, files) / given)


def test_a_missing_extra_gets_its_install_command(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert 'pip install ".[tensorflow]"' in refusal(ARCHIVE)


def test_only_ordinary_wanted_files_are_unpacked(tmp_path):
    outside, folder = tree(tmp_path / "outside", {"secret.pb": graph()}), tmp_path / "unpacked"
    members = [("m/link", outside), ("m/link/planted.pb", b"x"), ("m/l.pb", outside / "secret.pb"), ("m/run.py", b"")]
    archive.unpack(pack(tmp_path / "m.tgz", *members, ("./m/g.pb", graph())), folder)
    assert locate.contents(folder) == {folder / "m" / "g.pb": Kind.FROZEN_GRAPH}
    assert sorted(path.name for path in folder.rglob("*")) == ["g.pb", "link", "m", "planted.pb"]
    assert [path.name for path in outside.iterdir()] == ["secret.pb"]


@pytest.mark.parametrize("name", ["../x.pb", "a/../../x.pb", "..\\x.pb", "C:/x.pb", "{}/x.pb"])
def test_members_cannot_leave_the_folder(tmp_path, name):
    with pytest.raises(BadInput, match="points outside"):
        archive.unpack(pack(tmp_path / "m.tgz", (name.format(tmp_path), graph())), tmp_path / "unpacked")
    assert not list(tmp_path.rglob("*x.pb"))


@pytest.mark.parametrize("kind, words", [(tarfile.REGTYPE, "over the limit"), (tarfile.XHDTYPE, "damaged")])
def test_huge_members_are_refused_unread(tmp_path, kind, words):
    member = tarfile.TarInfo("m.pb")
    member.type, member.size = kind, archive.MAX_UNPACKED_BYTES + 1
    assert words in refusal(tree(tmp_path, {"m.tgz": gzip.compress(member.tobuf())}) / "m.tgz")


def test_bad_archives(tmp_path):
    tree(tmp_path, {"cut.tgz": ARCHIVE.read_bytes()[:99_999]})
    assert "Download it again" in refusal(tmp_path / "cut.tgz")
    assert "training checkpoint" in refusal(pack(tmp_path / "a.tgz", ("m/model.ckpt.index", INDEX)))
    assert "holds no frozen graph" in refusal(pack(tmp_path / "b.tgz", ("m/notes.md", b"")))
