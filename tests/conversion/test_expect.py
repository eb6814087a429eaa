"""`convert --expect`: the user's own detections prove what is assumed, or name the flags that were wanted."""

import json
import shlex
from dataclasses import replace

import pytest
from support import framework, heads, sample
from support.darknet import texture

import trtfit
from trtfit.cli import main
from trtfit.core.bundle import open_bundle
from trtfit.verify.recorded import read_recording

IMAGENET = "--mean 123.675,116.28,103.53 --std 58.395,57.12,57.375"


@pytest.fixture
def convert(tmp_path, capsys):
    def convert(model, given, *flags):
        """The exit status, and the claims by status or else the message."""
        words = ["--target", "trt-8.5", "--nms", "none", "--images", given["images"], "--expect", given["expect"]]
        status = main(["convert", *map(str, [model, "-o", tmp_path / "out", *words, *flags])])
        message = capsys.readouterr().err.partition("error: ")[2]
        assert (tmp_path / "out").exists() == (status == 0), message
        return status, message or " ".join(
            f"[{status}] {text}" for status, text in open_bundle(tmp_path / "out").manifest.claims
        )

    return convert


def advice(message):
    """The flags that a refusal names, and the words of its command."""
    flags, command = message.partition("They match with: ")[2].splitlines()
    return flags, shlex.split(command)[1:]


@pytest.fixture(scope="module")
def yolov5(tmp_path_factory):
    export = heads.yolov5_by_scale()
    return export, export.save(tmp_path_factory.mktemp("model") / "m.onnx")


@pytest.mark.parametrize(
    ("make", "code"),
    [
        (heads.yolov3, framework.YOLOV3),
        (heads.yolov8, framework.YOLOV8),
        (heads.yolox, framework.YOLOX),
        (heads.ssd, framework.SSD),
    ],
)
def test_each_familys_conventions_are_its_frameworks(convert, tmp_path, make, code):
    export = make()
    status, claims = convert(export.save(tmp_path / "m.onnx"), code.record(export, tmp_path))
    assert status == 0, claims
    assert all(f"[proved] {words}" in claims for words in ("the outputs are", "the network takes", "pictures are"))


def test_what_the_pictures_cannot_tell_stays_assumed(convert, yolov5, tmp_path):
    export, model = yolov5
    given = framework.YOLOV5.record(export, tmp_path, {"exact.png": texture(heads.WIDTH, heads.HEIGHT)})
    claims = convert(model, given)[1]
    assert "[proved] the network takes RGB" in claims and "[assumed] pictures are scaled" in claims


@pytest.mark.parametrize(
    ("change", "flags"),
    [
        ({"bgr": True}, "--channels bgr"),
        ({"mean": (127.5,) * 3, "std": (127.5,) * 3}, "--mean 127.5 --std 127.5"),
        ({"fit": "stretch"}, "--fit stretch"),
        ({"mean": framework.DETR.mean, "std": framework.DETR.std, "fill": 0}, f"{IMAGENET} --fill 0"),
        ({"best_class": False}, "--every-class"),
        ({"iou": 0.7}, "--iou-threshold 0.7"),
        ({"agnostic": True}, "--class-agnostic"),
        ({"bgr": True, "fit": "corner", "iou": 0.3}, "--channels bgr --fit corner --iou-threshold 0.3"),
    ],
    ids=str,
)
@pytest.mark.slow(keep=1)
def test_a_mismatch_names_the_flags_that_match_and_they_do(convert, yolov5, tmp_path, change, flags):
    export, model = yolov5
    given = replace(framework.YOLOV5, **change).record(export, tmp_path)
    status, message = convert(model, given)
    assert status == 1 and advice(message)[0] == flags
    assert main(advice(message)[1]) == 0
    manifest = open_bundle(tmp_path / "out").manifest
    assert (manifest.target, manifest.nms) == ("trt-8.5", "none") and "--expect" in manifest.arguments


def test_a_mean_on_pytorchs_scale_is_not_advised_beside_a_std_on_the_other(convert, yolov5, tmp_path):
    export, model = yolov5
    given = replace(framework.YOLOV5, mean=(127.5,) * 3, std=(127.5,) * 3).record(export, tmp_path)
    flags, command = advice(convert(model, given, "--mean", 0.5, "--std", 0.2)[1])
    assert flags == "--std 127.5" and main(command) == 0


@pytest.mark.slow
def test_it_names_a_head_that_the_graph_leaves_open(convert, tmp_path):
    export = heads.anchor_free_table()
    status, message = convert(export.save(tmp_path / "m.onnx"), framework.YOLOV8.record(export, tmp_path))
    assert status == 1 and advice(message)[0] == "--head yolov8" and main(advice(message)[1]) == 0


def test_it_finds_a_scaling_that_is_inside_the_weights(convert, tmp_path):
    export = heads.yolov5(gain=1 / 255)
    given = replace(framework.YOLOV5, std=(1, 1, 1)).record(export, tmp_path)
    assert advice(convert(export.save(tmp_path / "m.onnx"), given)[1])[0] == "--std 1"


