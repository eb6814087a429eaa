"""The launch files, in real launchers. See `support/ros.py` for how to name those."""

import re
import shlex
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest
from support import sample
from support.ros import launch, launchers

import trtfit
from trtfit.core.bundle import open_bundle

GUIDE = Path(__file__).parents[2] / "docs/guides/ssd-ros-xavier-nx.md"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """Moved after its conversion, as to a board."""
    options = {"target": "jetpack-4.4", "consumer": "jetson-inference", "score_threshold": 0.3}
    converted = trtfit.convert(sample.MODEL, tmp_path_factory.mktemp("pc") / "bundle", **options)
    return converted.rename(tmp_path_factory.mktemp("board") / "bundle")


@pytest.fixture(params=launchers(), ids=lambda pair: f"ros{pair[0]}")
def launcher(request):
    ros, program = request.param
    if program is None:
        pytest.skip(f"needs ROS {ros}'s launcher in $TRTFIT_TEST_{'ROSLAUNCH' if ros == 1 else 'ROS2'}")
    return ros, program


def assert_runs_the_bundle(started, bundle, threshold):
    """The node gets what the printed `detectnet` command gives."""
    (command,) = (line for line in open_bundle(bundle).manifest.commands if line.startswith("detectnet "))
    flags = dict(re.findall(r"--([\w-]+)=(\S+)", command))
    given = started.parameters["detectnet"]
    assert Path(given["model_path"]) == bundle / flags["model"]
    assert Path(given["class_labels_path"]) == bundle / flags["labels"]
    assert all(given[name] == flags[name.replace("_", "-")] for name in ("input_blob", "output_cvg", "output_bbox"))
    assert given["threshold"] == threshold


def test_the_guides_commands(launcher, bundle):
    ros, program = launcher
    commands = re.findall(rf"(?m)^{'roslaunch' if ros == 1 else 'ros2 launch'} (.*)", GUIDE.read_text("utf-8"))
    camera, topic = (launch(ros, program, bundle.parent, *shlex.split(command)) for command in commands)
    for started in (camera, topic):
        assert_runs_the_bundle(started, bundle, 0.3)
    assert camera.parameters["video_source"]["resource"] == "csi://0"
    assert camera.parameters["video_output"]["resource"] == "display://0"
    assert list(topic.parameters) == ["detectnet"]
    assert topic.remappings == {"~image_in" if ros == 1 else "image_in": "/camera/image_raw"}


def test_the_users_arguments_reach_the_nodes(launcher, bundle):
    ros, program = launcher
    arguments = ("input:=/dev/video1", "input_width:=640", "output:=seen.mp4", "threshold:=0.6")
    started = launch(ros, program, bundle.parent, f"bundle/detectnet.ros{ros}.launch", *arguments)
    assert_runs_the_bundle(started, bundle, 0.6)
    source, output = started.parameters["video_source"], started.parameters["video_output"]
    assert (source["resource"], source["width"], output["resource"]) == ("/dev/video1", 640, "seen.mp4")


@pytest.mark.parametrize(("name", "source"), [("detectnet", "input"), ("detectnet-topic", "image_topic")])
def test_a_robots_own_launch_file_can_include_it(launcher, name, source, bundle, tmp_path):
    ros, program = launcher
    arguments = f'<arg name="{source}" value="/front"/><arg name="threshold" value="0.6"/>'
    text = f'<launch><include file="{bundle}/{name}.ros{ros}.launch">{arguments}</include></launch>'
    (tmp_path / "robot.launch").write_text(text)
    assert_runs_the_bundle(launch(ros, program, tmp_path, "./robot.launch"), bundle, 0.6)


@pytest.mark.parametrize(("ros", "definition", "use"), [(1, "arg", "arg"), (2, "let", "var")])
def test_the_bundles_folder_is_taken_before_the_include(ros, definition, use, bundle):
    """Without a launcher too. Inside an include, most of them take `$(dirname)` for the included file's folder."""
    *before, include = ElementTree.parse(bundle / f"detectnet.ros{ros}.launch").getroot()
    (folder,) = (tag.get("name") for tag in before if (tag.tag, tag.get("value")) == (definition, "$(dirname)"))
    given = {tag.get("name"): tag.get("value").replace(f"$({use} {folder})", str(bundle)) for tag in include}
    assert include.tag == "include"
    assert Path(given["model_path"]).is_file() and Path(given["class_labels_path"]).is_file()
