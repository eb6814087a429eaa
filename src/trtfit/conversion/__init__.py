"""`convert`: read, lower, verify, and only then write a bundle."""

from pathlib import Path

from .. import consumers, sources
from ..board.building.plan import warn_for_board
from ..board.bundle import MODEL, PathLike
from ..board.console import note
from ..board.convert_command import as_flags
from ..packing.contents import seal
from ..packing.folder import check_output, staged
from ..sources.hints import Hints
from ..sources.lifted import Lifted, Undecided, Unknown
from ..targets.default import choose
from ..verify.expected import Expectation, read_expectation
from .detector_bundle import write_detector
from .expecting import refuse_with_head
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
    given = {name: keywords[name] for name, usual in _DEFAULTS.items() if keywords[name] is not usual}
    chosen_target = choose(target, board)
    sizes = None if batch is None else batch_range(batch)
    program = None if consumer is None else consumers.find(consumer)
    if program:
        program.check(chosen_target)
    other_half = None if weights is None else str(weights)
    hints = Hints(size, other_half, head, channels, mean, std, fit, fill, best_class_only, antialias, class_agnostic)
    options = Options(
        model=Path(model),
        target=chosen_target,
        hints=hints.in_pixels(),
        consumer=program,
        nms=nms,
        images=None if images is None else Path(images),
        labels=None if labels is None else Path(labels),
        batch=program.batch(sizes) if program else sizes,
        precision=precision or (program.precision if program else "fp32"),
        max_loss=max_loss,
        score_threshold=score_threshold,
        iou_threshold=iou_threshold,
        expect=None if expect is None else Path(expect),
        output=Path(output),
        arguments=tuple(as_flags(given)),
    )
    check_output(Path(output), options.inputs)
    check_request(options)
    expectation = read_expectation(options.expect, options.images) if options.expect and options.images else None
    note(f"Reading {model}")
    source = _read(options, expectation)
    with staged(Path(output)) as folder:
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
    return Path(output)


_DEFAULTS: dict[str, object] = convert.__kwdefaults__ or {}


def _read(options: Options, expectation: Expectation | None) -> Lifted | Unknown:
    """Where the graph leaves the head open, expected detections can name it."""
    try:
        source = sources.read(options.model, options.hints)
    except Undecided as error:
        if expectation is None:
            raise
        raise refuse_with_head("its outputs fit several families", error.heads, expectation, options) from None
    if expectation and isinstance(source, Unknown):
        raise refuse_with_head(source.reason, source.heads, expectation, options)
    return source
