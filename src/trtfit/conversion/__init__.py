"""`convert`: read, lower, verify, and only then write a bundle."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from .. import consumers, sources
from ..board.building.plan import warn_for_board
from ..core.bundle import MODEL, PathLike
from ..core.bundle.convert_command import as_flags
from ..core.console import note
from ..core.errors import BadInput
from ..core.pictures import note_skipped
from ..packing.contents import seal
from ..packing.folder import prepare_output, staged
from ..sources.hints import Hints
from ..sources.lifted import Lifted, Undecided, Unknown
from ..targets.default import choose
from ..verify.expected import Expectation, read_expectation
from .detector_bundle import write_detector
from .expecting import refuse_with_head
from .keywords import tidied
from .options import Options, batch_range
from .precision import check_request
from .probing import try_bundle
from .raw_bundle import write_raw


def convert(
    model: PathLike,
    output: PathLike,
    *,
    target: str | None = None,
    board: str | None = None,
    consumer: str | None = None,
    nms: str | None = None,
    images: PathLike | None = None,
    labels: PathLike | None = None,
    size: tuple[int, int] | None = None,
    batch: int | tuple[int, int, int] | None = None,
    precision: str | None = None,
    max_loss: float = 10.0,
    score_threshold: float | None = None,
    iou_threshold: float | None = None,
    weights: PathLike | None = None,
    head: str | None = None,
    channels: str | None = None,
    mean: tuple[float, float, float] | None = None,
    std: tuple[float, float, float] | None = None,
    fit: str | None = None,
    fill: float | None = None,
    best_class_only: bool | None = None,
    antialias: bool | None = None,
    class_agnostic: bool | None = None,
    expect: PathLike | None = None,
) -> Path:
    """Converts `model` into a verified bundle, the folder `output`, and returns its path.

    The arguments are the flags of `trtfit convert`; `consumer` is `--for`, and `size` is (width, height). Raises
    `Refused` if the model or its verification does not pass, and `BadInput` for a bad argument or file. Either way
    nothing is written.
    """
    keywords = dict(locals())
    options = _options(tidied({name: value for name, value in keywords.items() if value is not _DEFAULTS.get(name)}))
    prepare_output(options.output, options.inputs)
    if options.images:
        note_skipped(options.images)
    check_request(options)
    expectation = read_expectation(options.expect, options.images) if options.expect and options.images else None
    note(f"Reading {model}")
    source = _read(options, expectation)
    with staged(options.output) as folder:
        if isinstance(source, Lifted):
            manifest = write_detector(folder, folder.parent, source, options, expectation)
        else:
            manifest = write_raw(folder, source, options)
        seal(folder, manifest)
        if manifest.input:
            del source  # a large model's memory is needed again
            try_bundle(folder)
        if options.target.board:
            warning = warn_for_board(manifest, (folder / MODEL).stat().st_size, options.target.board)
            if warning:
                note(f"warning: {warning}")
    return options.output


_DEFAULTS: dict[str, object] = convert.__kwdefaults__ or {}


def _options(given: dict[str, Any]) -> Options:
    if not {"model", "output"} <= set(given):
        raise BadInput("convert needs the paths of a model and of the folder to write.")
    model, output = Path(given.pop("model")), Path(given.pop("output"))
    target = choose(given.get("target"), given.get("board"))
    batch = batch_range(given["batch"]) if "batch" in given else None
    program = consumers.find(given["consumer"]) if "consumer" in given else None
    if program:
        program.check(target)
    hints = Hints(**{field.name: given.get(field.name) for field in fields(Hints)})
    paths = {name: Path(given[name]) for name in ("images", "labels", "expect") if name in given}
    return Options(
        model=model,
        output=output,
        arguments=tuple(as_flags(given)),
        target=target,
        hints=hints.in_pixels(),
        consumer=program,
        nms=given.get("nms"),
        images=paths.get("images"),
        labels=paths.get("labels"),
        expect=paths.get("expect"),
        batch=program.batch(batch) if program else batch,
        precision=given.get("precision") or (program.precision if program else "fp32"),
        max_loss=given.get("max_loss", _DEFAULTS["max_loss"]),
        score_threshold=given.get("score_threshold"),
        iou_threshold=given.get("iou_threshold"),
    )


def _read(options: Options, expectation: Expectation | None) -> Lifted | Unknown:
    """Where the graph leaves the head open, expected detections can name it."""
    try:
        source = sources.read(options.model, options.hints)
    except Undecided as error:
        if expectation is None:
            raise Undecided(
                f"{error}\nThe commands are:{options.head_commands([*error.heads, 'none'])}", error.heads
            ) from None
        raise refuse_with_head("its outputs fit several families", error.heads, expectation, options) from None
    if expectation and isinstance(source, Unknown):
        raise refuse_with_head(source.reason, source.heads, expectation, options)
    return source
