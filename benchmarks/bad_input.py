"""Time and peak memory of refusing bad input, each case in a process of its own.

    python benchmarks/bad_input.py

The yardstick is the conversion of the sample model. Exits with 1 if a case is accepted, ends in a traceback or leaves a
file behind.
"""

import io
import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from PIL import Image
from process import measure, measure_success

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import sample  # noqa: E402
from test_bad_input import MODELS  # noqa: E402

TARGET = ("--target", "trt-8.5")


def archive(name, size):
    """A .tar.gz whose one member claims that size."""
    member, buffer = tarfile.TarInfo(name), io.BytesIO()
    member.size = size
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        tar.fileobj.write(member.tobuf() + bytes(1 << 20))
    return buffer.getvalue()


def models():
    whole = sample.MODEL.read_bytes()
    yield from ((name, make().SerializeToString()) for name, (make, _) in MODELS.items())
    yield "an empty file", b""
    yield "a cut-off file", whole[: len(whole) // 2]
    yield "a picture", sample.PICTURE.read_bytes()
    yield "a Git LFS pointer", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
    yield "a web page", b"<!DOCTYPE html><html></html>"
    yield "an archive that escapes", archive("../model.pb", 512)
    yield "an archive that explodes", archive("model.pb", 1 << 40)
    yield "a cfg of huge layers", b"[net]\nwidth=8192\nheight=8192\nchannels=3\n[convolutional]\nfilters=9999999\n"


def cases(work):
    for name, data in models():
        (work / "model").write_bytes(data)
        yield name, ("convert", work / "model", "-o", work / "out", *TARGET)
    yield "an output folder in use", ("convert", sample.MODEL, "-o", work, *TARGET)
    Image.new("1", (10_000, 10_000)).save(work / "huge.png")
    yield "a huge picture", ("run", work / "bundle", work / "huge.png")
    (work / "bundle" / "nms-none.onnx").write_bytes(b"changed")
    yield "a bundle with a changed file", ("run", work / "bundle", sample.PICTURE, "--backend", "onnxruntime")
    (work / "bundle" / "manifest.json").write_text(json.dumps({"format": 99}))
    yield "a bundle from a newer version", ("run", work / "bundle", sample.PICTURE)


def main():
    work, faults = Path(tempfile.mkdtemp()), 0
    yardstick = measure_success("-m", "trtfit", "convert", sample.MODEL, "-o", work / "bundle", *TARGET).seconds
    print("| Input | Seconds | Over a good conversion | Peak, MB | Message |\n| --- | --: | --: | --: | --- |")
    for name, words in cases(work):
        before = set(work.iterdir())
        code, said, seconds, _, megabytes = measure("-m", "trtfit", *words)
        faults += code not in (1, 2) or "Traceback" in said or set(work.iterdir()) != before
        message = said.rpartition("error: ")[2].replace(f"{work}/", "").strip()
        print(f"| {name} | {seconds:.1f} | {seconds / yardstick:.2f} | {megabytes:.0f} | {message[:150]} |", flush=True)
    shutil.rmtree(work)
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
