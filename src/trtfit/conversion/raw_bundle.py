"""The bundle of a model that is no known detector: repaired, with its own inputs and outputs."""

from pathlib import Path

import onnx_ir as ir

from .. import raw_fitting
from ..core.bundle import MODEL, PROBE
from ..core.bundle.manifest import Batch, Claim, Manifest
from ..core.bundle.probe import dump_tensor_probe
from ..core.console import note
from ..core.errors import BadInput
from ..graph.edit import is_quantised
from ..graph.fold import fold
from ..graph.inlining import inlined
from ..graph.saving import save
from ..packing.contents import variant_of
from ..packing.report import write_report
from ..rules import sizing
from ..sources.lifted import Unknown
from ..verify.pictures import MAX_PICTURES, tried_size
from .command import Command
from .memory import check_batch
from .options import Options


def write_raw(folder: Path, source: Unknown, options: Options) -> Manifest:
    _refuse_detector_options(source, options)
    target, batch, size = options.destination.target, options.destination.batch, options.source.hints.size
    note(
        f"No known detector: {source.reason}. Repairing it for {target}, with its own inputs and outputs"
        + _as_detector(source, options.command)
    )
    _check_memory(source.model, size, batch or Batch(), options.command)
    model, repairs, claims, probe = raw_fitting.fit(
        source.model, target, size, batch, options.evidence.images, source.confirm
    )
    save(model, folder / MODEL)
    (folder / PROBE).write_bytes(dump_tensor_probe(probe))
    left_to_user = Claim("assumed", "you preprocess its inputs and decode its raw outputs: trtfit knows no head for it")
    manifest = options.manifest("unknown")._replace(
        variants=(variant_of(model, MODEL, "none", batch or Batch(), meanings={}),),
        repairs=tuple(repairs),
        claims=(*claims, left_to_user),
    )
    if is_quantised(model.graph):  # by its author, so it builds only in INT8
        manifest = manifest._replace(precision="int8", variants=(manifest.variants[0]._replace(precision="int8"),))
    elif manifest.precision == "fp32" and _casts_to_half(model) and not target.tensorrt.strongly_typed:
        note("This model casts to FLOAT16, which TensorRT builds only in FP16, so that is the bundle's precision.")
        manifest = manifest._replace(precision="fp16")
    write_report(folder, manifest, [])
    return manifest


def _casts_to_half(model: ir.Model) -> bool:
    casts = (node for node in model.graph.all_nodes() if node.op_type == "Cast")
    return any(node.attributes.get_int("to") == ir.DataType.FLOAT16 for node in casts)


def _refuse_detector_options(source: Unknown, options: Options) -> None:
    flags = options.command.detector_flags
    if flags:
        flag = f"--precision {options.precision.name}" if flags[0] == "--precision" else flags[0]
        raise BadInput(
            f"{flag} needs a detector that trtfit knows, and {options.source.model.name} is none: {source.reason}. "
            f"Leave it out to convert the model with its raw outputs:\n  {options.command.changed(without=flags)}"
            + _as_detector(source, options.command)
        )


def _as_detector(source: Unknown, command: Command) -> str:
    return f"\nTo read it as a detector:{command.for_heads(source.heads)}" if source.heads else ""


def _check_memory(model: ir.Model, size: tuple[int, int] | None, batch: Batch, command: Command) -> None:
    """Only for a large batch, as it costs one more folding."""
    if tried_size(batch) > MAX_PICTURES:
        shapes = sizing.input_shapes(model, size)
        if all(shape[:1] == (1,) for shape in shapes.values()):  # else it has its batch, or can take none
            check_batch(fold(inlined(model), shapes), batch, command)
