"""No error line goes unreported, and a skipped kernel is not taken for a failure."""

import pytest

from trtfit.board.explain import explain_log
from trtfit.board.explain.explanation import MAX_QUOTED

KNOWN = [
    '[E] [TRT] ModelImporter.cpp:773: While parsing node number 12 [TopK -> "best"]:',
    "[E] [TRT] Unsupported ONNX data type: UINT8 (2)",
    "[E] Failed to parse onnx file",
    "[E] Engine set up failed",
]
NO_KERNEL = "[10:00:09] [E] Error Code 10: Internal Error (Could not find any implementation for node a.)"
SKIPS = {
    "8.0": ["[TensorRT] ERROR: Tactic Device request: 2304MB Available: 1536MB. Device memory is insufficient to use "
            "tactic.", "[TensorRT] WARNING: Skipping tactic 3 due to oom error on requested size of 2304 detected"],
    "8.2": ["[W] Tactic Device request: 448MB Available: 425MB. Device memory is insufficient to use tactic.",
            "[W] Skipping tactic 3 due to insuficient memory on requested size of 448 detected for tactic 4.",
            "Try decreasing the workspace size with IBuilderConfig::setMaxWorkspaceSize()."],
    "8.5": ["[10:00:01] [E] 2: [virtualMemoryBuffer.cpp::resizePhysical::145] Error Code 2: OutOfMemory (no further)",
            "[10:00:01] [W] Requested amount of GPU memory (4294967296 bytes) could not be allocated.",
            "[10:00:01] [W] Skipping tactic 8 due to insufficient memory on requested size of 4294967296 detected"],
    "10": ["NvMapMemAllocInternalTagged: 1075072515 error 12", "NvMapMemHandleAlloc: error 0",
           "[10:00:01] [E] [defaultAllocator.cpp::allocate::31] Error Code 1: Cuda Runtime (out of memory)",
           "[10:00:01] [E] Error Code: 9: Skipping tactic 0x1 due to exception Error Code 2: OutOfMemory"],
}  # fmt: skip


def explain(*lines):
    return explain_log("\n".join(lines))


def names(points):
    return [point.name for point in points]


def texts(points):
    return [point.quote.text for point in points]


@pytest.mark.parametrize(
    "line",
    [
        "[E] [TRT] flux leak",
        "[TensorRT] INTERNAL ERROR: flux leak",
        "E0412 10:00:01.5 1 model.cc:5] flux leak",
        "2021-04-22 17:00:38.8: E tensorflow/a.cc:41] flux leak",
        "[E] Error Code 2: Internal Error (Assertion flux != 0 failed. )",
        "Assertion flux != 0 failed",
        "check flux > 0 failed",
        "copy to device 0 failed",
        "[E] no error handler for flux, see the WARNING above",
        "pycuda._driver.LogicError: flux",
        "cp: cannot stat 'a.engine'",
        "3 passed, 10 failed",
        "RuntimeError: Failed to create engine: disk quota exceeded",
        "[E] Building engine failed because flux leaks",
        "[6] Invalid Node - a: flux leak",
        "[E] ERROR: a.cpp:1 In function importFlux: [8] leak",
        "AttributeError: 'NoneType' object has no attribute 'shape'",
    ],
)
def test_an_unknown_error_is_quoted_wherever_it_stands(line):
    assert texts(explain(line).unknown) == [line]
    for index in range(len(KNOWN) + 1):
        explanation = explain(*KNOWN[:index], line, *KNOWN[index:])
        assert names(explanation.causes) == ["uint8:uint8"]
        assert explanation.render().count("line {}: {}".format(index + 1, line)) == 1
        assert [point["text"] for point in explanation.as_json()["unknown"]] == [line]
        assert ("may lie behind it" in explanation.render()) == (index <= 1)


@pytest.mark.parametrize(
    "line",
    [
        "12 passed, 0 failed",
        "finished with 0 errors",
        "passed: 3, failed: 0",
        "[W] [TRT] the first attempt failed",
        "[V] [TRT] Registering tensor: error_head",
        "g++ -Werror -c src/error.cpp",
        "-- Looking for pthread_create - not found",
        '  File "a.py", line 3, in main\n    raise RuntimeError("it failed")',
    ],
)
def test_other_lines_are_no_errors(line):
    assert explain(line).as_json()["verdict"] == "no-error"


