"""Files that are damaged, or made to do harm, get one message and cost little; odd pictures read as they look."""

import re

import numpy as np
import onnx
import pytest
from PIL import Image, ImageOps

from trtfit import BadInput, convert
from trtfit.cli import main
from trtfit.core.pictures import read_picture


def parsed(text):
    return onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 13]>' + text)


def with_weight(**fields):
    model = parsed("g (float[2] x) => (float[2] y) { y = Add(x, w) }")
    model.graph.initializer.append(onnx.TensorProto(name="w", data_type=onnx.TensorProto.FLOAT, **fields))
    return model


def external(location):
    entry = onnx.StringStringEntryProto(key="location", value=location)
    return with_weight(dims=[2], data_location=onnx.TensorProto.EXTERNAL, external_data=[entry])


def nested(depth):
    model = parsed("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    graph = model.graph
    for _ in range(depth):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
    return model


MODELS = {
    "missing weights": (lambda: external("weights.bin"), "own folder"),
    "weights outside the folder": (lambda: external("../secret"), "own folder"),
    "weights at an absolute path": (lambda: external("/secret"), "own folder"),
    "a weight shorter than it says": (lambda: with_weight(dims=[2**40], raw_data=bytes(8)), "'w'"),
    "a cycle": (lambda: parsed("g (float[2] x) => (float[2] y) { a = Neg(y)\n y = Add(a, x) }"), "cycle"),
    "an output that nothing makes": (lambda: parsed("g (float[2] x) => (float[2] y) { a = Neg(x) }"), "'y'"),
    "a branch's output that nothing makes": (
        lambda: parsed("""g (float[2] x, bool c) => (float[2] y) { y = If(c) <
            then_branch = t () => (float[2] a) { a = Neg(x) }, else_branch = e () => (float[2] b) { z = Abs(x) }>
        }"""),
        "Loop or If makes its output 'b'",
    ),
    "an empty input": (lambda: parsed('g (float[2] x) => (float[2] y) { y = Min(x, "") }'), "lacks an input"),
    "a huge input": (
        lambda: parsed("g (float[1, 3, 900000, 900000] x) => (float[1, 3, H, W] y) { y = Neg(x) }"),
        "larg",
    ),
    "a huge inner tensor": (
        lambda: parsed(
            "g (float[1] x) => (float y) <int64[2] n = {100000, 100000}>"
            "{ a = Expand(x, n)\n y = ReduceSum<keepdims = 0>(a) }"
        ),
        "larg",
    ),
    "an endless loop": (
        lambda: parsed("""g (float[2] x) => (float[2] y) <int64 n = {1000000000000}, bool yes = {1}> {
            y = Loop(n, yes, x) <body = b (int64 i, bool c, float[2] a) => (bool d, float[2] z)
                { d = Identity(c)\n z = Neg(a) }>
        }"""),
        "Loop 'y' runs more than",
    ),
    "a loop that counts to a billion": (
        lambda: parsed("""g (float[2] x) => (float[2] y) <int64 n = {0}, int64 end = {1000000000}, bool yes = {1}> {
            m, y = Loop("", yes, n, x) <body = b (int64 i, bool c, int64 k, float[2] a) => (bool d, int64 l, float[2] z)
                <int64 one = {1}> { l = Add(k, one)\n d = Less(l, end)\n z = Neg(a) }>
        }"""),
        "Loop 'm' runs more than",
    ),
    "deep nesting": (lambda: nested(50), "ONNX"),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_bad_model_gets_one_message(name, tmp_path, capsys):
    make, words = MODELS[name]
    (tmp_path / "secret").write_bytes(bytes(8))
    model = tmp_path / "models" / "model.onnx"
    model.parent.mkdir()
    model.write_bytes(make().SerializeToString())
    assert main(["convert", str(model), "-o", str(tmp_path / "bundle"), "--target", "trt-8.5"]) in (1, 2)
    (message,) = capsys.readouterr().err.split("error: ")[1:2]
    assert re.search(words, message), message
    assert {path.name for path in tmp_path.iterdir()} == {"models", "secret"}


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("std", (255, 0, 255)),
        ("std", 255),
        ("mean", (float("nan"),) * 3),
        ("fill", 300),
        ("fit", "crop"),
        ("channels", "grey"),
        ("size", (0, 640)),
        ("size", 640),
        ("size", "640x640"),
        ("size", [640.5, 640]),
        ("mean", "0,0,0"),
        ("antialias", "no"),
        ("score_threshold", "0.5"),
        ("target", 8.5),
        ("labels", ["cat", "dog"]),
        ("batch", 2.5),
        ("batch", (1, 8)),
        ("batch", (4, 2, 8)),
        ("max_loss", float("nan")),
    ],
)
def test_a_senseless_option_is_refused_by_its_flag(option, value, tmp_path):
    (tmp_path / "model.onnx").write_bytes(parsed("g (float[2] x) => (float[2] y) { y = Neg(x) }").SerializeToString())
    with pytest.raises(BadInput, match="--" + option.replace("_", "-")):
        convert(tmp_path / "model.onnx", tmp_path / "bundle", **{"target": "trt-8.5", option: value})


COLOUR = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
GREY = np.repeat(COLOUR[..., :1], 3, axis=2)


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        ("grey.png", Image.fromarray(GREY[..., 0]), GREY),
        ("16 bits.png", Image.fromarray(GREY[..., 0].astype(np.uint16) * 257), GREY),
        ("alpha.PNG", Image.fromarray(COLOUR).convert("RGBA"), COLOUR),
        ("cmyk.tif", Image.fromarray(COLOUR).convert("CMYK"), COLOUR),
        ("one pixel.bmp", Image.fromarray(COLOUR[:1, :1]), COLOUR[:1, :1]),
    ],
)
def test_every_kind_of_picture_reads_as_rgb(name, image, expected, tmp_path):
    image.save(tmp_path / name)
    np.testing.assert_array_equal(read_picture(tmp_path / name), expected)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_a_picture_upright(orientation, suffix, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(COLOUR).save(tmp_path / f"turned.{suffix}", exif=exif)
    with Image.open(tmp_path / f"turned.{suffix}") as file:
        np.testing.assert_array_equal(read_picture(tmp_path / f"turned.{suffix}"), ImageOps.exif_transpose(file))


def test_a_huge_or_cut_off_picture_is_refused(tmp_path):
    Image.new("1", (10_000, 10_000)).save(tmp_path / "huge.png")
    with pytest.raises(BadInput, match="80 million pixels"):
        read_picture(tmp_path / "huge.png")
    Image.fromarray(COLOUR).save(tmp_path / "whole.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "whole.png").read_bytes()[:90])
    with pytest.raises(BadInput, match="cannot be read as a picture"):
        read_picture(tmp_path / "cut.png")
