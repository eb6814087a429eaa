"""Each reader as a function of a file's bytes, with sound files to start from."""

import argparse
import contextlib
import io
import struct
from collections.abc import Callable
from pathlib import Path

from trtfit.board.commands import explain
from trtfit.core import bundle
from trtfit.core.bundle import manifest
from trtfit.core.spec import Classes, InputSpec, Selection
from trtfit.sources import kind, labels
from trtfit.sources.darknet.cfg import read_cfg
from trtfit.sources.darknet.network import Network
from trtfit.sources.darknet.pair import read_pair
from trtfit.sources.hints import Hints

NET = b"[net]\nwidth=32\nheight=32\nchannels=3\n"
CONV = b"[convolutional]\nbatch_normalize=1\nfilters=6\nsize=1\nstride=2\npad=1\ngroups=1\nactivation=leaky\n"
YOLO = b"[yolo]\nmask=0\nanchors=4,5, 6,7\nclasses=1\nnum=2\nscale_x_y=1.05\n"
REGION = b"[region]\nanchors=1,2\nclasses=1\ncoords=4\nnum=1\nsoftmax=1\n"
LAYERS = (
    b"[shortcut]\nfrom=-2\nactivation=linear\n[route]\nlayers=-1\ngroups=2\ngroup_id=1\n[maxpool]\nsize=2\nstride=2\n"
    b"[upsample]\nstride=2\n[route]\nlayers=-1,0\n"
)
LOG = b"""&&&& RUNNING TensorRT.trtexec [TensorRT v8201] # trtexec --onnx=a.onnx --workspace=2048 --maxShapes=x:8x3
[E] insufficient memory on requested size of 99. Could not find any implementation for node
RAM 3900/3964MB SWAP 1/9MB CPU@96C Killed process 7 (a) anon-rss:20kB
Killed
Version tag does not match. Note: Current Version: 232, Serialized Engine Version: 205
could not find plugin Mod version 1 (importPad): Assertion failed: inputs.at(1).is_weights()
"""
MANIFEST = manifest.Manifest(
    "trt-8.2",
    "8.2",
    "a.onnx",
    "SSD",
    (manifest.Variant("model.onnx", "none", (manifest.Tensor("x", "picture", "float32", (1, 3, 8, 8)),), ()),),
    input=InputSpec(8, 8),
    selection=Selection(0.25, 0.5),
    classes=Classes((1,), ("a",)),
    hashes={"model.onnx": "0"},
)


def _write(path: Path, data: bytes) -> Path:
    path.write_bytes(data)
    return path


def read_config(data: bytes, folder: Path) -> None:
    Network(read_cfg(_write(folder / "net.cfg", data)), None)


def read_weights(data: bytes, folder: Path) -> None:
    _write(folder / "net.cfg", NET + CONV + YOLO)
    path = _write(folder / "net.weights", data)
    if kind(path) == "darknet":
        network, file = read_pair(path, Hints())
        network.trunk(file)


def read_labels(data: bytes, folder: Path) -> None:
    labels.resolve(folder / "model.onnx", _write(folder / "labels", data), labels.of_model((1, 2)))


def read_manifest(data: bytes, folder: Path) -> None:
    _write(folder / bundle.MANIFEST, data)
    bundle.open_bundle(folder)


def read_log(data: bytes, folder: Path) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        explain.main(argparse.Namespace(log=str(_write(folder / "log", data))))


READERS: dict[str, tuple[Callable[[bytes, Path], None], list[bytes]]] = {
    "cfg": (
        read_config,
        [NET + CONV + REGION, NET + CONV + CONV.replace(b"stride=2", b"stride=1") + LAYERS + CONV + YOLO],
    ),
    "weights": (read_weights, [struct.pack("<iiiq42f", 0, 2, 5, 0, *[0.5] * 42)]),
    "labels": (
        read_labels,
        [
            b"cat\ndog\n",
            b'item { id: 1 name: "a" display_name: "cat" }\nitem { id: 2 name: "dog" }',
            b'{"1": "cat", "2": "dog"}',
            b'{"categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]}',
            b"nc: 2\nnames:\n  0: cat\n  1: dog\n",
        ],
    ),
    "manifest": (read_manifest, [manifest.dumps(MANIFEST).encode()]),
    "log": (read_log, [LOG, b"\x02\0\0\0{}ftrt" + bytes(20) + b"\x0a\x03\0\x1a"]),
}
