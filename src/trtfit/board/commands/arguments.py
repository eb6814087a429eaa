"""Arguments that several commands take."""

import argparse
import re
from typing import Tuple

from ...core.bundle.manifest import PRECISIONS
from ..runtime import BACKENDS


def size(text: str) -> Tuple[int, int]:
    """Width and height; one number gives a square."""
    match = re.fullmatch(r"([0-9]{1,9})(?:[x\xd7]([0-9]{1,9}))?", text.strip().lower())
    if match is None:
        raise argparse.ArgumentTypeError("give width and height, such as 640x480, not {!r}".format(text))
    return int(match.group(1)), int(match.group(2) or match.group(1))


def positive(text: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,17}", text):
        raise argparse.ArgumentTypeError("expected a whole number from 1 up, not {!r}".format(text))
    return int(text)


def add_precision(parser: argparse.ArgumentParser, default: str = "the bundle's") -> None:
    parser.add_argument("--precision", type=str.lower, choices=PRECISIONS, help="default: " + default)


def add_loading(parser: argparse.ArgumentParser, threshold: str = "the bundle's") -> None:
    """The keywords of `load`."""
    parser.add_argument("--backend", type=str.lower, choices=BACKENDS, help="default: tensorrt, where there is a GPU")
    add_precision(parser)
    parser.add_argument("--threshold", metavar="X", type=float, help="the score to exceed; default: " + threshold)
