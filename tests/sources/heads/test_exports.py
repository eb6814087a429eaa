"""The real DETR from huggingface.co. It downloads 170 MB and takes minutes, so it runs only on request:

TRTFIT_TORCH_PYTHON=/path/to/python pytest tests/sources/heads/test_exports.py
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.rtx import build_with_rtx

import trtfit

PYTHON = os.environ.get("TRTFIT_TORCH_PYTHON")
SIZE = (416, 320)
pytestmark = pytest.mark.skipif(not PYTHON, reason="TRTFIT_TORCH_PYTHON names no interpreter with Transformers")


@pytest.fixture(scope="module")
def detr(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("detr")
    Image.open(shared / "photos" / "dog.jpg").resize(SIZE).save(folder / "dog.png")
    script = Path(__file__).parents[2] / "support" / "export_detr.py"
    subprocess.run([PYTHON, script, folder / "dog.png", folder], check=True)
    return folder


@pytest.mark.parametrize(
    ("export", "options"),
    [
        ("static", {"target": "jetpack-4.4"}),
        ("dynamo", {"target": "jetpack-6.2"}),
        ("dynamic", {"target": "rtx", "size": SIZE, "batch": (1, 2, 2)}),
    ],
)
def test_detr_finds_what_transformers_finds(detr, tmp_path, export, options):
    bundle = trtfit.convert(detr / f"{export}.onnx", tmp_path / "out", **options)
    expected = json.loads((detr / "found.json").read_text("utf-8"))
    found = trtfit.load(bundle, backend="onnxruntime")(detr / "dog.png")
    assert [each.label for each in found] == [each["label"] for each in expected]
    assert {"dog", "bicycle"} <= {each.label for each in found}
    np.testing.assert_allclose([each.score for each in found], [each["score"] for each in expected], atol=1e-3)
    boxes = np.clip([each["box"] for each in expected], 0, SIZE * 2)
    np.testing.assert_allclose([each.box for each in found], boxes, atol=0.1)
    if options["target"] == "rtx":
        assert build_with_rtx(bundle / "model.onnx")
