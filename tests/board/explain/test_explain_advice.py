"""The commands that explain prints run as pasted, and ask for what the user asked for."""

import re
import shlex

import pytest

from trtfit.board.explain import diagnosis, explain_log

RUN = "&&&& RUNNING TensorRT.trtexec [TensorRT v8601] # trtexec --onnx='my birds.onnx' {}\n[E] {}\n"
RANGE = "--minShapes=in:1x3x64x96 --optShapes=in:2x3x64x96 --maxShapes=in:4x3x64x96"
RESHAPE = "reshape would change volume 8 to 4"


def commands(text):
    return [command for step in explain_log(text).as_json()["next"] for command in step["commands"]]


@pytest.mark.parametrize(
    "flags, error, options, build_options",
    [
        (RANGE + " --fp16", RESHAPE, " --batch 1:2:4 --size 96x64 --precision fp16", ""),
        ("--shapes=in:0:2x64x96x3 --useDLACore=1", RESHAPE, " --batch 2 --size 96x64", " --dla"),
        ("--shapes=in:999x3x64x96", RESHAPE, " --size 96x64", ""),
        (RANGE, "Error Code 2: OutOfMemory", " --batch 1 --size 96x64", ""),
        ("--shapes=in:2x3x32x32", "Static model does not take explicit shapes", " --batch 2", ""),
        (RANGE, "failed to find requested input layer", " --for jetson-inference --size 96x64", ""),
    ],
)
def test_the_command_keeps_the_users_wishes_and_runs(flags, error, options, build_options, tmp_path, monkeypatch):
    convert, build = commands(RUN.format(flags, error))
    assert convert == "trtfit convert 'my birds.onnx' -o BUNDLE --target trt-8.6" + options
    assert build == "trtfit build BUNDLE" + build_options

    pytest.importorskip("onnx")
    from support import heads

    from trtfit.cli import main

    monkeypatch.chdir(tmp_path)
    heads.yolov8().save(tmp_path / "my birds.onnx")
    assert main(shlex.split(convert)[1:]) == 0


@pytest.mark.parametrize("start", ["", "trtexec --onnx=a.onnx", "TensorRT v8601", "TensorRT v8601 --onnx=a.onnx"])
def test_no_convert_command_has_a_blank_to_fill(start):
    printed = [command for sign in diagnosis.SIGNS for command in commands(start + "\n" + sign.phrases[0])]
    converts = [command for command in printed if " convert " in command]
    assert bool(converts) == ("v8601" in start and "onnx" in start)
    for command in converts:
        assert re.fullmatch(r"trtfit convert a\.onnx -o BUNDLE --target trt-8\.6( --[a-z]+ [-a-z0-9]+)*", command)


def test_what_the_log_leaves_out_is_said_in_words():
    text = explain_log("TensorRT v8601\nCould not find output coverage layer").render()
    assert text.endswith("convert with the model's file and `-o BUNDLE --target trt-8.6 --for deepstream`.")


def test_the_command_is_for_the_run_that_failed():
    passed = (
        "&&&& RUNNING TensorRT.trtexec [TensorRT v8601] # trtexec --onnx=a.onnx --fp16\n&&&& PASSED TensorRT.trtexec\n"
    )
    assert commands(passed + RUN.format("", RESHAPE))[0] == "trtfit convert 'my birds.onnx' -o BUNDLE --target trt-8.6"


def test_a_models_name_is_not_taken_for_a_flag():
    assert commands("TensorRT v8601 --onnx=-a.onnx\n" + RESHAPE)[0].startswith("trtfit convert ./-a.onnx ")
