"""SPP takes the maxima over 5, 9 and 13 cells of one tensor. Three pools of 5 in a row give the same."""

import collections
import itertools

import onnx_ir as ir

from ...graph.builder import Builder


def chain(model: ir.Model, _: Builder) -> bool:
    by_source: dict[ir.Value | None, dict[int, ir.Node]] = collections.defaultdict(dict)
    for node in model.graph:
        if reach := _reach(node):
            by_source[node.inputs[0]][reach] = node
    for pools in by_source.values():
        for smaller, larger in itertools.pairwise(sorted(pools)):
            node, rest = pools[larger], larger - smaller
            node.replace_input_with(0, pools[smaller].outputs[0])
            node.attributes.pop("auto_pad", None)
            node.attributes["kernel_shape"] = ir.AttrInt64s("kernel_shape", [2 * rest + 1] * 2)
            node.attributes["pads"] = ir.AttrInt64s("pads", [rest] * 4)
    return any(len(pools) > 1 for pools in by_source.values())


def _reach(node: ir.Node) -> int:
    """How far a pool that keeps the size looks to each side; 0 for any other node."""
    setting = node.attributes
    if node.op_type != "MaxPool" or len(node.outputs) > 1:
        return 0
    sides = list(setting.get_ints("kernel_shape", []))
    reach = sides[0] // 2
    padded = list(setting.get_ints("pads", [])) == [reach] * 4 or setting.get_string("auto_pad", "").startswith("SAME")
    dense = {*setting.get_ints("strides", [1]), *setting.get_ints("dilations", [1])} == {1}
    return reach if sides == [2 * reach + 1] * 2 and padded and dense else 0
