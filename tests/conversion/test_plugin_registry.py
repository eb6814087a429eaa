"""Plugin nodes against the registry of the real TensorRT 8.5, which loads without a GPU."""

import json
import os
import subprocess

import onnx
import pytest
from support import sample

import trtfit
from trtfit.lower.nms.stage import PLUGIN_DOMAIN

PYTHON = os.environ.get("TRTFIT_TEST_BOARD_PYTHON")
_LIST = """
import json, tensorrt as trt
trt.init_libnvinfer_plugins(trt.Logger(), "")
print(json.dumps({
    creator.name + " " + creator.plugin_version: {field.name: field.type.name for field in creator.field_names}
    for creator in trt.get_plugin_registry().plugin_creator_list if "NMS" in creator.name
}))
"""
_TYPES = {onnx.AttributeProto.INT: "INT32", onnx.AttributeProto.FLOAT: "FLOAT32"}


@pytest.fixture(scope="module")
def registry():
    if not PYTHON:
        pytest.skip("needs $TRTFIT_TEST_BOARD_PYTHON, a Python with TensorRT 8.5")
    return json.loads(subprocess.check_output([PYTHON, "-c", _LIST]).splitlines()[-1])


@pytest.mark.parametrize(
    ("target", "form"),
    [("trt-7.1", "batched"), ("trt-8.5", "batched"), ("trt-8.0", "efficient"), ("trt-8.5", "efficient")],
)
def test_a_plugin_node_has_exactly_the_registered_fields(target, form, registry, tmp_path):
    bundle = trtfit.convert(sample.MODEL, tmp_path / "bundle", target=target, nms=form)
    (node,) = (node for node in onnx.load(bundle / "model.onnx").graph.node if node.domain == PLUGIN_DOMAIN)
    attributes = {attribute.name: attribute for attribute in node.attribute}
    version = attributes.pop("plugin_version").s.decode()
    assert {name: _TYPES[each.type] for name, each in attributes.items()} == registry[f"{node.op_type} {version}"]
