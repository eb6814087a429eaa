"""Matches what the user asks for with a graph of the bundle, and with what this machine can do."""

from typing import Any, Dict, List, NamedTuple, Optional, Tuple

from ...core.bundle.manifest import Batch, Tensor, Variant
from ...core.errors import Refused
from ..device import machine
from ..device.adapter.compiling import Recipe
from .host import Host
from .request import Request
from .source import Source, fixed_shape


class Choice(NamedTuple):
    """The graph to build, then one with a simpler NMS form, if there is one to fall back on."""

    variants: Tuple[Variant, ...]  # with the batch range that is to be built
    precision: str
    request: Request
    fused: bool = False

    def recipe(self, source: Source, variant: Variant) -> Recipe:
        calibrated = self.precision == "int8" and variant.precision != "int8"
        name = source.bundle.manifest.calibration if calibrated else None
        calibration = source.bundle.checked(name).absolute() if name else None
        shapes = self._shapes(variant.inputs, variant.batch)
        recipe = Recipe(source.graph(variant.file), self.precision, shapes, calibration, self.request.dla)
        fusion = source.bundle.manifest.fusion
        if fusion is None or not self.fused:
            return recipe
        dropped = tuple(tensor.name for tensor in variant.outputs if tensor.role in fusion.decoded)
        return recipe._replace(maps=fusion.maps, dropped=dropped)

    def stage_recipe(self, source: Source, variant: Variant) -> Optional[Recipe]:
        if variant.nms_stage is None:
            return None
        own = (each for each in source.bundle.manifest.variants if not each.consumer)
        outputs = (next(own) if variant.consumer else variant).outputs  # a consumer's graph hides the stage's inputs
        inputs = [tensor._replace(name=tensor.role) for tensor in outputs if tensor.role in ("boxes", "scores")]
        precision = "fp32" if self.precision == "fp32" else "fp16"
        return Recipe(source.graph(variant.nms_stage), precision, self._shapes(tuple(inputs), variant.batch))

    def _shapes(self, inputs: Tuple[Tensor, ...], batch: Batch) -> Dict[str, Any]:
        return {
            tensor.name: tuple(fixed_shape(tensor, count, self.request.size) for count in batch)
            for tensor in inputs
            if -1 in tensor.shape
        }


def choose(source: Source, request: Request, host: Host, consumer: Optional[str] = None) -> Choice:
    """Among the graphs for `consumer`; None is trtfit's own runtime."""
    manifest = source.bundle.manifest
    precision = request.precision or manifest.precision
    found = machine.jetson()
    if precision == "int8" and not host.has_int8:
        raise Refused("this GPU ({}) has no INT8 arithmetic. Use --precision fp16, its fastest.".format(host.gpu))
    if consumer and (request.dla or request.batch not in (None, manifest.variants[0].batch.max)):
        raise Refused("the files for {} fix the batch and the device. Leave --batch and --dla out.".format(consumer))
    if request.dla:
        _check_dla(found, host, precision, manifest.calibration is not None)

    def lacking(what: str) -> Refused:
        command = source.convert_command(host, request)
        return Refused("{}. Make it {}:\n  {}".format(what, source.on_a_pc, command))

    variants = [variant for variant in manifest.variants if variant.consumer == consumer]
    variants = _in_precision(variants, precision, host, manifest.calibration is not None, request.dla)
    if not variants:
        why = "{} takes its precision from the graph".format(host.library.title)
        why = why if host.library.strongly_typed else "another precision is written into the model"
        why = "INT8 needs scales" if precision == "int8" else why
        raise lacking("{}, and there is no {} graph here".format(why, precision.upper()))
    if request.batch is not None:
        ranges = sorted({variant.batch for variant in variants})
        variants = [variant for variant in variants if variant.batch.min <= request.batch <= variant.batch.max]
        if not variants:
            have = " or ".join("{0.min} to {0.max}".format(b) if b.dynamic else str(b.max) for b in ranges)
            what = "there is no graph for a batch of {} here, only for {}".format(request.batch, have)
            raise lacking(what)
    if request.nms is not None and all(variant.nms != request.nms for variant in variants):
        if not host.has_nms(request.nms):
            raise Refused("{} has no {} NMS form here. Leave --nms out.".format(host.library.title, request.nms))
        have = ", ".join(sorted({variant.nms for variant in variants}))
        what = "there is no graph with the {} NMS form here, only {}".format(request.nms, have)
        raise lacking(what)
    # The runtime's own kernel is faster than any NMS in the graph, and has no cap on candidates.
    form = request.nms or manifest.nms or ("none" if host.own_nms and not consumer else None)
    first = next((variant for variant in variants if variant.nms == form), variants[0])
    simplest = "plain" if consumer else "none"  # a consumer has no NMS of ours to fall back on
    simpler = [variant for variant in variants if variant.nms == simplest and first.nms not in (simplest, "none")]
    fallback = [variant for variant in simpler if request.batch or variant.batch == first.batch][:1]
    chosen = [variant._replace(batch=_batch(variant, request, source.bare)) for variant in [first] + fallback]
    return Choice(tuple(chosen), precision, request)


def other_target(source: Source, host: Host, request: Request) -> Optional[str]:
    """What to tell the user if the bundle was made for another TensorRT than this one."""
    manifest, library = source.bundle.manifest, host.library
    if source.bare or _same_line(manifest.tensorrt, manifest.target, library.target):
        return None
    return "This bundle was made for {}, but this machine has {}. To make one for it, {}:\n  {}".format(
        manifest.target, library.title, source.on_a_pc, source.convert_command(host, request)
    )


def _same_line(version: str, made_for: str, here: str) -> bool:
    """From 10 on, a later release of the same major version reads all that an earlier one does."""
    if here in (made_for, version, "trt-" + version):
        return True
    made, have = version.split("."), here[len("trt-") :].split(".")
    if len(made) != 2 or not all(part.isdigit() for part in made + have):
        return False
    return made[0] == have[0] and int(made[0]) >= 10 and int(made[1]) <= int(have[1])


def _in_precision(variants: List[Variant], precision: str, host: Host, calibrated: bool, dla: bool) -> List[Variant]:
    """Those with the precision written in; failing that, those that builder flags can bring to it."""
    written = [variant for variant in variants if variant.precision == precision]
    by_flags = [variant for variant in variants if variant.precision is None]
    if precision == "fp32":
        return written + by_flags
    if host.library.strongly_typed or (precision == "int8" and not calibrated):
        return written
    return by_flags if dla and by_flags else written or by_flags


def _batch(variant: Variant, request: Request, bare: bool) -> Batch:
    batch = variant.batch
    largest = request.batch or (batch.min if bare else batch.max)
    if request.dla:  # it takes no range
        return Batch(largest, largest, largest)
    return Batch(batch.min, largest if bare else min(batch.opt, largest), largest)


def _check_dla(found: Optional[machine.Jetson], host: Host, precision: str, calibrated: bool) -> None:
    board = found.board if found else None
    if (board and not board.dla_cores) or not host.integrated:
        name = "A " + board.title if board else "This machine"
        raise Refused("{} has no DLA; the Xaviers, Orin NX and AGX Orin do. Build without --dla.".format(name))
    if precision == "fp32":
        raise Refused("the DLA has no FP32. Add --precision fp16, or build without --dla.")
    if precision == "int8" and not calibrated:
        raise Refused("the DLA cannot run this INT8 graph's Q/DQ nodes. Use --precision fp16, or build without --dla.")
