"""Follows each guide's commands on a real model of its kind, as far as they go without a GPU."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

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


def blocks(text, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)


def can_run(command):
    if " build" in command:  # TensorRT-RTX builds without a GPU; it has no plugins, so `build` has to fall back
        return importlib.util.find_spec("tensorrt_rtx") is not None
    return command.startswith(("trtfit ", "python3 "))


@pytest.mark.parametrize("guide", sorted(path.stem for path in (ROOT / "docs" / "guides").glob("*.md")))
def test_guide(guide, shared, tmp_path):
    text = (ROOT / "docs" / "guides" / f"{guide}.md").read_text("utf-8")
    ultralytics = os.environ.get("TRTFIT_TEST_ULTRALYTICS", "")
    if "best.pt" in FILES[guide] and not ultralytics:
        pytest.skip("needs Ultralytics, in the Python that $TRTFIT_TEST_ULTRALYTICS names")
    if not all(name.endswith((".onnx", ".names", ".pt")) for name in FILES[guide]) and not importlib.util.find_spec(
        "tf2onnx"
    ):
        pytest.skip("needs the tensorflow extra")
    for name, source in FILES[guide].items():
        (tmp_path / name).symlink_to(shared / "models" / source)
    (tmp_path / "pictures").mkdir()
    for copy in ("street.jpg", "pictures/street.jpg"):
        shutil.copy(shared / "photos" / "dog.jpg", tmp_path / copy)
    (tmp_path / "label_map.pbtxt").write_text("".join(f"item {{ id: {n} name: 'thing {n}' }}\n" for n in range(1, 5)))

    lines = "".join(blocks(text, "sh")).replace("\\\n", "").splitlines()
    # TensorRT-RTX has no FP16 flag, which these bundles count on.
    commands = [["sh", "-c", line.replace(" build", " build --precision fp32")] for line in lines if can_run(line)]
    commands += [[sys.executable, "-c", code] for code in blocks(text, "python")]
    environment = dict(os.environ, PATH=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    environment["TRTFIT_ULTRALYTICS_PYTHON"] = ultralytics
    for command in commands:
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert result.returncode == 0 and "Traceback" not in result.stderr, (command, result.stderr)
    assert (tmp_path / "bundle" / "manifest.json").is_file()


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8").lower())
                assert anchor in {re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings}, (page, anchor)
