"""Advice repeats the user's own `convert` command, changing only what it must."""

import shlex

from trtfit.core.bundle.convert_command import convert_command
from trtfit.core.bundle.manifest import Batch, Manifest, Variant

OLD = Manifest("jetpack-4.6", "8.2", "net.onnx", "yolox", (Variant("model.onnx", "none", (), (), Batch(1, 4, 8)),))


def words(manifest, *flags, **keywords):
    return shlex.split(convert_command(manifest, "my bundle", *flags, **keywords))[2:]


def test_flags_are_replaced_added_and_removed_and_the_rest_stay():
    given = ("--board", "nano", "--labels", "it's $HOME.txt", "--mean=-1", "--antialias", "--best-class", "--nms", "x")
    manifest = OLD._replace(source_path="-a b/net.onnx", arguments=given)
    assert words(manifest) == ["./-a b/net.onnx", "-o", "my bundle", *given]
    changes = ("--mean", "2", "--no-antialias", "--every-class", "--batch", "2")
    assert words(manifest, *changes, without=["--board", "--nms"])[3:] == ["--labels", "it's $HOME.txt", *changes]


def test_no_flags_is_not_the_same_as_none_recorded():
    assert words(OLD._replace(arguments=())) == ["net.onnx", "-o", "my bundle"]
    older = OLD._replace(precision="fp16", hints={"size": [64, 64], "std": [1.0, 1.0, 1.0], "antialias": False})
    assert " ".join(words(older, "--target", "rtx")[3:]) == (
        "--target rtx --batch 1:4:8 --precision fp16 --size 64x64 --std 1 --no-antialias"
    )
