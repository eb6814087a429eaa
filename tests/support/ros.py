"""Runs real ROS launchers on a ros_deep_learning package whose nodes only record what they are given.

$TRTFIT_TEST_ROSLAUNCH and $TRTFIT_TEST_ROS2 list the paths of `roslaunch` and `ros2` programs, separated by colons. The
package's launch files are those of the checkout in $TRTFIT_TEST_ROS_DEEP_LEARNING, or else short ones that take the
same arguments.
"""

import os
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import yaml

_ARGUMENTS = {
    "video_source": {"resource": "input", **{name: f"input_{name}" for name in ("width", "height", "codec", "loop")}},
    "video_output": {"resource": "output", "codec": "output_codec", "bitrate": "output_bitrate"},
    "detectnet": {
        name: name
        for name in ("model_path", "class_labels_path", "input_blob", "output_cvg", "output_bbox", "threshold")
    },
}
_RECORDER = """#!/bin/sh
record="$ROS_HOME/$(basename "$0")"
printf '%s\\n' "$@" >"$record.args"
while [ $# -gt 0 ]; do
  if [ "$1" = --params-file ]; then echo --- && cat "$2"; fi
  shift
done >"$record.yaml"
"""


class Started(NamedTuple):
    parameters: dict  # by node, then by name
    remappings: dict  # of the detectnet node


def launchers():
    """Pairs of the ROS version and a program, which is None if that version has none."""
    listed = {1: os.environ.get("TRTFIT_TEST_ROSLAUNCH"), 2: os.environ.get("TRTFIT_TEST_ROS2")}
    return [(ros, program) for ros, text in listed.items() for program in (text.split(":") if text else [None])]


def launch(ros, program, folder, file, *arguments):
    """Launches `file` from `folder`. ROS 1 only resolves it, which needs no master."""
    home = folder / "ros"
    shutil.rmtree(home, ignore_errors=True)
    _install_package(home, ros)
    environment = dict(os.environ, ROS_HOME=str(home), ROS_LOCALHOST_ONLY="1", ROS_HOSTNAME="127.0.0.1")
    own = Path(program).parents[1]  # as if its setup.sh had been sourced
    paths = {"PATH": [own / "bin"], "ROS_PACKAGE_PATH": [home / "share", own / "share"], "AMENT_PREFIX_PATH": [home]}
    for name, folders in paths.items():
        environment[name] = ":".join(map(str, filter(None, [*folders, environment.get(name)])))

    def run(*words):
        command = [program, *words, file, *arguments]
        result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=60)
        assert result.returncode == 0 and result.stdout.strip(), result.stdout + result.stderr
        return result.stdout

    parameters = {}
    if ros == 1:
        for name, value in yaml.safe_load(run("--dump-params")).items():
            node, key = name.split("/")[-2:]
            parameters.setdefault(node, {})[key] = value
        words = shlex.split(run("--args", "/detectnet"))
    else:
        printed = run("launch")
        assert (home / "detectnet.args").exists(), printed
        for record in home.glob("*.yaml"):
            for document in yaml.safe_load_all(record.read_text("utf-8")):
                parameters.setdefault(record.stem, {}).update(document["/**"]["ros__parameters"])
        words = (home / "detectnet.args").read_text("utf-8").splitlines()
    return Started(parameters, dict(word.split(":=") for word in words if ":=" in word and word[0] != "_"))


def _install_package(prefix, ros):
    share, programs = prefix / "share/ros_deep_learning", prefix / "lib/ros_deep_learning"
    index = prefix / "share/ament_index/resource_index/packages"
    for folder in (share / "launch", programs, index):
        folder.mkdir(parents=True)
    (index / "ros_deep_learning").touch()
    (share / "package.xml").write_text("<package><name>ros_deep_learning</name></package>")
    for node in _ARGUMENTS:
        program = (share if ros == 1 else programs) / node
        program.write_text(_RECORDER)
        program.chmod(0o755)
    checkout = os.environ.get("TRTFIT_TEST_ROS_DEEP_LEARNING")
    if checkout:
        shutil.copytree(Path(checkout, "launch"), share / "launch", dirs_exist_ok=True)
    else:
        (share / f"launch/detectnet.ros{ros}.launch").write_text(_short_launch_file(ros))


def _short_launch_file(ros):
    use, lines = "arg" if ros == 1 else "var", []
    for node, arguments in _ARGUMENTS.items():
        lines += [f'<arg name="{argument}" default="unset"/>' for argument in arguments.values()]
        kind = f'type="{node}" name="{node}"' if ros == 1 else f'exec="{node}"'
        lines.append(f'<node pkg="ros_deep_learning" {kind}>')
        lines += [f'<param name="{name}" value="$({use} {argument})"/>' for name, argument in arguments.items()]
        lines.append("</node>")
    return "\n".join(["<launch>", *lines, "</launch>"])
