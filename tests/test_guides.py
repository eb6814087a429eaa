"""Follows each guide's commands on a real model of its kind, with a stand-in for the board's TensorRT and GPU."""

import contextlib
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.fleet import Fleet

ROOT = Path(__file__).parents[1]
# What each guide's reader has, by its name in the guide, under the real models' folder.
FILES = {
    "yolov3-tensorflow-xavier": {
        "frozen_darknet_yolov3_model.pb": "tf1_yolov3_frozen/frozen_darknet_yolov3_model_nchw.pb",
        "classes.names": "tf1_yolov3_frozen/classes.names",
    },
    "ssd-mobilenet-v3-xavier": {"model.onnx": "tf1_ssdlite_mobilenet_v3_small/model_opset13.onnx"},
    "ssd-ros-xavier-nx": {"exported": "tf2_ssd_mobilenet_v2_320"},
    "ssd-resnet50-desktop": {"exported": "tf2_ssd_resnet50_v1_fpn_640"},
    "best-pt-orin-nano": {"best.pt": "ultralytics_pt/best.pt"},
    "yolov4-nano": {
        "yolov4_-1_3_416_416_dynamic.onnx": "torch_yolov4_dynamic/yolov4_-1_3_416_416_dynamic.onnx",
        "classes.names": "torch_yolov4_dynamic/classes.names",
    },
}

TENSORRT = {
    "yolov3-tensorflow-xavier": "7.1.3",
    "ssd-mobilenet-v3-xavier": "8.0.1",
    "ssd-ros-xavier-nx": "7.1.3",
    "ssd-resnet50-desktop": "8.0.1",
    "best-pt-orin-nano": "10.3.0",
    "yolov4-nano": "8.2.1",
}


def blocks(text, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)


@pytest.fixture
def fleet(tmp_path):
    with contextlib.closing(Fleet(tmp_path)) as made:
        yield made


@pytest.mark.parametrize("guide", sorted(path.stem for path in (ROOT / "docs" / "guides").glob("*.md")))
def test_guide(guide, shared, fleet):
    text = (ROOT / "docs" / "guides" / f"{guide}.md").read_text("utf-8")
    ultralytics = os.environ.get("TRTFIT_TEST_ULTRALYTICS", "")
    if "best.pt" in FILES[guide] and not ultralytics:
        pytest.skip("needs Ultralytics, in the Python that $TRTFIT_TEST_ULTRALYTICS names")
    if not all(name.endswith((".onnx", ".names", ".pt")) for name in FILES[guide]) and not importlib.util.find_spec(
        "tf2onnx"
    ):
        pytest.skip("needs the tensorflow extra")
    name = re.search(r"trtfit deploy \S+ me@(\w+)", text)[1]
    board = fleet.board(name, computes=True, python=sys.executable, version=TENSORRT[guide], plugins=())
    for file, source in FILES[guide].items():
        (fleet.pc / file).symlink_to(shared / "models" / source)
    for folder in (fleet.pc, board.home):
        (folder / "pictures").mkdir()
        for copy in ("street.jpg", "pictures/street.jpg"):
            shutil.copy(shared / "photos" / "dog.jpg", folder / copy)
    (fleet.pc / "label_map.pbtxt").write_text("".join(f"item {{ id: {n} name: 'thing {n}' }}\n" for n in range(1, 5)))

    environment = dict(fleet.environment, TRTFIT_ULTRALYTICS_PYTHON=ultralytics)
    lines = "".join(blocks(text, "sh")).replace("\\\n", "").splitlines()
    for line in lines + [f"python3 -c {shlex.quote(code)}" for code in blocks(text, "python")]:
        if line.startswith("python3 "):
            fleet.ssh(name, line)
        elif line.startswith("trtfit "):
            result = subprocess.run(["sh", "-c", line], cwd=fleet.pc, env=environment, capture_output=True, text=True)
            assert result.returncode == 0 and "Traceback" not in result.stderr, (line, result.stderr)
    assert (board.home / "bundle" / "model.engine").is_file()


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8").lower())
                assert anchor in {re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings}, (page, anchor)
