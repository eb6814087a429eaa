"""A real child process is killed, starved and stalled at each phase of a build."""

import os
import pty
import resource
import signal
import time
import zipfile
from pathlib import Path

import pytest
from support.build_rig import MAIN, NANO, ORIN, Rig, alive, fault, wait_for

PHASES = ("start", "stage", "parse", "build", "prove")
IMPATIENT = (
    "from trtfit.board.building import progress, supervisor as s; from trtfit.board.device import gauges; "
    "progress.PLAIN_PERIOD = 0.1; "
    "gauges.Nvml.latest = lambda self: gauges.Reading(); s.SWAPPING_PAGES = 1e9; "  # whatever else this machine does
    "s.SAMPLE_SECONDS, s.QUIET_SECONDS, s.STALL_SECONDS = 0.1, 0.3, 0.9; " + MAIN
)
FULL_WHILE_BUILDING = """
from trtfit.board.building import supervisor
from trtfit.board.device import memory
supervisor.THRASH_SECONDS, supervisor.SAMPLE_SECONDS = {}, 0.1
enter, phases = supervisor.Progress.enter, [None]
supervisor.Progress.enter = lambda self, phase: phases.append(phase) or enter(self, phase)
memory.Meter.rooms = lambda self, used=0: [memory.Room("RAM", 4000, 20 if phases[-1] == "building" else 3000, 500, {})]
"""


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


def assert_one_engine(rig, result, graph="model.onnx"):
    assert result.returncode == 0, result.stderr
    assert rig.engines() == [Path(result.stdout.strip())]
    assert rig.engines()[0].read_text().split()[2] == graph
    assert not any(alive(entry["pid"]) for entry in rig.journal())


def assert_refused(rig, result, *phrases):
    assert result.returncode == 1, result.stderr
    for phrase in phrases:
        assert phrase in result.stderr[result.stderr.index("error: ") :]
    assert rig.engines() == [] and result.stdout == ""
    assert not any(alive(entry["pid"]) for entry in rig.journal())


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.slow(keep=1)
def test_a_killed_child_is_followed_by_another(rig, phase):
    rig.script(fault(phase, "kill"))
    result = rig.build()
    assert_one_engine(rig, result)
    assert "as the kernel does when memory runs out" in result.stderr


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.slow(keep=1)
def test_a_starving_child_is_stopped_at_the_limit(rig, phase):
    rig.script(fault(phase, "starve"))
    result = rig.build("--memory", "250")
    assert_one_engine(rig, result)
    assert "MB left of the --memory limit (250 MB)" in result.stderr


@pytest.mark.parametrize("phase, how", list(zip(PHASES, ["stall", "freeze"] * 3)))
@pytest.mark.slow(keep=1)
def test_a_stalled_child_is_called_so_and_then_stopped(rig, phase, how):
    rig.script(fault(phase, how))
    result = rig.build(code=IMPATIENT)
    assert_one_engine(rig, result, "none.onnx")
    assert "stalled for" in result.stderr and "no sign of work" in result.stderr


@pytest.mark.parametrize(
    "how, phrase", [("kill", "not even the memory"), ("abort", "SIGABRT"), ("stall", "no sign of work")]
)
def test_tensorrt_that_does_not_even_load_is_a_refusal(rig, how, phrase):
    rig.script(fault("import", how))
    assert_refused(rig, rig.build(code=IMPATIENT), phrase)


def test_an_engine_outlives_a_kill_during_its_proof(rig):
    rig.script(fault("prove", "kill"))
    assert_one_engine(rig, rig.build())
    assert len(rig.builds()) == 1
    assert [entry.get("phase") for entry in rig.journal()].count("prove") == 2


@pytest.mark.parametrize("how", ["kill", "1: [resources.h] OutOfMemory Error in GpuMemory: 0"])
def test_the_ladder_gives_up_memory_but_never_precision_or_batch(rig, how):
    rig.script(fault("build", how, times=9, graph="model.onnx"), gpu=NANO)
    result = rig.build("--precision", "fp16")
    assert_refused(rig, result, "does not fit", "swap file", "The whole log is in")
    first, second, third = rig.builds()
    assert first["workspace"] > second["workspace"] > third["workspace"]
    assert first["flags"] == second["flags"] == third["flags"] and first["shapes"] == third["shapes"]
    assert result.stderr.count("Trying again with") == 2


