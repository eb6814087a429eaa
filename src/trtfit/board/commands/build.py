"""`trtfit build`."""

import argparse
import zipimport
from pathlib import Path
from typing import Optional

from ...core.bundle.manifest import NMS_FORMS
from ...core.console import say
from ...core.errors import BadInput
from ..building import build
from ..building.delivery import export
from . import arguments
from .signals import ending_tidily


def add_source(parser: argparse.ArgumentParser) -> None:
    own = _own_bundle()
    parser.add_argument(
        "bundle",
        metavar="BUNDLE",
        nargs="?" if own else None,
        default=own,
        help="a bundle's folder, or a bare ONNX file" + (" (default: the bundle of this trtfit.pyz)" if own else ""),
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    arguments.add_precision(parser)
    parser.add_argument("--nms", type=str.lower, choices=NMS_FORMS, help="which of the bundle's graphs to build")
    parser.add_argument("--batch", type=int, metavar="N", help="the largest batch (default: the bundle's)")
    parser.add_argument("--size", type=arguments.size, metavar="WxH", help="for an ONNX file that leaves its size open")
    parser.add_argument("--dla", action="store_true", help="use the DLA, and list the layers left to the GPU")
    fusing = "a second, faster engine for `run`"
    parser.add_argument("--fuse", action="store_true", default=None, help="build {}, even on TensorRT 7".format(fusing))
    parser.add_argument("--no-fuse", action="store_false", default=None, dest="fuse", help="neither build nor use it")
    parser.add_argument("--memory", type=int, metavar="MB", help="the most that the builder's process may hold")
    parser.add_argument("--rebuild", action="store_true", help="build even if the engine is up to date")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="also copy the engine to this file")


@ending_tidily()  # so that the child is stopped and its files are cleared
def main(args: argparse.Namespace) -> int:
    if args.output is not None:
        _check_output(args.output, Path(args.bundle))
    engine = build(
        args.bundle,
        precision=args.precision,
        nms=args.nms,
        batch=args.batch,
        size=args.size,
        dla=args.dla,
        memory_mb=args.memory,
        rebuild=args.rebuild,
        fuse=args.fuse,
    )
    if args.output is not None:
        export(engine, args.output)
    say(str(args.output or engine))
    return 0


def _own_bundle() -> Optional[str]:
    loader = globals().get("__loader__")
    return str(Path(loader.archive).parent) if isinstance(loader, zipimport.zipimporter) else None


def _check_output(output: Path, source: Path) -> None:
    if output.is_dir() or not output.parent.is_dir():
        raise BadInput("{} must name a file in a folder that exists.".format(output))
    inside = source.resolve() in (output.resolve(), output.resolve().parent)
    if output.exists() and (not output.is_file() or (inside and output.suffix not in (".engine", ".plan", ".trt"))):
        raise BadInput("{} is no engine, and would be lost. Choose another name for -o.".format(output))
