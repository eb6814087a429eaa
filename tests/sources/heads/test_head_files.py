"""`--head FILE` and `trtfit heads`: a model detects through a description, and a wrong one names its field."""

import copy
import functools
import json

import pytest
from PIL import Image
from support import heads, tasks
from support.answers import assert_same
from support.lifting import PICTURE, assert_read_as_meant, lift

import trtfit
from trtfit.cli import main
from trtfit.core.bundle import open_bundle
from trtfit.evaluation import contestants
from trtfit.sources.head_file import MAX_MEGABYTES, read_head_file
from trtfit.sources.heads.families import FAMILIES, as_files

SSD = {
    "boxes": {"outputs": [1], "coding": "offsets", "variances": [0.1, 0.1, 0.2, 0.2]},
    "scores": {"outputs": [0], "background": "first"},
    "priors": {
        "levels": [{"stride": each, "anchors": [[each, 3 * each], [2 * each, 2 * each]]} for each in heads.STRIDES],
        "offset": 0.5,
    },
    "conventions": {"mean": [127, 127, 127], "std": [128, 128, 128], "score_threshold": 0.125},
}


@pytest.fixture(scope="module")
def raw_ssd():
    return heads.ssd(decoded=False)


@pytest.fixture
def file(tmp_path):
    def write(document=SSD, changes=()):
        """Each change is a dotted field and its value; None deletes it."""
        document = copy.deepcopy(document)
        for field, value in dict(changes).items():
            *path, last = [int(key) if key.isdigit() else key for key in field.split(".")]
            part = document
            for key in path:
                part = part[key]
            part.pop(last) if value is None else part.__setitem__(last, value)
        (tmp_path / "my head.json").write_text(json.dumps(document, indent=1))
        return str(tmp_path / "my head.json")

    return write


def printed(capsys, *words):
    capsys.readouterr()
    assert main(["heads", *words]) == 0
    return capsys.readouterr().out


def test_a_model_whose_anchors_are_not_in_its_file_detects(raw_ssd, file, tmp_path):
    assert_read_as_meant(lift(raw_ssd, head=file()), raw_ssd)
    model = raw_ssd.save(tmp_path / "m.onnx")
    bundle = trtfit.convert(model, tmp_path / "out", target="trt-7.1", head=tmp_path / "my head.json", batch=2)
    decoded = heads.ssd().save(tmp_path / "decoded.onnx")
    known = trtfit.convert(decoded, tmp_path / "known", target="trt-7.1", score_threshold=0.125)
    found, expected = (trtfit.load(each, backend="onnxruntime")(PICTURE) for each in (bundle, known))
    assert len(expected) > 5
    assert_same(found, expected)
    manifest = open_bundle(bundle).manifest
    assert manifest.head == {name: SSD[name] for name in ("boxes", "scores", "priors")}
    assert [claim.status for claim in manifest.claims if "my head.json" in claim.text] == ["assumed"]


def test_eval_reads_the_original_by_the_bundles_own_copy(raw_ssd, file, tmp_path):
    model = raw_ssd.save(tmp_path / "m.onnx")
    bundle = trtfit.convert(model, tmp_path / "out", target="trt-8.5", nms="none", head=file())
    file(changes={"priors.offset": 0})
    Image.fromarray(PICTURE).save(tmp_path / "a.png")
    (found,) = contestants.of_original(model, open_bundle(bundle), [tmp_path / "a.png"], 0.125)
    assert found
    assert_same(found, trtfit.load(bundle, backend="onnxruntime")(PICTURE))
    with pytest.raises(trtfit.BadInput, match="lies inside the bundle"):
        trtfit.convert(model, bundle, target="trt-8.5", head=bundle / "head.json")


@pytest.mark.parametrize(("anchor", "status"), [([64, 64], "proved"), ([640, 64], "assumed")])
def test_expected_detections_prove_a_file_only_if_they_come_from_every_anchor(raw_ssd, file, tmp_path, anchor, status):
    model, head = raw_ssd.save(tmp_path / "m.onnx"), file(changes={"conventions.iou_threshold": 0.9})
    (tmp_path / "images").mkdir()
    Image.fromarray(PICTURE).save(tmp_path / "images/a.png")
    options = {"target": "trt-8.5", "nms": "none", "images": tmp_path / "images"}
    found = trtfit.load(trtfit.convert(model, tmp_path / "out", head=head, **options), backend="onnxruntime")(PICTURE)
    listed = found if status == "proved" else found[:1]
    (tmp_path / "found.json").write_text(
        json.dumps({"image": "a.png", "detections": [each._asdict() for each in listed]})
    )
    head = file(changes={"conventions.iou_threshold": 0.9, "priors.levels.2.anchors.1": anchor})
    bundle = trtfit.convert(model, tmp_path / "out", head=head, expect=tmp_path / "found.json", **options)
    assert [claim.status for claim in open_bundle(bundle).manifest.claims if "my head.json" in claim.text] == [status]