def test_a_missing_kernel_is_met_with_more_workspace_and_then_with_cudnn(rig):
    rig.script(fault("build", "10: Could not find any implementation for node conv.", times=2, graph="model.onnx"))
    assert_one_engine(rig, rig.build())
    first, second, third = rig.builds()
    assert second["workspace"] > first["workspace"]
    assert [attempt["sources"] & 0b111 for attempt in (first, second, third)] == [0, 0, 0b111]


SKIPPED = ["[TRT] [W] Skipping tactic 3 due to insufficient memory on requested size of 538 detected for tactic 4."]


def test_a_skipped_tactic_does_not_turn_a_faulty_plugin_into_a_lack_of_memory(rig):
    rig.script(fault("build", "bad plugin", times=9, graph="model.onnx"), warnings=SKIPPED)
    result = rig.build()
    assert_one_engine(rig, result, "none.onnx")
    assert "Trying again" not in result.stderr and "allocate" not in result.stderr


def test_a_layer_whose_tactics_were_all_skipped_is_tried_without_the_pool(rig):
    none_left = fault("build", "Could not find any implementation for node conv.", graph="model.onnx")
    rig.script(none_left, warnings=SKIPPED, version="10.3.0", gpu=ORIN)
    assert_one_engine(rig, rig.build())
    assert ["TACTIC_DRAM" in asked["pools"] for asked in rig.builds()] == [True, False]


def test_the_limit_counts_what_a_jetsons_gpu_takes(rig):
    code = FULL_WHILE_BUILDING[: FULL_WHILE_BUILDING.index("memory.Meter.rooms")].format(99)
    code += "memory.Meter.shared_with_gpu = lambda self: 700 + 900 * (phases[-1] == 'building')\n"
    rig.script(fault("build", "stall", times=3))
    assert_refused(rig, rig.build("--nms", "none", "--memory", "800", code=code + MAIN), "the --memory limit (800 MB)")


def test_the_page_cache_is_pushed_out_before_each_attempt(rig):
    code = "from trtfit.board.device import memory; memory.Meter.evict_page_cache = lambda self, wanted: wanted; "
    rig.script(fault("build", "kill"), gpu=ORIN)
    assert rig.build("--nms", "none", code=code + MAIN).stderr.count("MB of page cache") == 2


def test_a_wrong_plugin_costs_only_its_own_stage(rig):
    rig.script(fault("stage", "its NMS is wrong: scores 1 too low"))
    result = rig.build()
    assert_one_engine(rig, result, "none.onnx")
    assert [build["graph"] for build in rig.builds()] == ["none.onnx"]
    assert "scores 1 too low" in result.stderr and "Falling back to the `none` form" in result.stderr
    assert "`efficient` does not work here" in rig.build().stderr
    assert len(rig.builds()) == 1


@pytest.mark.parametrize("phase, how", [("parse", "abort"), ("build", "bad plugin"), ("prove", "a box is missing")])
def test_a_plugin_graph_that_fails_falls_back(rig, phase, how):
    rig.script(fault(phase, how, graph="model.onnx"))
    assert_one_engine(rig, rig.build(), "none.onnx")


def test_a_plugin_that_the_registry_lacks_is_not_even_tried(rig):
    rig.script(plugins=[])
    result = rig.build()
    assert_one_engine(rig, result, "none.onnx")
    assert "has no EfficientNMS_TRT" in result.stderr and not rig.builds("stage.onnx")


def test_an_engine_with_wrong_answers_is_not_kept(rig):
    rig.script(fault("prove", "box 3 should score 0.9, not 0.1", times=2))
    assert_refused(rig, rig.build("--precision", "fp16"), "box 3 should score", "higher --precision")


def test_other_failures_are_explained(rig):
    rig.script(fault("parse", "Unsupported ONNX data type: UINT8 (2)", times=9), version="8.0.1")
    assert_refused(rig, rig.build(), "UINT8", "trtfit convert 'my ssd.onnx' -o 'my bundle' --target trt-8.0")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
