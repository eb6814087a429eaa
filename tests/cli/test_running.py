"""`load`, `trtfit run` and `trtfit bench` as a user without a GPU meets them."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import toy_detector as toy
from support.answers import assert_same

import trtfit
from trtfit.board import api
from trtfit.board.commands.printing import print_json
from trtfit.board.device import cuda
from trtfit.board.runtime import video
from trtfit.board.runtime.loaded import LoadedDetector
from trtfit.board.runtime.pipeline import HostPipeline
from trtfit.cli import main
from trtfit.core import opencv
from trtfit.core.bundle.manifest import Batch
from trtfit.core.results import as_json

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


def test_the_fast_json_of_a_plain_box_has_the_usual_values(capsys):
    one = trtfit.Detection((0.0, 1.23456, 1e4 / 3, 7.0005), 0.12345678, 3, 'a "%s" \\ \xe9')
    print_json({"image": "{}"}, [one, one])
    assert json.loads(capsys.readouterr().out) == {"image": "{}", "detections": [as_json(one)] * 2}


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


def test_a_pillow_image_is_read_as_its_file_is(bundle, tmp_path):
    detector, image, exif = trtfit.load(bundle, threshold=0.5), Image.open(PICTURE).convert("RGB"), Image.Exif()
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    assert detector(Image.open(tmp_path / "turned.png")) == detector(image)
    grey = np.asarray(image.convert("L"))
    deeper = [Image.fromarray(grey.astype(np.uint16) * 257), Image.fromarray(grey / np.float32(255))]
    assert detector(grey) and detector.batch(deeper) == list(detector.stream(deeper)) == [detector(grey)] * 2


@pytest.mark.parametrize(
    "one",
    [
        *(np.zeros(shape, np.uint8) for shape in [(9, 8, 3), (9, 8, 4), (9, 8), (3, 9, 8)]),
        *(Image.new("RGB", (8, 8)), PICTURE, str(PICTURE), None),
    ],
)
def test_one_picture_is_not_taken_for_several(bundle, one):
    detector = trtfit.load(bundle)
    for call in (detector.batch, lambda pictures: next(detector.stream(pictures))):
        with pytest.raises(trtfit.BadInput, match="several pictures, not one"):
            call(one)


def test_a_stack_of_pictures_is_several(bundle):
    detector = trtfit.load(bundle)
    assert [len(detector.batch(np.zeros(shape, np.uint8))) for shape in [(2, 9, 8, 3), (2, 9, 8)]] == [2, 2]


def test_a_source_that_fails_keeps_the_answers_of_a_half_full_batch():
    def source():
        yield from [PICTURE] * 3
        raise OSError("unplugged")

    pairs, answers = HostPipeline(toy.network, toy.MANIFEST, toy.variant("none", Batch(2, 2, 2)), toy.SELECTION), []
    with pytest.raises(OSError, match="unplugged"):
        answers.extend(LoadedDetector(pairs, "onnxruntime", "fp32").stream(source()))
    assert len(answers) == 3


def test_a_folders_pictures_are_read_or_named_as_skipped(command, tmp_path):
    Image.open(PICTURE).convert("RGB").save(tmp_path / "a.JFIF", "JPEG")
    for name in ("b.heic", "c.txt", ".hidden"):
        (tmp_path / name).write_text("?")
    (tmp_path / "more").mkdir()
    code, out, err = command("run", tmp_path, "--json")
    assert code == 0 and "a.JFIF" in out and "Skipped: b.heic, more/." in err
    (tmp_path / "a.JFIF").unlink()
    code, _, err = command("run", tmp_path)
    assert code == 2 and err.count("b.heic") == 1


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


def test_a_damaged_video_is_named(command, clip):
    clip.write_bytes(clip.read_bytes()[:200])
    code, out, err = command("run", clip)
    assert (code, out) == (2, "") and "cannot be read as a video" in err


def test_a_cut_off_video_gives_its_first_frames_a_message_and_a_playable_drawing(command, tmp_path):
    cv2, clip = pytest.importorskip("cv2"), tmp_path / "clip.avi"
    frame = cv2.imread(str(PICTURE))
    writer = cv2.VideoWriter(str(clip), cv2.VideoWriter_fourcc(*"MJPG"), 12, frame.shape[1::-1])
    for _ in range(8):
        writer.write(frame)
    writer.release()
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    code, out, err = command("run", clip, "--json", "--draw", tmp_path / "out")
    count = len(out.splitlines())
    assert code == 2 and 3 <= count <= 4 and f"cut off after {count} frames" in err
    assert len(list(video.Reader(str(tmp_path / "out/clip.mp4")))) == count
    assert command("run", clip, "--frames", 2)[0] == 0


def test_a_drawing_that_the_disk_had_no_room_for_is_not_left_as_if_whole(command, clip, tmp_path, monkeypatch):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def write_with_little_room(
        *arguments, write=video.Writer.write
    ):  # any earlier, the decoder would inherit the limit
        resource.setrlimit(resource.RLIMIT_FSIZE, (clip.stat().st_size // 2, limits[1]))
        write(*arguments)

    monkeypatch.setattr(video.Writer, "write", write_with_little_room)
    try:
        code, out, err = command("run", clip, "--json", "--draw", tmp_path / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (code, len(out.splitlines())) == (2, 4) and "free space" in err and not list((tmp_path / "out").iterdir())


def test_a_run_that_is_told_to_end_leaves_its_drawing_playable(bundle, tmp_path):
    pytest.importorskip("cv2")
    with contextlib.closing(video.Writer(tmp_path / "long.mp4", 12)) as writer:
        for _ in range(3000):  # whose answers overfill the pipe, so that the run cannot end first
            writer.write(np.zeros((16, 16, 3), np.uint8))
    words = ["run", bundle, tmp_path / "long.mp4", "--json", "--draw", tmp_path / "out", "--backend", "onnxruntime"]
    with subprocess.Popen([sys.executable, "-m", "trtfit", *words], stdout=subprocess.PIPE) as process:
        for _ in range(2):
            process.stdout.readline()
        process.terminate()
        process.communicate()
    assert process.returncode == 128 + signal.SIGTERM and os.listdir(tmp_path / "out") == ["long.mp4"]
    assert list(video.Reader(str(tmp_path / "out/long.mp4")))


def test_opencv_is_loaded_before_the_gpus_libraries(command, clip, monkeypatch):
    loaded, load = [], api.load
    monkeypatch.setattr(api, "load", lambda *a, **k: loaded.append(opencv._imported.cache_info().currsize) or load(*a))
    for sources in ([PICTURE], [clip], [PICTURE, clip]):
        opencv._imported.cache_clear()
        assert command("run", *sources, "--frames", 1)[0] == 0
    assert loaded == [0, 1, 1]


def test_bench_gives_its_figures_as_text_and_as_json(command):
    code, out, _ = command("bench", "--seconds", 0.01, "--json")
    figures = json.loads(out)
    assert (code, figures["frame"], figures["backend"]) == (0, [1280, 720], "onnxruntime")
    assert 0 < figures["latency_ms"]["median"] <= figures["latency_ms"]["p99"]
    assert list(figures["stages_ms"]) == ["resize", "network", "nms"]
    assert "frames/s" in command("bench", PICTURE, "--seconds", 0.01, "--size", "64x48")[1]
