"""Converting again keeps the graphs that a board is building, but only where they mean the same."""

import onnx
import pytest
from support.build_rig import variant

from trtfit.core.bundle import open_bundle
from trtfit.core.bundle.manifest import Manifest
from trtfit.deployment.steady import keeping_equal_graphs
from trtfit.packing.contents import seal
from trtfit.packing.folder import staged
from trtfit.packing.ownership import users_work

GRAPH = """<ir_version: 8, opset_import: ["": 11]> g (float[4] x) => (float[2] y) <float[2] const1 = {1, 2}> {
    left, right = Split<axis=0>(x)
    [a] inner1 = Sub(left, const1)
    y = LeakyRelu<alpha=0.1>(inner1)
}"""


def write(folder, graph, labels):
    with staged(folder) as new:
        onnx.save(onnx.parser.parse_model(graph), new / "model.onnx")
        (new / "labels.txt").write_text(labels)
        seal(new, Manifest("trt-8.5", "8.5", "m.pb", "", (variant("model.onnx", "none"),)))
    return (folder / "model.onnx").read_bytes()


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ("const1", "const7", True),
        ("inner1", "inner2", True),
        ("{1, 2}", "{1, 3}", False),
        ("Sub(", "Add(", False),
        ("(left, const1)", "(const1, left)", False),
        ("(left, const1)", "(right, const1)", False),
        ("0.1", "0.2", False),
        ("[a]", '["fp32/a"]', False),
        (": 11", ": 12", False),
    ],
)
def test_only_names_may_differ(tmp_path, old, new, kept):
    folder = tmp_path / "bundle"
    first = write(folder, GRAPH, "cat")
    with keeping_equal_graphs(folder):
        second = write(folder, GRAPH.replace(old, new), "dog")
    assert first != second and open_bundle(folder).checked("model.onnx").read_bytes() == (first if kept else second)
    assert (folder / "labels.txt").read_text() == "dog" and not list(users_work(folder))
