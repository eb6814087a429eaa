"""Estimates before a build, the reading of its log, and the loose proof for a consumer's engine."""

import pytest

from trtfit.board.adapter import Library
from trtfit.board.building import plan
from trtfit.board.building.buildlog import Digest
from trtfit.board.building.host import Host
from trtfit.board.building.memory import Room
from trtfit.board.errors import Refused
from trtfit.board.jetson import BOARDS
from trtfit.board.manifest import Batch, Manifest, Tensor, Variant

NANO = Host(Library("7.1.3", False, False), "NVIDIA Tegra X1", (5, 3), integrated=True)
YOLOV4_BYTES, SHAPE = 245 << 20, (-1, 3, 608, 608)


def yolov4(batch):
    return plan.load_of(YOLOV4_BYTES, [SHAPE], batch)


def test_yolov4_in_batches_of_eight_on_a_nano_is_told_what_would_fit():
    room = Room("this machine's memory", 3964, 3400)
    assert "`build --batch 2` should fit" in plan.check(NANO, yolov4(8), room)
    assert plan.check(NANO, yolov4(2), room) is None
    assert plan.Ladder(NANO, yolov4(8), room).resources.workspace_mb <= 256


def test_only_what_cannot_fit_even_with_swap_is_refused():
    with pytest.raises(Refused, match="cannot fit.*swap file"):
        plan.check(NANO, yolov4(1), Room("this machine's memory", 1980, 600))
    assert "may not fit" in plan.check(NANO, yolov4(1), Room("this machine's memory", 1980, 600, swap=4000))


def test_a_desktop_gpus_free_memory_counts_too():
    crowded = NANO._replace(integrated=False, gpu_free_mb=300)
    with pytest.raises(Refused, match="the GPU's memory"):
        plan.check(crowded, yolov4(64), Room("this machine's memory", 64000, 60000))


@pytest.mark.parametrize("name, warns", [("nano-2gb", True), ("nano", True), ("xavier-nx", False)])
def test_the_pc_gives_the_boards_warning(name, warns):
    variant = Variant("model.onnx", "none", (Tensor("picture", "picture", "float32", SHAPE),), (), Batch(1, 8, 8))
    board = next(board for board in BOARDS if board.name == name)
    warning = plan.warn_for_board(Manifest("", "", "", "", (variant,)), YOLOV4_BYTES, board)
    assert (board.title in warning) if warns else warning is None


def statuses(prefix, *lines):
    digest = Digest()
    return [digest.read(prefix + line) or digest.status for line in lines]


def test_layers_are_counted_in_tensorrt_7s_log():
    assert statuses(
        "[TensorRT] VERBOSE: ",
        "After concat removal: 3 layers",
        "--------------- Timing Runner: <reformat> (Reformat)",
        "--------------- Timing Runner: conv + relu (FusedConvActConvolution)",
        "--------------- Timing Runner: conv + relu (CaskConvolution)",
        "--------------- Timing Runner: (Unnamed Layer* 7) [Shuffle] (Shuffle)",
        "Formats and tactics selection completed in 8.1 seconds.",
        "After reformat layers: 5 layers",
    )[2:] == ["0/3 layers", "0/3 layers", "1/3 layers", "3/3 layers", "3/3 layers"]


def test_what_tensorrt_8_does_before_its_first_layer_is_shown():
    assert statuses(
        "[TRT] [V] ",
        "Original: 215 layers",
        "After concat removal: 103 layers",
        "*************** Autotuning Reformat: Float(4,1) -> Half(4,1) ***************",
        "=============== Computing costs for ",
        "=============== Computing costs for ",
    ) == [
        "0/215 layers (fusing)",
        "0/103 layers (fusing)",
        "0/103 layers (conversions timed: 1)",
        "0/103 layers",
        "1/103 layers",
    ]


def test_a_layer_that_waits_for_the_compiler_says_so():
    assert statuses(
        "[TRT] [V] ",
        "After concat removal: 2 layers",
        "--------------- Timing Runner: PWN(PWN(Sigmoid_1), Mul_2) (PointWiseV2)",
        "--------------- Timing Runner: Conv_3 (CaskConvolution)",
    )[1:] == ["0/2 layers (compiling kernels)", "1/2 layers"]


def test_a_skipped_tactic_and_a_false_alarm_are_no_errors():
    digest = Digest()
    digest.read("[TRT] [E] 4: The timing cache will not be used!")
    digest.read("[TRT] [V] Skipping tactic 3 due to insufficient memory on requested size of 538")
    assert not digest.errors and not digest.lacks_memory("")


def test_a_users_log_of_a_full_gpu_means_too_little_memory(shared):
    digest = Digest()
    for line in (shared / "logs/tftrt_no_implementation.log").read_text().splitlines():
        digest.read(line)
    assert digest.lacks_memory("")
