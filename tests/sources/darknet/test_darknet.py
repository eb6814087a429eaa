import sys

import numpy as np
import pytest
from support.darknet import LAST, NET, YOLO, conv, texture, write
from support.rtx import build_with_rtx

import trtfit
from trtfit import BadInput, Refused, sources
from trtfit.core.bundle.manifest import Batch
from trtfit.core.comparing import row_by_row
from trtfit.core.comparing.tolerances import SAME, Tolerance
from trtfit.core.steps.preprocess import prepare
from trtfit.graph.evaluate import Session
from trtfit.lower.network import lower_network
from trtfit.sources.darknet.activations import ACTIVATIONS
from trtfit.sources.hints import Hints
from trtfit.targets import find

READ_BY_OPENCV = {
    "grouped route": NET + "[route] layers=-1 groups=2 group_id=1 " + conv() + "[route] layers=-1,1 " + YOLO,
    "depthwise": NET + conv(more="groups=8") + conv(activation="relu", more="groups=2") + "[dropout] " + YOLO,
    "shortcut": NET + conv(activation="mish") + "[shortcut] from=-2 activation=swish " + YOLO,
    "uneven shortcuts": NET + conv(12) + "[shortcut] from=-2 " + conv(4) + "[shortcut] from=-2 " + YOLO,
    "spp": NET + "[maxpool] size=5 [route] layers=-2 [maxpool] size=2 stride=1 [route] layers=-1,-3,-4 " + YOLO,
    "odd pooling": NET + "[maxpool] size=3 stride=5 [maxpool] size=2 stride=2 " + YOLO,
    "two scales": NET + YOLO + "[route] layers=-3 [upsample] [route] layers=-1,0 " + YOLO + "scale_x_y=1.2",
    "new_coords": NET + YOLO.replace("linear", "logistic") + "new_coords=1 scale_x_y=2",
    "squeeze": NET + "[avgpool] " + conv(size=1, activation="logistic") + "[scale_channels] from=-3 " + YOLO,
    "sam": NET + conv(activation="logistic") + "[sam] from=-2 " + YOLO,
    "region": NET + "[reorg] stride=2 " + LAST + "[region] anchors=1,2,3.5,2 classes=2 num=2 softmax=1 coords=4",
    "grey": NET.replace("channels=3", "channels=1") + YOLO,
}
NOT_READ_BY_OPENCV = {
    "dilation=2": NET + conv(more="dilation=2") + YOLO,
    "stride_x=2": NET + conv(more="stride_x=2") + YOLO,
    "activation=relu6": NET + conv(activation="relu6") + YOLO,
    "from=-2,-3": NET + conv() + conv() + "[shortcut] from=-2,-3 " + YOLO,
    "scale=0.5": NET + "[upsample] scale=0.5 " + YOLO,
    "[reorg3d]": NET + "[reorg3d] stride=2 " + YOLO,
    "[local_avgpool]": NET + "[local_avgpool] size=3 stride=2 " + YOLO,
}
STOCK = """yolov2 yolov2-tiny yolov3 yolov3-spp yolov3-tiny yolov3-tiny_3l yolov4 yolov4-csp yolov4-csp-swish yolov4-p5
    yolov4-tiny yolov4-tiny-3l yolov4x-mish yolov7 yolov7-tiny"""


@pytest.fixture
def opencv():
    if not hasattr(pytest.importorskip("cv2").dnn, "readNetFromDarknet"):
        pytest.skip("needs OpenCV 4")


def answers(lifted):
    """The original's boxes and scores, and the emitted graph's."""
    spec = lifted.detector.input
    picture = texture(spec.width, spec.height)
    network, _ = lower_network(lifted.detector, find("jetpack-4.4"), Batch())
    boxes, scores = Session(network)({"picture": prepare(spec, picture)[None]})
    assert scores.max() > 0.2
    return lifted.original.answer([picture])[0][:2], (boxes[0], scores[0])


@pytest.mark.parametrize("text", READ_BY_OPENCV.values(), ids=READ_BY_OPENCV)
def test_layers_agree_with_opencv(tmp_path, opencv, text):
    lifted = sources.read(write(tmp_path, text)[0], Hints())
    assert "OpenCV" in lifted.original.runtime
    assert row_by_row.before_nms(*answers(lifted), Tolerance(1e-4, 1e-3)) is None


