"""The rules against the ONNX project's node tests: their expected outputs, TensorRT-RTX, and what 8.5.2 was seen to do.

benchmarks/check_agreement.py scores all of them; these take the share that runs in seconds.
"""

import collections
import json
from pathlib import Path

import onnx
import onnx_ir as ir
import pytest
from support import referee
from support.node_tests import RANDOM, NodeTest, node_tests
from support.small_graphs import assert_fit_for, assert_same, run

from trtfit import Refused, rules, targets
from trtfit.graph import files
from trtfit.rules.catalogue import RULES

TOUCHED = {op for rule in RULES for fault in rule.faults for op in fault.ops.split()} - RANDOM
# How many of its tests each must at least get through, so that refusing everything cannot pass.
LOWERED = {
    "Resize": 35,
    "Pad": 5,
    "Clip": 12,
    "TopK": 6,
    "Mod": 12,
    "Split": 15,
    "Squeeze": 2,
    "Unsqueeze": 7,
    "Softmax": 7,
    "ReduceSum": 9,
    "ScatterND": 5,
    "GatherElements": 6,
    "GatherND": 6,
    "Upsample": 1,
    "LayerNormalization": 36,
    "Gelu": 4,
    "Mish": 1,
    "HardSwish": 1,
    "Reshape": 9,
    "If": 1,
    "ArgMax": 16,
}


def thinned(tests):
    """Attention and the `_expanded` forms take most of the time, and repeat themselves."""
    slow = [test for test in tests if "attention" in test.name or "_expanded" in test.name]
    names = {test.name for test in slow}
    return [test for test in tests if test.name not in names] + slow[::40]


@pytest.mark.slow
def test_lowered_for_tensorrt_7_they_give_the_expected_outputs_or_are_refused():
    target, lowered, wrong = targets.find("trt-7.1"), collections.Counter(), {}
    for test in thinned([test for test in node_tests() if test.operators & TOUCHED and not test.operators & RANDOM]):
        try:
            model = test.repaired(target)
        except Refused:
            continue
        try:
            assert_fit_for(model, target)
            half = any(output.dtype == "float16" for output in test.outputs)
            assert_same(test.outputs, run(model, test.inputs), 2e-2 if half else 1e-3)
        except Exception as error:
            wrong[test.name] = str(error)[:200]
        lowered.update(test.operators)
    assert not wrong
    assert not {op: lowered[op] for op, least in LOWERED.items() if lowered[op] < least}


def test_check_agrees_with_the_real_tensorrt_rtx():
    pytest.importorskip("tensorrt_rtx", reason="needs the rtx extra")
    target, jobs, kinds, repaired = targets.find("rtx"), {}, {}, []
    for test in thinned(node_tests()):
        kinds[test.name] = {finding.kind for finding in rules.check(test.model, target)}
        jobs[test.name] = test.job(0)
        if not any(kind.blocks for kind in kinds[test.name]):
            del jobs[test.name]["build"]
        elif "attention" not in test.name:
            repaired.append(test)
    for test in repaired:
        try:
            jobs[test.name + "/repaired"] = test._replace(proto=ir.to_proto(test.repaired(target))).job(1)
        except Refused:
            continue
    outcomes = referee.judge(jobs)["outcomes"]

    blocked = [name for name, found in kinds.items() if any(kind.blocks for kind in found)]
    passed = [name for name, found in kinds.items() if name not in blocked and rules.Kind.UNKNOWN not in found]
    fixed = [name for name in jobs if name not in kinds]
    assert min(len(blocked), len(passed)) > 500 and len(fixed) > 20
    assert not [name for name in passed + fixed if not outcomes[name]["parses"]]
    assert sum(outcomes[name].get("builds", False) for name in blocked) < 0.05 * len(blocked)


def test_check_agrees_with_the_real_tensorrt_rtx_on_users_models(shared):
    pytest.importorskip("tensorrt_rtx", reason="needs the rtx extra")
    paths = [*shared.glob("cases/*.onnx"), *shared.glob("models/*/*.onnx")]
    jobs = {path: NodeTest(path.name, onnx.load(path), {}, []).job(0) for path in paths}
    parses = {path: facts["parses"] for path, facts in referee.judge(jobs)["outcomes"].items()}
    kinds = {path: {finding.kind for finding in rules.check(files.load(path), targets.find("rtx"))} for path in paths}
    assert set(parses.values()) == {True, False}
    assert not [path for path in paths if not parses[path] and rules.Kind.REFUSED not in kinds[path]]


def test_check_agrees_with_the_record_of_tensorrt_8_5():
    if not onnx.__version__.startswith("1.24."):
        pytest.skip("the record goes by the hashes of ONNX 1.24's node tests")
    record = json.loads((Path(__file__).parents[1] / "data" / "tensorrt-8.5.2.json").read_bytes())["outcomes"]
    target, passed, blocked = targets.find("trt-8.5"), {}, {}
    for test in (test for test in thinned(node_tests()) if test.key in record):
        kinds = {finding.kind for finding in rules.check(test.model, target)}
        if any(kind.blocks for kind in kinds):
            blocked[test.name] = record[test.key]
        elif rules.Kind.UNKNOWN not in kinds:
            passed[test.name] = record[test.key]
    assert min(len(blocked), len(passed)) > 500
    assert not [name for name, facts in passed.items() if not all(facts.values())]
    assert sum(facts["parses"] for facts in blocked.values()) < 0.15 * len(blocked)  # most of these compute wrongly