@pytest.mark.slow(keep=1)
def test_an_interrupted_build_leaves_no_engine_and_no_orphan(rig, number):
    rig.script(fault("prove", "stall"))
    handlers = "import signal as g; g.signal(g.SIGINT, g.default_int_handler); g.signal(g.SIGHUP, g.SIG_DFL); "
    process = rig.start("build", rig.bundle, code=handlers + MAIN)
    child = rig.child_at("prove")
    process.send_signal(number)
    assert "Traceback" not in process.communicate(timeout=30)[1]
    wait_for(lambda: not alive(child))
    # Nothing can tidy up after SIGKILL, as after a power cut. The next build does.
    assert [path.suffix for path in rig.engines()] == ([".unproved"] if number == signal.SIGKILL else [])
    assert_one_engine(rig, rig.build())
    assert len(rig.builds()) == 2


def test_under_nohup_a_dropped_session_does_not_end_the_build(rig):
    rig.script(fault("prove", "slow"))
    process = rig.start("build", rig.bundle, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    rig.child_at("prove")
    process.send_signal(signal.SIGHUP)
    process.communicate(timeout=30)
    assert process.returncode == 0 and len(rig.engines()) == 1


def test_a_failed_write_keeps_the_old_engine_and_cache(rig):
    engine = Path(rig.build().stdout.strip())
    kept = {path: path.read_bytes() for path in (engine, *rig.timing_caches())}
    rig.script(padding=1 << 20)
    result = rig.build("--rebuild", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 19, 1 << 19)))
    assert result.returncode == 1 and "Make room" in result.stderr
    assert rig.engines() == [engine] and len(kept) == 2 and all(path.read_bytes() == kept[path] for path in kept)
    assert "up to date" in rig.build().stderr


def test_two_builds_of_one_engine_build_it_once(rig):
    rig.script(fault("build", "freeze", graph="model.onnx"))
    first = rig.start("build", rig.bundle)
    child = rig.child_at("build")
    second = rig.start("build", rig.bundle)
    assert any("waiting for another build" in line for line in second.stderr)
    os.kill(child, signal.SIGCONT)
    assert first.communicate(timeout=30)[0] == second.communicate(timeout=30)[0] == "{}\n".format(rig.engines()[0])
    assert len(rig.builds()) == 1


@pytest.mark.slow
def test_a_silent_builder_never_makes_a_silent_build(rig):
    rig.script(fault("build", "long", graph="model.onnx"))
    with rig.start("build", rig.bundle) as process:
        lines = [line for line in process.stderr if "building" in line]
    assert len(lines) >= 3  # over seven seconds, so none is five after the last
    assert "1/7 layers" in lines[-1] and " free" in lines[-1] and "\x1b" not in "".join(lines)


def test_a_terminal_gets_one_line_that_is_redrawn(rig):
    rig.script(fault("build", "slow", graph="model.onnx"), version="10.3.0")
    ours, theirs = pty.openpty()
    with rig.start("build", rig.bundle, stderr=theirs, code=IMPATIENT.replace("0.9", "9")) as process:
        process.wait(30)
    time.sleep(0.05)
    screen = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    assert "1/7 layers" in screen and screen.count("\r\x1b[K") > screen.count("\n")


def test_the_log_holds_every_attempt(rig):
    rig.script(fault("build", "kill", graph="model.onnx"))
    log = Path(rig.build().stdout.strip()).with_suffix(".log").read_text()
    assert log.count("[trtfit] building") == 2 and "Trying again" in log and "After concat removal" in log


def test_it_runs_from_a_zip_with_no_locale(rig):
    source, rig.paths[2] = Path(rig.paths[2]), str(rig.bundle / "trtfit.pyz")
    with zipfile.ZipFile(rig.paths[2], "w") as members:
        members.writestr("trtfit/__init__.py", "")
        for file in [*source.glob("trtfit/core/**/*.*"), *source.glob("trtfit/board/**/*.*")]:
            members.write(str(file), str(file.relative_to(source)))
    check = "import trtfit; assert '.pyz' in trtfit.__file__; "
    assert_one_engine(rig, rig.run("build", code=check + MAIN, env={"LC_ALL": "C"}))


@pytest.mark.parametrize("swappable, patience, attempts", [(0, 99, 3), (500, 99, 1), (500, 0.3, 3)])
@pytest.mark.slow(keep=1)
def test_swap_is_relied_on_only_while_it_can_help_and_the_build_moves(rig, swappable, patience, attempts):
    rig.script(fault("build", "slow", times=3))
    result = rig.build("--nms", "none", code=FULL_WHILE_BUILDING.format(patience, swappable) + MAIN)
    assert result.stderr.count("Trying again") == attempts - 1 and result.returncode == (attempts > 1), result.stderr
