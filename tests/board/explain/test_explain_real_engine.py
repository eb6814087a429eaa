import pytest

from trtfit.board.explain import explain_log
from trtfit.board.explain.engine_file import read_engine


def test_a_real_engines_version_is_read(tmp_path):
    trt, onnx = pytest.importorskip("tensorrt_rtx"), pytest.importorskip("onnx")
    from support.rtx import build_with_rtx

    text = '<ir_version: 8, opset_import: ["" : 13]> g (float[1, 4] x) => (float[1, 4] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(text), str(tmp_path / "relu.onnx"))
    engine = read_engine(build_with_rtx(tmp_path / "relu.onnx"))
    assert engine.made_by == "TensorRT-RTX {} made it.".format(trt.__version__) and engine.prefix_bytes == 0


@pytest.mark.parametrize(
    "constants, body, cause",
    [
        ("float s = {0.1}, int8 z = {3}", "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)", "zero-point"),
        ("float s = {0.1}, int32[4] b = {1, 2, 3, 4}", "q = DequantizeLinear(b, s) y = Add(x, q)", "int32-bias"),
        ("int64[2] s = {1, 4}", "y = Reshape(x, s)", "reshape-volume"),
        ("int64[2] s = {-1, 3}", "y = Reshape(x, s)", "reshape-volume"),
        ("float[4] absent = {1, 2, 3, 4}", "y = Add(x, absent)", "external-weights"),
    ],
)
def test_the_real_parsers_words_are_known(constants, body, cause, tmp_path, capfd):
    trt, onnx = pytest.importorskip("tensorrt_rtx"), pytest.importorskip("onnx")
    text = '<ir_version: 8, opset_import: ["" : 13]> g (float[2, 4] x) => (float[A, B] y) <{}> {{ {} }}'
    model = onnx.parser.parse_model(text.format(constants, body))
    weights = model.graph.initializer[0]
    if weights.name == "absent":
        weights.ClearField("float_data")
        weights.data_location = weights.EXTERNAL
        weights.external_data.add(key="location", value="absent.bin")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())

    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)
    assert not parser.parse_from_file(str(tmp_path / "m.onnx"))
    errors = [str(parser.get_error(index)) for index in range(parser.num_errors)]
    explanation = explain_log("\n".join([*capfd.readouterr(), *errors]))
    assert explanation.causes[0].name.endswith(cause) and not explanation.unknown
