"""Videos that are cut off, names that OpenCV cannot take, and an OpenCV that does not load."""

import os
import struct
import subprocess
import sys

import numpy as np
import pytest

from trtfit.board.runtime import video, video_containers
from trtfit.core import opencv
from trtfit.core.errors import BadInput

FRAMES = np.random.RandomState(0).randint(0, 256, (24, 48, 64, 3)).astype(np.uint8)


def written(path, codec):
    cv2 = pytest.importorskip("cv2")
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*codec), 25, (64, 48))
    for frame in FRAMES:
        writer.write(frame)
    writer.release()
    return path.read_bytes()


@pytest.mark.parametrize(
    "name, codec", [("a.avi", "MJPG"), ("a.mkv", "mp4v"), ("a.flv", "FLV1"), ("a.wmv", "WMV2"), ("a.ts", "mp4v")]
)
def test_a_cut_off_video_gives_its_first_frames_and_then_an_error(name, codec, tmp_path):
    path, frames = tmp_path / name, []
    whole = written(path, codec)
    assert len(list(video.Reader(str(path)))) == len(FRAMES)
    path.write_bytes(whole[: len(whole) // 2 + 1])
    with pytest.raises(BadInput, match="is cut off after"):
        frames.extend(video.Reader(str(path)))
    assert 0 < len(frames) < len(FRAMES)


def test_a_copy_that_was_only_half_filled_is_cut_off(tmp_path):
    whole = written(tmp_path / "a.avi", "MJPG")
    (tmp_path / "a.avi").write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))
    with pytest.raises(BadInput, match="is cut off after"):
        list(video.Reader(str(tmp_path / "a.avi")))


def box(kind, length):
    return struct.pack(">I4s", 8 + length, kind) + bytes(length)


WHOLE = {
    "mp4": box(b"ftyp", 16) + box(b"moov", 40) + box(b"mdat", 900),
    "mp4 with a long box": box(b"ftyp", 16) + struct.pack(">I4sQ", 1, b"mdat", 916) + bytes(900),
    "live matroska": b"\x1a\x45\xdf\xa3\x80\x18\x53\x80\x67\xff\x1f\x43\xb6\x75\xff\xa3\x43\x84" + bytes(900),
    "live avi": b"RIFF\xff\xff\xff\xffAVI LIST\xff\xff\xff\xffmovi00dc" + struct.pack("<I", 899) + bytes(900),
}


@pytest.mark.parametrize("name", sorted(WHOLE))
def test_a_container_states_its_length(name, tmp_path):
    for data, cut in ((WHOLE[name], False), (WHOLE[name][:-200], True)):
        (tmp_path / "a").write_bytes(data)
        assert video_containers.is_cut_off(str(tmp_path / "a")) == cut


def test_a_cameras_own_trailer_is_no_cut(tmp_path):
    (tmp_path / "a").write_bytes(WHOLE["mp4"] + b"notes that a phone appends")
    assert not video_containers.is_cut_off(str(tmp_path / "a"))


ROUND_TRIP = """
import os, sys, numpy as np
from pathlib import Path
from trtfit.core import draw, pictures
from trtfit.board.runtime import video
pictures.has_pillow = lambda: False
for folder in Path(sys.argv[1]).iterdir():
    frame, path = np.zeros((48, 64, 3), np.uint8), folder / (folder.name + ".mp4")
    draw.save(frame, path.with_suffix(".png"))
    writer = video.Writer(path, 25)
    writer.write(pictures.read_picture(path.with_suffix(".png")))
    writer.close()
    print(len(list(video.Reader(str(path)))))
print(len(pictures.read_picture(sys.argv[1] + "/caf\\xe9/caf\\xe9.png")))
"""


def test_any_name_is_read_and_written_in_an_ascii_locale(tmp_path):
    pytest.importorskip("cv2")
    for name in (b"caf\xc3\xa9", b"latin \xe9"):
        os.mkdir(os.fsencode(str(tmp_path)) + b"/" + name)
    ascii_only = dict(os.environ, LC_ALL="C", PYTHONCOERCECLOCALE="0", PYTHONUTF8="0")
    said = subprocess.check_output([sys.executable, "-c", ROUND_TRIP, str(tmp_path)], env=ascii_only)
    assert said.split() == [b"1", b"1", b"48"]


@pytest.mark.parametrize(
    "error, words",
    [
        ("/usr/lib/libgomp.so.1: cannot allocate memory in static TLS block", "LD_PRELOAD=/usr/lib/libgomp.so.1$"),
        ("libGL.so.1: cannot open shared object file", "installed, but cannot be loaded .libGL"),
    ],
)
def test_an_opencv_that_does_not_load_is_not_called_missing(error, words, tmp_path, monkeypatch):
    (tmp_path / "cv2.py").write_text("raise ImportError({!r})".format(error))
    monkeypatch.syspath_prepend(str(tmp_path))
    monkeypatch.delitem(sys.modules, "cv2", raising=False)
    monkeypatch.setattr(opencv, "_imported", opencv._imported.__wrapped__)
    with pytest.raises(BadInput, match=words):
        opencv.module()
