"""`trtfit targets`."""

import argparse

from ..board.device.own_target import this_target
from ..core.console import say
from ..core.facts.jetson import BOARDS, dotted
from ..targets import TARGETS, Target
from .table import print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def main(args: argparse.Namespace) -> int:
    print_table([("--target", "TensorRT", "opset", "Python", "NMS forms, the default first"), *map(_row, TARGETS)])
    say()
    boards = [
        (
            board.name,
            board.title,
            "/".join(map(str, board.memory_gb)),
            "yes" if board.int8 else "no",
            str(board.dla_cores),
            dotted(board.first_jetpack)
            + (f" to {dotted(board.last_jetpack)}" if len(board.last_jetpack) > 1 else " on"),
        )
        for board in BOARDS
    ]
    print_table([("--board", "", "GB", "INT8", "DLAs", "JetPack"), *boards])
    here = this_target()
    say("\nA patch release, such as jetpack-4.6.4 or trt-8.5.2, counts as its line.")
    say(f"This machine: {', '.join(filter(None, here)) if here else 'no TensorRT'}.")
    return 0


def _row(target: Target) -> tuple[str, ...]:
    python = target.jetpack.python if target.jetpack else ""
    return target.name, target.version, str(target.tensorrt.max_opset), python, ", ".join(target.tensorrt.nms_forms)