def test_flags_overrule_the_file(raw_ssd, file):
    spec = lift(raw_ssd, head=file(), channels="bgr").detector.input
    assert (spec.channels, spec.scale[0]) == ("bgr", 1 / 128)


def test_check_takes_it_too(raw_ssd, file, tmp_path, capsys):
    main(["check", str(raw_ssd.save(tmp_path / "m.onnx")), "--target", "trt-7.1", "--head", file()])
    assert "my head.json'" in capsys.readouterr().out.splitlines()[-1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"boxes": None}, "boxes: it is missing"),
        ({"boxes.codign": "cells"}, "boxes.codign: there is no such field"),
        ({"boxes.coding": "Offsets"}, "boxes.coding: it should be 'corners', "),
        ({"boxes.outputs": "boxes"}, "boxes.outputs: it should be a valid array"),
        ({"boxes.outputs": [1.5]}, r"boxes.outputs\[0\]: it should be"),
        ({"boxes.outputs": ["loc"]}, r"boxes.outputs: the model has no output 'loc'.* \[1, 252, 4\]"),
        ({"boxes.outputs": [1, 1, 1]}, "boxes.outputs: it lists an output twice"),
        ({"boxes.outputs": [0, 1]}, "boxes.outputs: give one output, or one for each of the 3 levels"),
        ({"boxes.variances": [0.1, 0.2]}, r"boxes.variances\[2\]: it is missing"),
        ({"boxes.variances": None}, 'boxes.variances: the coding "offsets" needs it'),
        ({"boxes.bins": 8}, "boxes.bins: .* no use for it"),
        ({"boxes.column": 1}, "boxes.column: it reads columns 1 to 4, and .* has 4"),
        ({"boxes.layout": "columns"}, 'boxes.layout: .* Use "rows"'),
        ({"boxes.layout": "maps"}, "boxes.layout: .* an output for each level"),
        ({"scores.outputs": [1]}, "scores.column: boxes reads column 0 too"),
        ({"scores.column": 3}, "scores.background: the scores have one column"),
        ({"scores.column": True}, "scores.column: it should be a valid integer"),
        ({"scores.power": float("nan")}, "scores.power: it should be"),
        ({"priors": None}, "priors: .* needs it"),
        ({"priors.levels.1.stride": 0}, r"priors.levels\[1\].stride: it should be greater"),
        ({"priors.levels.1.stride": None}, r"priors.levels\[1\]: give it a"),
        ({"priors.levels.0.stride": 1e-6}, "priors.levels: there should be 12288000000000060 boxes"),
        ({"priors.levels.2": None}, r"priors.levels: there should be 240 boxes \(12x8x2 \+ 6x4x2"),
        ({"priors": {"table": [[1, 1, 1, 1]]}}, "priors.table: it has 1 rows, and the model gives 252"),
        ({"conventions.fit": "pad"}, "conventions.fit: choose from stretch"),
        ({"conventions.std": [0.229, 0.224, 0.225]}, "conventions.std: it is for pixels from 0 to 255"),
        ({"title": "a\nb"}, "title: it must be one line"),
        # What only the graph shows
        ({"scores.activation": "softmax"}, "scores.activation: these numbers are from 0 to 1 already"),
        ({"scores.outputs": [1], "boxes.outputs": [0]}, "scores.activation: these numbers do not stay"),
        ({"priors.order": "anchors"}, r"priors.levels\[0\]: the model does not list its boxes in that order"),
        ({"priors.levels": SSD["priors"]["levels"][::-1]}, r"priors.levels\[.\]: the model does not list"),
        ({"priors.levels.0.cells": [8, 12]}, r"priors.levels\[0\]: it has 8x12 cells; the model's have 12x8"),
        (
            {"boxes": {"outputs": [1], "coding": "corners", "units": "pixels"}, "priors": None},
            "boxes.coding: .* need priors",
        ),
    ],
)
def test_a_mistake_names_its_field(raw_ssd, file, changes, message):
    with pytest.raises(trtfit.BadInput, match=r"my head\.json: " + message):
        lift(raw_ssd, head=file(changes=changes))


