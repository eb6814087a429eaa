"""The referee, its job file and its random graphs, which measure `check` against a real TensorRT."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import jobs, random_graphs, referee, sample
from support.agreement import repaired, verdict, works
from support.judging import difference
from support.node_tests import NodeTest
from support.scripted_judge import ScriptedJudge

from trtfit import targets

RECORDS = sorted((Path(__file__).parents[1] / "data" / "old-parsers").glob("trt-*.json"))


def judged(court, **settings):
    session = referee.Session(court, 60, make_judge=ScriptedJudge, **settings)
    session.parse_seconds = session.build_seconds = 2
    for thread in session.start(1):
        thread.join()
    return session


@pytest.mark.slow
def test_a_crash_or_a_hang_is_laid_to_its_own_job_and_the_rest_go_on():
    scripts = {
        "harms the next": {"parse": "harm"},
        "innocent": {"build": 9},
        "crashes": {"parse": "crash", "build": 0},
        "hangs": {"parse": "hang"},
        "needs timing": {"hasty": "refuse", "build": 1},
        "never builds": {"hasty": "refuse", "timed": "crash", "build": 2},
        "slow": {"hasty": "hang", "build": 3},
    }
    assert judged({"jobs": scripts}).record["outcomes"] == {
        "harms the next": {"parses": True},
        "innocent": {"parses": True, "builds": True},
        "crashes": {"parses": False, "error": "crashes"},
        "hangs": {"parses": False, "error": "hangs"},
        "needs timing": {"parses": True, "builds": True},
        "never builds": {"parses": True, "builds": False, "error": "crashes in building or running"},
        "slow": {"parses": True},
    }


def test_hasty_builds_are_given_up_where_they_never_work():
    session = judged({"jobs": {str(rank): {"hasty": "refuse", "build": rank} for rank in range(20)}})
    assert (session.tally["hasty"], session.tally["timed"]) == (4, 20)


@pytest.mark.parametrize("fault", [{"parser": {"library": "other"}}, {"known_good": [{"parse": "refuse"}]}])
def test_a_tensorrt_that_is_not_fit_to_judge_records_nothing(fault):
    session = judged({"jobs": {"any": {}}, **fault})
    assert session.unfit and not session.record["outcomes"]


def test_the_job_file_gives_each_model_back_and_holds_shared_weights_once(tmp_path):
    model = onnx.load(sample.MODEL)
    job, sizes = NodeTest("sample", model, {}, []).job(0), []
    for names in ("a", "abc"):
        jobs.write(tmp_path, {name: {"jobs": {"key": job}} for name in names})
        sizes.append((tmp_path / jobs.FILE).stat().st_size)
    back = onnx.load_from_string(jobs.model_bytes(jobs.read(tmp_path)["c"]["jobs"]["key"]))
    for each in (model, back):
        each.graph.initializer.sort(key=lambda tensor: tensor.name)
    assert back == model and sizes[1] < 1.05 * sizes[0]


def test_wrong_shapes_and_numbers_are_noticed():
    right = np.arange(6, dtype="f4")
    assert difference(right, right + 1e-5) is None
    assert all(difference(right, wrong) for wrong in (right[::-1], right[None], None))
    pytest.importorskip("tensorrt_rtx", reason="needs the rtx extra")
    test = random_graphs.plain_graphs()[0]
    planted = test._replace(outputs=[test.outputs[0][..., :1]])
    both = {"right": test.job(0), "planted": planted.job(0)}
    del both["right"]["build"]
    outcomes = referee.judge(both)["outcomes"]
    assert outcomes["right"] == {"parses": True} and outcomes["planted"]["shaped"] is False


def test_a_seed_gives_the_same_graphs_and_another_seed_others():
    first, again, other = ({test.key for test in random_graphs.random_graphs(seed, 140)} for seed in (1, 1, 2))
    assert first == again and len(first) > 130 and len(first & other) < 10


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: path.stem)
@pytest.mark.slow
def test_check_agrees_with_the_record_of_an_old_parser(path):
    record, target = json.loads(path.read_bytes()), targets.find(path.stem)
    outcomes, passed, blocked = record["outcomes"], {}, {}
    for test in (test for seed, count in record["seeds"].items() for test in random_graphs.random_graphs(seed, count)):
        said, rules = verdict(test, target)
        mended = rules == ("negative-index",)  # by 8.5's Gather layer, which stood behind these parsers
        if test.key in outcomes and said != "unknown" and not mended:
            (blocked if said == "blocked" else passed)[test.name] = outcomes[test.key]
        if said == "blocked" and (after := repaired(test, target)) and after.key in outcomes:
            passed[f"{test.name}, repaired"] = outcomes[after.key]
    assert len(passed) > 500 and len(blocked) > 100, "the random graphs have changed; record them again"
    assert not [name for name, facts in passed.items() if not works(facts)]
    assert sum(facts.get("computes", False) for facts in blocked.values()) < 0.05 * len(blocked)
