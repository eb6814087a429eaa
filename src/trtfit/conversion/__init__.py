"""`convert`: read, lower, verify, and only then write a bundle."""

from pathlib import Path

from .. import consumers, sources
from ..board.building.plan import warn_for_board
from ..board.bundle import MODEL, PathLike
from ..board.console import note
from ..packing.contents import seal
from ..packing.folder import check_output, staged
from ..sources.lifted import Hints, Lifted
from ..targets.default import choose
from .detector_bundle import write_detector
from .options import Options, batch_range
from .precision import check_request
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
) -> Path:
    """Converts `model` into a verified bundle, the folder `output`, and returns its path.

    The arguments are the flags of `trtfit convert`; `consumer` is `--for`, and `size` is (width, height). Raises
    `Refused` if the model or its verification does not pass, and `BadInput` for a bad argument or file. Either way
    nothing is written.
    """
    chosen_target = choose(target, board)
    sizes = None if batch is None else batch_range(batch)
    program = None if consumer is None else consumers.find(consumer)
    if program:
        program.check(chosen_target)
    options = Options(
        model=Path(model),
        target=chosen_target,
        hints=Hints(
            size, None if weights is None else str(weights), head, channels, mean, std, fit, fill, best_class_only
        ),
        consumer=program,
        nms=nms,
        images=None if images is None else Path(images),
        labels=None if labels is None else Path(labels),
        batch=program.batch(sizes) if program else sizes,
        precision=precision or (program.precision if program else "fp32"),
        max_loss=max_loss,
        score_threshold=score_threshold,
        iou_threshold=iou_threshold,
    )
    check_output(Path(output), options.inputs)
    check_request(options)
    note(f"Reading {model}")
    source = sources.read(options.model, options.hints)
    with staged(Path(output)) as folder:
        if isinstance(source, Lifted):
            manifest = write_detector(folder, folder.parent, source, options)
        else:
            manifest = write_raw(folder, source, options)
        seal(folder, manifest)
        if options.target.board:
            warning = warn_for_board(manifest, (folder / MODEL).stat().st_size, options.target.board)
            if warning:
                note(f"warning: {warning}")
    return Path(output)
