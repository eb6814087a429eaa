"""The bundle of a model that is no known detector: repaired, with its own inputs and outputs."""

from pathlib import Path

from .. import generic
from ..board.bundle import MODEL, PROBE
from ..board.console import note
from ..board.errors import BadInput
from ..board.manifest import Batch, Claim, Manifest
from ..board.probe import dump_tensor_probe
from ..graph.saving import save
from ..packing.contents import variant_of
from ..packing.report import write_report
from ..sources.lifted import Unknown
from .options import Options


def write_raw(folder: Path, source: Unknown, options: Options) -> Manifest:
    _refuse_detector_options(source, options)
    target = options.target
    note(f"No known detector: {source.reason}. Repairing it for {target}, with its own inputs and outputs")
    model, repairs, claims, probe = generic.fit(
        source.model, target, options.hints.size, options.batch, options.images, source.confirm
    )
    save(model, folder / MODEL)
    (folder / PROBE).write_bytes(dump_tensor_probe(probe))
    left_to_user = Claim("assumed", "you preprocess its inputs and decode its raw outputs: trtfit knows no head for it")
    manifest = options.manifest("unknown")._replace(
        variants=(variant_of(model, MODEL, "none", options.batch or Batch(), meanings={}),),
        repairs=tuple(repairs),
        claims=(*claims, left_to_user),
    )
    write_report(folder, manifest, [])
    return manifest


def _refuse_detector_options(source: Unknown, options: Options) -> None:
    in_graph = options.precision == "int8" or (options.precision == "fp16" and options.target.tensorrt.strongly_typed)
    given = {
        "--for": options.consumer,
        "--nms": None if options.nms == "none" else options.nms,
        "--labels": options.labels,
        "--score-threshold": options.score_threshold,
        "--iou-threshold": options.iou_threshold,
        f"--precision {options.precision}": in_graph or None,
    }
    for flag, value in given.items():
        if value is not None:
            raise BadInput(
                f"{flag} needs a detector that trtfit knows, and {options.model.name} is none: {source.reason}. Leave "
                "it out to convert the model with its raw outputs."
            )
