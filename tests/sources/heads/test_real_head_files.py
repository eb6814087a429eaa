"""Real models whose decoding is not in their file, through the head files that `trtfit heads` prints."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image
from support.answers import assert_same
from support.rtx import build_with_rtx

import trtfit
from trtfit.cli import main

FOLDERS = {
    "ultraface": "onnx_ultraface_slim_raw",
    "yunet": "onnx_yunet",
    "scrfd": "onnx_scrfd_500m",
    "nanodet": "onnx_nanodet_m",
}


@pytest.fixture
def convert(tmp_path, capsys):
    def through_a_file(name, model, target):
        capsys.readouterr()
        main(["heads", name])
        (tmp_path / "head.json").write_text(capsys.readouterr().out)
        return trtfit.convert(model, tmp_path / target, target=target, head=tmp_path / "head.json")

    return through_a_file


def assert_matches_reference(bundle, folder):
    expected, picture = json.loads((folder / "reference.json").read_text())["images"]["probe.png"], folder / "probe.png"
    found = trtfit.load(bundle, backend="onnxruntime", threshold=0.3)(picture)
    assert expected
    assert_same(found, [dict(one, box=np.clip(one["box"], 0, Image.open(picture).size * 2)) for one in expected])


@pytest.mark.parametrize("name", FOLDERS)
def test_it_gives_its_authors_detections(shared, convert, name):
    folder = shared / "models" / FOLDERS[name]
    for target in ("jetpack-4.4", "rtx"):
        assert_matches_reference(bundle := convert(name, next(folder.glob("*.onnx")), target), folder)
    assert build_with_rtx(bundle / "model.onnx")


def test_the_manuals_example(shared, tmp_path):
    folder, page = shared / "models" / FOLDERS["ultraface"], Path(__file__).parents[3] / "docs/heads.md"
    (tmp_path / "head.json").write_text(page.read_text("utf-8").split("```json\n")[1].partition("```")[0])
    model, head = next(folder.glob("*.onnx")), tmp_path / "head.json"
    assert_matches_reference(trtfit.convert(model, tmp_path / "out", target="jetpack-4.6", head=head), folder)


def test_a_yolov5_that_stops_before_its_decoding(shared, convert, tmp_path):
    folder = shared / "models/onnx_yolov5n"
    graph = onnx.load(folder / "yolov5n.onnx").graph
    maps = [node.output[0] for node in graph.node if node.op_type == "Transpose" and len(node.attribute[0].ints) == 5]
    onnx.utils.extract_model(folder / "yolov5n.onnx", tmp_path / "raw.onnx", [graph.input[0].name], maps)
    assert_matches_reference(convert("yolov5-raw", tmp_path / "raw.onnx", "jetpack-4.4"), folder)


def test_the_ultraface_that_decodes_for_itself_is_not_decoded_twice(shared, convert):
    with pytest.raises(trtfit.BadInput, match="decodes its boxes itself"):
        convert("ultraface", shared / "models/onnx_ultraface/version-RFB-320.onnx", "jetpack-4.4")


def test_fastestdet_finds_the_dog_the_bicycle_and_the_car_where_its_formula_puts_them(shared, convert):
    model = shared / "models/onnx_fastestdet/FastestDet.onnx"
    picture = np.asarray(Image.open(shared / "photos/dog.jpg").resize((352, 352)))
    found = trtfit.load(convert("fastestdet", model, "jetpack-4.4"), backend="onnxruntime")(picture)
    assert {each.label for each in found} == {"dog", "bicycle", "car"}
    planes = picture[None, ..., ::-1].transpose(0, 3, 1, 2).astype(np.float32) / 255
    (cells,) = onnxruntime.InferenceSession(model).run(None, {"input.1": planes})[0]
    scores = cells[0] ** 0.6 * cells[5:] ** 0.4
    for each in found:
        row, column = np.unravel_index(scores[each.class_id].argmax(), scores.shape[1:])
        centre = (np.tanh(cells[1:3, row, column]) + [column, row]) * 16
        half = 176 / (1 + np.exp(-cells[3:5, row, column]))
        assert np.allclose(
            [*each.box, each.score], [*centre - half, *centre + half, scores[each.class_id].max()], atol=1e-3
        )