def test_a_message_under_its_heading_needs_no_word_of_error():
    parser = explain("[E] ERROR: a.cpp:1 In function checkDet:", "[8] false")
    assert [(point.quote.text, point.also) for point in parser.unknown] == [("[8] false", [1])]
    assert names(explain("While parsing node number 0 [Det]:").consequences) == ["parse-failed"]
    python = explain('  File "a.py", line 3, in main', "    next(frames)", "    ^^^^^^", "StopIteration")
    assert texts(python.unknown) == ["StopIteration"]


def test_joined_lines_are_told_apart():
    assert len(explain(" ".join(KNOWN)).unknown) == 0
    assert "flux leak" in explain(" ".join([*KNOWN, "[E] flux leak"])).unknown[0].quote.text


def test_repeats_are_listed_by_number():
    leaks = ["[01/02/2024-10:00:0{}] [E] flux leak".format(second) for second in range(3)]
    explanation = explain(*KNOWN, *leaks, *KNOWN)
    assert [point.also for point in (*explanation.causes, *explanation.unknown)] == [[9], [6, 7]]
    assert [point.also for point in explanation.consequences] == [[3, 8, 10], [11]]
    assert "      and lines 6-7\n" in explanation.render()
    assert "line 5" not in explanation.render(line_numbers=False)


def test_a_flood_hides_neither_the_cause_nor_a_different_error():
    flood = ["[E] layer {} leaks".format(number) for number in range(500)]
    text = explain(*KNOWN, *flood, "[E] flux").render()
    assert text.startswith("Root cause") and "line 505: [E] flux" in text and len(text.splitlines()) < 25


def test_errors_past_the_limit_are_counted_and_in_json():
    lines = ["[E] leak " + "x" * length for length in range(1, MAX_QUOTED + 10)]
    explanation = explain(*lines)
    assert "`explain --json`: lines {}-{}".format(MAX_QUOTED + 2, len(lines)) in explanation.render()
    assert [point["text"] for point in explanation.as_json()["unknown"]] == lines


def test_a_run_that_passed_excuses_only_its_own_errors():
    passed = [
        "&&&& RUNNING TensorRT.trtexec",
        "[E] Error Code 2: OutOfMemory",
        "[E] flux",
        "&&&& PASSED TensorRT.trtexec",
    ]
    alone = explain(*passed)
    assert alone.as_json()["verdict"] == "passed" and "line 3: [E] flux" in alone.render()
    assert names(explain(*passed, passed[0], *KNOWN).causes) == ["uint8:uint8"]
    assert [cause.quote.number for cause in explain(*passed, passed[1]).causes] == [5]


@pytest.mark.parametrize("version", SKIPS)
def test_a_skipped_kernel_is_not_the_cause_of_another_failure(version):
    skips = SKIPS[version] * 2
    assert explain(*skips).as_json()["verdict"] == "no-error"
    assert names(explain(*skips, *KNOWN).causes) == ["uint8:uint8"]
    for failure in ("[E] Error Code 2: Internal Error (Assertion flux failed.)", "Segmentation fault", KNOWN[-1]):
        explanation = explain(*skips, failure)
        assert not explanation.known and explanation.unknown_error.text == failure
        assert names(explanation.harmless) == ["tactics-skipped"]
    assert names(explain(*skips, "[I] [MemUsageChange] Init cuDNN", NO_KERNEL).causes) == ["no-implementation"]


def test_a_kernel_skipped_long_before_is_another_layers():
    assert names(explain(*SKIPS["8.5"], NO_KERNEL.replace("10:00", "10:07")).causes) == ["no-implementation"]


@pytest.mark.parametrize("version", SKIPS)
def test_memory_that_really_ran_out_is_still_the_cause(version):
    explanation = explain(*SKIPS[version], "[E] Error Code 2: OutOfMemory", KNOWN[-1])
    assert [(cause.name, cause.quote.number) for cause in explanation.causes] == [
        ("out-of-gpu-memory", len(SKIPS[version]) + 1)
    ]
    last_kernel = explain(*SKIPS[version], NO_KERNEL)
    assert "GPU" in last_kernel.causes[0].meaning and "Raise the workspace" not in last_kernel.render()
    assert not last_kernel.unknown


def test_why_the_last_kernel_failed_is_quoted():
    reason = "[10:00:09] [E] Skipping tactic 0x0 due to exception flux leak"
    assert texts(explain(reason, NO_KERNEL).unknown) == [reason]
