"""`load`, `trtfit run` and `trtfit bench` as a user without a GPU meets them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.answers import assert_same

import trtfit
from trtfit.board import cuda
from trtfit.board.runtime import video
from trtfit.cli import main

SAMPLE = Path(trtfit.__file__).parent / "sample"
PICTURE = SAMPLE / "picture.png"
TRUTH = [dict(one, score=1) for one in json.loads((SAMPLE / "truth.json").read_text())["detections"]]


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setattr(cuda, "gpu", lambda measure_free=True: None)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return trtfit.convert(SAMPLE / "shapes_ssd.onnx", tmp_path_factory.mktemp("run") / "a bundle", target="jetpack-4.4")


@pytest.fixture
def command(bundle, capsys):
    def command(name, *words):
        capsys.readouterr()
        code = main([name, str(bundle), *map(str, words)])
        return code, *capsys.readouterr()

    return command


def assert_finds_the_shapes(detections):
    assert_same(detections, TRUTH, overlap=0.7, score=0.5)


def test_run_prints_json_and_says_that_it_uses_the_cpu(command):
    code, out, err = command("run", PICTURE, "--json", "--threshold", 0.5)
    (line,) = map(json.loads, out.splitlines())
    assert (code, line["image"]) == (0, str(PICTURE)) and "ONNX Runtime" in err
    assert list(line["detections"][0]) == ["box", "score", "class_id", "label"]
    assert_finds_the_shapes(line["detections"])


def test_every_kind_of_picture_gives_the_same_answer(bundle):
    detector, image = trtfit.load(bundle, threshold=0.5), Image.open(PICTURE).convert("RGB")
    rgb, expected = np.asarray(image), detector(PICTURE)
    assert_finds_the_shapes(expected)
    kinds = [
        str(PICTURE),
        image,
        image.convert("RGBA"),
        rgb,
        rgb[..., ::-1].copy()[..., ::-1],
        np.dstack([rgb, rgb[..., 0]]),
    ]
    assert detector.batch(kinds) == list(detector.stream(kinds)) == [expected] * len(kinds)
    assert detector(np.asarray(image.convert("L"))) == detector(image.convert("L"))


def test_the_threshold_may_go_below_the_bundles(bundle):
    assert 0.001 < trtfit.load(bundle, threshold=0.001)(PICTURE)[-1].score < 0.25


@pytest.mark.parametrize(
    "picture", [np.zeros((8, 8, 3)), np.zeros((3, 8, 8), np.uint8), np.zeros((0, 8, 3), np.uint8), None, [PICTURE]]
)
def test_what_is_no_picture_is_refused(bundle, picture):
    with pytest.raises(trtfit.BadInput, match="a picture"):
        trtfit.load(bundle)(picture)


@pytest.mark.parametrize(
    "words, code, message",
    [
        (["nowhere.jpg"], 2, "no such picture"),
        ([PICTURE, "--threshold", 50], 2, "from 0 to 1"),
        ([PICTURE, "--draw", PICTURE], 2, "takes a folder"),
        ([PICTURE, "--backend", "tensorrt"], 1, "no GPU"),
        ([PICTURE, "--precision", "int8"], 1, "no int8 graph"),
    ],
)
def test_bad_usage_gets_one_message(command, words, code, message):
    result = command("run", *words)
    assert result[:2] == (code, "") and message in result[2]


def test_a_damaged_picture_does_not_cost_the_others_their_answers(command, tmp_path):
    for name in ("a.png", "c.PNG"):
        shutil.copy(PICTURE, tmp_path / name)
    (tmp_path / "b.jpg").write_text("<html>")
    code, out, err = command("run", tmp_path, "--json")
    assert code == 2 and "b.jpg cannot be read" in err
    assert [Path(json.loads(line)["image"]).name for line in out.splitlines()] == ["a.png", "c.PNG"]


def test_drawings_overwrite_neither_a_source_nor_each_other(command, tmp_path):
    own = shutil.copy(PICTURE, tmp_path)
    assert command("run", own, PICTURE, "--draw", tmp_path)[0] == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["picture-2.png", "picture-3.png", "picture.png"]
    assert Path(own).read_bytes() == PICTURE.read_bytes()
    assert (np.asarray(Image.open(tmp_path / "picture-2.png")) != np.asarray(Image.open(PICTURE).convert("RGB"))).any()


@pytest.fixture
def clip(tmp_path):
    pytest.importorskip("cv2")
    writer = video.Writer(tmp_path / "clip.mp4", 12)
    for _ in range(4):
        writer.write(np.asarray(Image.open(PICTURE).convert("RGB")))
    writer.close()
    return tmp_path / "clip.mp4"


def test_a_video_is_answered_by_frame_and_written_with_its_boxes(command, clip, tmp_path):
    code, out, _ = command("run", clip, "--json", "--threshold", 0.5, "--draw", tmp_path / "out", "--frames", 3)
    lines = list(map(json.loads, out.splitlines()))
    assert (code, [line["frame"] for line in lines]) == (0, [0, 1, 2])
    assert_finds_the_shapes(lines[2]["detections"])
    written = video.Reader(str(tmp_path / "out/clip.mp4"))
    assert (len(list(written)), written.rate) == (3, 12)


def test_ctrl_c_leaves_a_cameras_recording_playable(command, clip, tmp_path, monkeypatch):
    import cv2

    class Camera:
        def __init__(self, number, file=cv2.VideoCapture):
            assert number == 0
            self._file = file(str(clip))

        def __getattr__(self, name):
            return getattr(self._file, name)

        def read(self):
            result = self._file.read()
            if not result[0]:
                raise KeyboardInterrupt
            return result

    with monkeypatch.context() as patch:
        patch.setattr(cv2, "VideoCapture", Camera)
        code, out, _ = command("run", 0, "--json", "--draw", tmp_path / "out")
    assert (code, len(out.splitlines())) == (130, 4)
    assert len(list(video.Reader(str(tmp_path / "out/camera.mp4")))) == 4


def test_a_damaged_video_is_named(command, clip):
    clip.write_bytes(clip.read_bytes()[:200])
    code, out, err = command("run", clip)
    assert (code, out) == (2, "") and "cannot be read as a video" in err


def test_a_cameras_password_is_not_shown():
    assert video.without_password("rtsp://me:p@ss@camera.invalid/live") == "rtsp://camera.invalid/live"


def test_bench_gives_its_figures_as_text_and_as_json(command):
    code, out, _ = command("bench", "--seconds", 0.01, "--json")
    figures = json.loads(out)
    assert (code, figures["frame"], figures["backend"]) == (0, [1280, 720], "onnxruntime")
    assert 0 < figures["latency_ms"]["median"] <= figures["latency_ms"]["p99"]
    assert list(figures["stages_ms"]) == ["resize", "network", "nms"]
    assert "frames/s" in command("bench", PICTURE, "--seconds", 0.01, "--size", "64x48")[1]