@pytest.mark.parametrize(
    ("make", "name", "changes", "message"),
    [
        (heads.yolov8, "yolov8", {"boxes.units": "fractions"}, "boxes.units: in fractions"),
        (heads.yolov4, "yolov4", {"boxes.units": "pixels"}, "boxes.units: in pixels"),
        (heads.yolov8, "yolov8", {"boxes.coding": "corners"}, "boxes.coding: .* end before they start"),
        (lambda: heads.yolov8(extra=2), "yolov8", {}, "scores.column: from column 7 on"),
        (lambda: heads.yolox(decoded=True), "yolox", {}, "boxes.coding: the model decodes its boxes itself"),
    ],
)
def test_a_file_against_the_graph_is_refused(file, capsys, make, name, changes, message):
    with pytest.raises(trtfit.BadInput, match=message):
        lift(make(), head=file(json.loads(printed(capsys, name)), changes))


def test_a_second_sigmoid_is_refused(file):
    net = heads.Export()
    table = net.op("Sigmoid", net.layer(5))
    document = {
        "boxes": {"outputs": [0], "coding": "cells", "centre": "sigmoid"},
        "scores": {"outputs": [0], "column": 4},
        "priors": {"levels": [{"stride": each} for each in heads.STRIDES]},
    }
    with pytest.raises(trtfit.BadInput, match="boxes.centre: these numbers have been through a sigmoid"):
        lift(net.finish([table], net.slice(table, 2, 0, 4), table), head=file(document))


def test_what_is_left_out_is_said(file, capsys):
    export = heads.yolov8(extra=2)
    lifted = lift(export, head=file(json.loads(printed(capsys, "yolov8")), {"scores.count": 3}))
    assert_read_as_meant(lifted, export)
    assert [claim.status for claim in lifted.claims if "2 more numbers for each box" in claim.text] == ["approximate"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_it_reads_as_windows_saves_it(file, tmp_path, encoding):
    path = tmp_path / "saved.JSON"
    path.write_text("\n" + json.dumps(SSD, indent=2) + "\n\n", encoding, newline="\r\n")
    file()
    assert read_head_file(path) == read_head_file(tmp_path / "my head.json")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is not JSON"),
        ('{\n"boxes": {},\n}', "it is not JSON: trailing comma at line 3"),
        ("[" * 100_000, "it is not JSON: recursion limit"),
        ("[1]", "the whole file: it should be an object"),
        (" " * (MAX_MEGABYTES << 20) + "{}", f"larger than {MAX_MEGABYTES} MB"),
        (None, "does not exist"),
    ],
    ids=lambda each: repr(each)[:20],
)
def test_a_file_that_is_no_description(raw_ssd, tmp_path, capsys, text, message):
    model, path = raw_ssd.save(tmp_path / "m.onnx"), tmp_path / "head.json"
    if text is not None:
        path.write_text(text)
    assert main(["convert", str(model), "-o", str(tmp_path / "out"), "--target", "trt-8.5", "--head", str(path)]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_every_built_in_head_is_listed_and_prints_as_a_file(tmp_path, capsys):
    listed = [line.split()[0] for line in printed(capsys).partition("\n\n")[0].splitlines()[1:]]
    assert listed == list(as_files()) and {"yolov8", "ultraface", "fastestdet"} <= set(listed)
    for name, built_in in as_files().items():
        (tmp_path / "head.json").write_text(printed(capsys, name.upper()))
        assert read_head_file(tmp_path / "head.json") == built_in
    assert main(["heads", "yolov99"]) == 2


def before_top_k():
    net = heads.Export()
    boxes, scores = net.corners(*heads.distances(net)), net.scores(3)
    return net.finish([net.concat([boxes, scores], 2)], boxes, scores)


USUAL = {
    "yolov10": before_top_k,
    "picodet": tasks.picodet,
    "rf-detr": tasks.rf_detr,
    "yolov5-face": tasks.yolov5_face,
    "yolov5-seg": lambda: tasks.yolov5_seg(80),
    **{
        f"{family}-{task.__name__}": functools.partial(task, end=end, **options)
        for family, end in (("yolov8", "columns"), ("yolov10", "rows"))
        for task, options in ((tasks.seg, {"classes": 80}), (tasks.pose, {"count": 17}), (tasks.obb, {"classes": 15}))
    },
    "rt-detr": lambda: heads.detr(reference_points=True),
    "deformable-detr": lambda: heads.detr(reference_points=True),
}


@pytest.mark.parametrize("name", [family.name for family in FAMILIES])
def test_a_familys_printed_file_reads_its_usual_export(file, capsys, name):
    export = USUAL.get(name, getattr(heads, name, None))()
    assert_read_as_meant(lift(export, head=file(json.loads(printed(capsys, name)))), export, target="jetpack-5.1")