@pytest.mark.parametrize(
    ("section", "defaults"),
    [
        ("[convolutional] activation=leaky", "filters=1 size=1 stride=1 groups=1 dilation=1 padding=0"),
        ("[convolutional] filters=8 size=3", "stride=1 pad=0 padding=0 activation=logistic"),
        ("[maxpool]", "size=1 stride=1 padding=0"),
        ("[maxpool] stride=3", "size=3 padding=2"),
        ("[upsample]", "stride=2 scale=1"),
        ("[route] layers=-1", "groups=1 group_id=0"),
        (conv() + "[shortcut] from=-2", "activation=linear"),
    ],
)
def test_a_key_that_is_left_out_has_darknets_default(tmp_path, section, defaults):
    """OpenCV is told trtfit's defaults, since its own are not Darknet's. So it cannot show a wrong one."""
    cfg = write(tmp_path, f"{NET}{section} {defaults} {YOLO}scale_x_y=1 new_coords=0")[0]
    full = answers(sources.read(cfg, Hints()))[1]
    cfg.write_text("\n".join(f"{NET}{section} {YOLO}".split()))
    short = answers(sources.read(cfg, Hints()))[1]
    assert row_by_row.before_nms(short, full, SAME) is None


@pytest.mark.parametrize(("feature", "text"), NOT_READ_BY_OPENCV.items(), ids=NOT_READ_BY_OPENCV)
def test_what_opencv_cannot_judge_is_said_and_agrees_with_numpy(tmp_path, opencv, feature, text):
    cfg, (expected,) = write(tmp_path, text)
    lifted = sources.read(cfg, Hints())
    assert any(claim.status == "assumed" and feature in claim.text for claim in lifted.claims)
    assert not any(claim.status == "proved" for claim in lifted.claims)
    (actual,) = Session(lifted.detector.trunk)({"picture": prepare(lifted.detector.input, texture(96, 64))[None] / 255})
    np.testing.assert_allclose(actual[0], expected, atol=1e-3)


@pytest.mark.parametrize("name", ["two scales", "new_coords", "region"])
def test_without_opencv_the_decoding_is_still_checked(tmp_path, monkeypatch, name):
    monkeypatch.setitem(sys.modules, "cv2", None)
    lifted = sources.read(write(tmp_path, READ_BY_OPENCV[name])[0], Hints())
    assert any("OpenCV is not installed" in claim.text for claim in lifted.claims)
    assert row_by_row.before_nms(*answers(lifted), SAME) is None


@pytest.mark.parametrize("name", STOCK.split())
def test_stock_cfgs_agree_with_opencv(tmp_path, shared, opencv, name):
    """With an eighth of the filters; benchmarks/convert_darknet.py takes them whole."""
    lines = (shared / "models" / "darknet_cfgs" / f"{name}.cfg").read_text("utf-8-sig").replace(" ", "").split("\n")
    for index, line in enumerate(lines):
        if line.startswith("filters=") and (filters := int(line[8:])) % 8 == 0:
            lines[index] = f"filters={filters // 8}"
    cfg, _ = write(tmp_path, " ".join(line for line in lines if not line.startswith("#")), size=(96, 64))
    lifted = sources.read(cfg, Hints(size=(96, 64)))
    assert "OpenCV" in lifted.original.runtime
    assert row_by_row.before_nms(*answers(lifted), SAME) is None


@pytest.mark.parametrize("name", ["two scales", "region"])
def test_converts_with_a_dynamic_batch_and_builds(tmp_path, name):
    cfg, _ = write(tmp_path, READ_BY_OPENCV[name], old_header=True)
    (tmp_path / "obj.names").write_text("nut\nbolt\n")
    bundle = trtfit.convert(cfg.with_suffix(".weights"), tmp_path / "out", target="rtx", batch=(1, 2, 2))
    found = trtfit.load(bundle, backend="onnxruntime")(texture(96, 64))
    assert found and {each.label for each in found} <= {"nut", "bolt"}
    assert build_with_rtx(bundle / "model.onnx")


def test_a_misread_layer_fails_verification(tmp_path, opencv, monkeypatch):
    monkeypatch.setitem(ACTIVATIONS, "leaky", ACTIVATIONS["relu"])
    with pytest.raises(Refused, match="verification failed"):
        trtfit.convert(write(tmp_path, NET + YOLO)[0], tmp_path / "out", target="rtx")


def test_an_untidy_cfg_reads_like_a_clean_one(tmp_path):
    cfg, _ = write(tmp_path, NET + YOLO)
    clean = answers(sources.read(cfg, Hints()))[1]
    untidy = cfg.read_text("utf-8").upper().replace("=", " = ").replace(",", ",  ").replace("\n", "\t# note\r\n\r\n")
    cfg.write_bytes(("; mine\n" + untidy).encode("utf-8-sig"))
    np.testing.assert_array_equal(answers(sources.read(cfg, Hints()))[1][1], clean[1])


