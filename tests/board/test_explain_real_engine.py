import pytest

from trtfit.board.explain.engine_file import read_engine


def test_a_real_engines_version_is_read(tmp_path):
    trt, onnx = pytest.importorskip("tensorrt_rtx"), pytest.importorskip("onnx")
    from support.rtx import build_with_rtx

    text = '<ir_version: 8, opset_import: ["" : 13]> g (float[1, 4] x) => (float[1, 4] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(text), str(tmp_path / "relu.onnx"))
    engine = read_engine(build_with_rtx(tmp_path / "relu.onnx"))
    assert engine.made_by == "TensorRT-RTX {} made it.".format(trt.__version__) and engine.prefix_bytes == 0