def rewritten(given, change):
    lines = [json.loads(line) for line in given["expect"].read_text().splitlines()]
    given["expect"].write_text(
        "\n".join(json.dumps(dict(line, detections=change(line["detections"]))) for line in lines)
    )
    return given


SPOILT = {
    "the best is missing": lambda found: found[1:],
    "one more": lambda found: [*found, {"box": [1, 1, 30, 30], "score": 0.99, "class_id": 0}],
    "classes counted from 1": lambda found: [dict(one, class_id=one["class_id"] + 1) for one in found],
    "lower scores": lambda found: [dict(one, score=0.85 * one["score"]) for one in found],
    "shifted": lambda found: [dict(one, box=[edge + 9 for edge in one["box"]]) for one in found],
}


@pytest.mark.parametrize("name", SPOILT)
@pytest.mark.slow(keep=1)
def test_detections_that_no_convention_gives_are_refused(convert, yolov5, tmp_path, name):
    export, model = yolov5
    status, message = convert(model, rewritten(framework.YOLOV5.record(export, tmp_path), SPOILT[name]))
    assert status == 1 and "No other usual" in message


@pytest.mark.parametrize("first_id", [0, 1])
def test_coco_results_find_their_pictures_by_number_or_name(convert, yolov5, tmp_path, first_id):
    export, model = yolov5
    pictures = dict(zip(["000000000042.png", "Street.png"], framework.PICTURES.values(), strict=True))
    given = framework.YOLOV5.record(export, tmp_path, pictures)
    results = [
        {
            "image_id": image,
            "category_id": one["class_id"] + first_id,
            "score": one["score"],
            "bbox": [x1, y1, x2 - x1, y2 - y1],
        }
        for image, picture in zip([42, "street"], pictures.values(), strict=True)
        for one in framework.YOLOV5.detect(export, picture)
        for x1, y1, x2, y2 in [one["box"]]
    ]
    given["expect"].write_text(json.dumps(results, indent=1), "utf-8-sig", newline="\r\n")
    status, claims = convert(model, given)
    assert status == 0 and "on 2 pictures" in claims


LINE = '{"image": "wide.png", "detections": [{"box": %s, "score": %s, "class_id": 0}]}'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "lists no picture"),
        ("wide.png 0 0.9", "line 1"),
        ('{"image": "wide.png"}', "lacks 'detections'"),
        ('{"image": "wide.png", "detections": []}', "can prove nothing"),
        ('{"image": "other.png", "detections": []}', "names none of the pictures"),
        (LINE % ([0.1, 0.1, 0.5, 0.5], 0.9), "are fractions"),
        (LINE % ([50, 50, 20, 20], 0.9), "not x1, y1, x2, y2"),
        (LINE % ([10, 10, 50, 50], 90), "scores go from 0 to 1"),
        ("[" * 100000, "cannot be read"),
    ],
    ids=lambda text: text[:30],
)
def test_a_file_that_cannot_serve_says_why(convert, yolov5, tmp_path, text, words):
    export, model = yolov5
    given = framework.YOLOV5.record(export, tmp_path)
    given["expect"].write_text(text)
    status, message = convert(model, given)
    assert status == 2 and words in message


def test_it_needs_the_pictures_and_a_detector(convert, yolov5, tmp_path):
    export, model = yolov5
    given = framework.YOLOV5.record(export, tmp_path)
    with pytest.raises(trtfit.BadInput, match="--images"):
        trtfit.convert(model, tmp_path / "out", target="trt-8.5", expect=given["expect"])
    assert "needs a detector" in convert(model, given, "--head", "none")[1]


def test_what_run_prints_is_what_expect_takes(convert, tmp_path, capsys):
    bundle = trtfit.convert(sample.MODEL, tmp_path / "first", target="trt-8.5")
    assert main(["run", str(bundle), str(sample.PICTURE), "--json", "--backend", "onnxruntime"]) == 0
    (tmp_path / "run.jsonl").write_text(capsys.readouterr().out)
    assert (
        "[proved] the 4 detections"
        in convert(sample.MODEL, {"images": sample.FOLDER, "expect": tmp_path / "run.jsonl"})[1]
    )


def test_yolov5ns_own_detections_tell_rgb_from_bgr(convert, shared, tmp_path):
    folder = shared / "models/onnx_yolov5n"
    found = json.loads((folder / "reference.json").read_text())["images"]["probe.png"]
    (tmp_path / "expected.jsonl").write_text(json.dumps({"image": "probe.png", "detections": found}))
    given = {"images": folder, "expect": tmp_path / "expected.jsonl"}
    status, message = convert(folder / "yolov5n.onnx", given, "--channels", "bgr")
    assert status == 1 and advice(message)[0] == "--channels rgb" and "bgr" not in advice(message)[1]
    assert "[proved] the network takes RGB, as pixel / 255" in convert(folder / "yolov5n.onnx", given)[1]


def test_coco_results_that_went_through_numpy_keep_their_image_ids(tmp_path):
    (tmp_path / "a.json").write_text('[{"image_id": 139.0, "category_id": 18.0, "bbox": [1, 2, 3, 4], "score": 0.5}]')
    assert list(read_recording(tmp_path / "a.json").by_picture) == ["139"]