def test_the_cfg_says_how_pictures_fit_and_what_is_passed_over(tmp_path):
    cfg, _ = write(
        tmp_path, NET.replace("batch=64", "letter_box=1 sparkle=2 width=96 width=32") + YOLO + "nms_kind=diounms"
    )
    lifted = sources.read(cfg, Hints(size=(128, 32)))
    spec, told = lifted.detector.input, " ".join(claim.text for claim in lifted.claims)
    assert (spec.width, spec.height, spec.fit, spec.fill[0]) == (128, 32, "letterbox", 127.5)
    assert "does not know: sparkle" in told and "line 5 sets width again" in told and "nms_kind=diounms" in told
    assert row_by_row.before_nms(*answers(lifted), SAME) is None


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        ("[yolo]", "[Gaussian_yolo]", Refused, r"line 24, \[gaussian_yolo\]: trtfit cannot convert this section"),
        ("stride=2", "stride=2\nantialiasing=1", Refused, "antialiasing=1: trtfit does not implement this key"),
        ("classes=2", "classes=2\nscale_xy=1.1", Refused, "scale_xy=1.1: trtfit does not implement this key"),
        ("leaky", "hardtan", Refused, "activation=hardtan"),
        ("classes=2", "classes=3", BadInput, "3 classes need filters=16 in the layer before, which has 14"),
        ("filters=8", "filters=9", BadInput, "holds 982 weights, but .* needs 1,184"),
        ("filters=8", "filters=9000000", BadInput, "its output would be 48x32x9000000"),
        ("filters=8", "filters=eight", BadInput, "filters=eight: it should hold numbers"),
        ("stride=2", "stride=0", BadInput, "stride=0: it should be a whole number from 1 up"),
        ("mask=1,2", "mask=2,3", BadInput, "numbered from 0 to 2"),
        (",30,40", "", BadInput, "num=3 needs 6 numbers here, not 4"),
        ("[yolo]", "[route]\nlayers=7\n[yolo]", BadInput, "only refer to the layers before it"),
        ("[yolo]", "[route]\nlayers=0,1\n[yolo]", BadInput, "joins layers of 48x32x8 and 24x16x8"),
        ("[yolo]", "[route]\nlayers=" + "1," * 33 + "\n[yolo]", Refused, "up to 32 others"),
        ("width=96", "width=96000", BadInput, "up to 8192 pixels"),
        ("width=96", "", BadInput, "it has no width="),
        ("[net]", "", BadInput, r"does not start with a \[net\] section"),
        ("[yolo]", "[dropout]\n" * 2000, BadInput, "more than 2000 sections"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_cfg_is_refused_by_name(tmp_path, old, new, error, message):
    cfg, _ = write(tmp_path, NET + YOLO)
    cfg.write_text(cfg.read_text("utf-8").replace(old, new))
    with pytest.raises(error, match=message):
        sources.read(cfg, Hints())


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda data: data[:-400], BadInput, "holds 882 weights, but .* needs 982. The file is cut off"),
        (lambda data: data + bytes(400), BadInput, "holds 1,082 weights, but .* needs 982"),
        (lambda data: data[:-4] + np.float32("nan").tobytes(), Refused, "NaN.* at line 20"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1", BadInput, "Git LFS pointer"),
    ],
)
def test_bad_weights_are_refused(tmp_path, change, error, message):
    cfg, _ = write(tmp_path, NET + YOLO)
    weights = cfg.with_suffix(".weights")
    weights.write_bytes(change(weights.read_bytes()))
    with pytest.raises(error, match=message):
        sources.read(cfg, Hints())


def test_the_other_half_is_the_one_that_fits(tmp_path, capsys):
    cfg, _ = write(tmp_path, NET + YOLO)
    write(tmp_path, NET + conv() + YOLO, "other")
    best = cfg.with_suffix(".weights").rename(tmp_path / "tiny_best.weights")
    for given, found in ((cfg, best), (best, cfg)):
        sources.read(given, Hints())
        assert f"Taking {found}" in capsys.readouterr().err
    (tmp_path / "tiny_last.weights").write_bytes(best.read_bytes())
    with pytest.raises(BadInput, match=r"several fit \(tiny_best.weights, tiny_last.weights\).*--weights"):
        sources.read(cfg, Hints())
    assert sources.read(cfg, Hints(weights=str(best))).detector.classes.ids == (0, 1)
