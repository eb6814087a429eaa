"""The bundle of a detector."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from .. import rules
from ..consumers import Consumer
from ..core.bundle import HEAD_FILE, PROBE, ROWS
from ..core.bundle.manifest import Batch, Claim, Manifest, Repair
from ..core.bundle.probe import dump_probe
from ..core.bundle.rows import dump_rows
from ..core.console import note
from ..core.errors import BadInput
from ..core.spec import Detection, Selection
from ..core.steps.selecting import Candidates
from ..detector import Detector
from ..detector.shortlisting import Propose
from ..graph.edit import is_quantised
from ..graph.saving import save
from ..lower import fusing, nms
from ..lower.network import box_count, lower_network
from ..lower.nms.stage import Task
from ..packing.report import Comparison, write_report
from ..sources import head_file, labels
from ..sources.lifted import Lifted
from ..targets import Target
from ..verify.detections import Case, ask_original, verify_selection
from ..verify.expected import Expectation
from ..verify.exposure import check_exposure
from ..verify.extras import detections_of, verify_extras
from ..verify.pictures import BUILT_IN, tried_size, verification_pictures
from ..verify.rehearsal import verify_reading
from ..verify.resizing import verify_resizing
from .consumer_graphs import choose_form, consumer_graphs
from .expecting import Confirmed, confirm
from .extras import fit_to
from .graphs import Graph, runtime_graphs, store
from .memory import check_batch
from .options import Options, Source
from .precision import Lowered, Networks, guard_overflow, lower_precision
from .probing import choose_probe, weaknesses
from .shortlist import approximations, describe_shortlist, for_one_picture
from .sizing import advice, cost_of_size
from .verifying import verify_graphs

CALIBRATION = "calibration.cache"
LOWEST_DEFAULT_THRESHOLD = 0.25  # TensorFlow's own 1e-8 only costs time


def write_detector(
    folder: Path, scratch: Path, lifted: Lifted, options: Options, expectation: Expectation | None
) -> Manifest:
    options = for_one_picture(lifted.detector, options)
    source, destination, precision = options.source, options.destination, options.precision
    target, consumer, batch = destination.target, destination.consumer, destination.batch or Batch()
    lifted = fit_to(lifted, destination, options.command)
    classes = labels.resolve(source.model, source.labels, lifted.detector.classes)
    lifted = replace(lifted, detector=replace(lifted.detector, classes=classes))
    detector = lifted.detector.selecting(_selection(lifted, source))
    pictures = verification_pictures(options.evidence.images, lifted.original.picture_size, tried_size(batch))
    verify_resizing(detector.input, detector.classes)
    verify_extras(detector)
    confirmed = confirm(lifted, expectation, detector.selection, source, options.command) if expectation else None
    if lifted.head and not (confirmed or "pixels" in lifted.stated or source.hints.mean or source.hints.std):
        check_exposure(detector, pictures[BUILT_IN])

    note(f"Writing the {detector.family} for {target}")
    networks, repairs = _networks(detector, target, batch, precision.name, scratch)
    repairs += guard_overflow(networks, detector, list(pictures.values()))
    task = Task(target, detector.selection, batch, box_count(networks[batch]), len(detector.classes.ids))
    wanted = "none" if detector.extras else destination.nms
    form = choose_form(consumer, task, wanted) if consumer else nms.choose(task, wanted)
    compared = min(nms.candidates(form, task) or 0, task.rows * task.classes) if form == "plain" else 0
    check_batch(detector.trunk, batch, options.command, compared)

    def graphs_of(networks: Networks, precision: str | None) -> list[Graph]:
        if consumer is None:
            return runtime_graphs(networks, form, task, precision)
        adapted = consumer_graphs(consumer, networks[batch], form, task, detector, precision)
        return [*adapted, *runtime_graphs(networks, "none", task, precision)]

    quantised = is_quantised(networks[batch].graph)  # by its author, so it builds only in INT8
    graphs = exact = graphs_of(networks, "int8" if quantised else None)
    if quantised:
        options, lowered = replace(options, precision=replace(precision, name="int8")), Lowered()
    else:
        lowered = lower_precision(networks, detector, list(pictures.values()), precision, target)
    if lowered.written:
        graphs = graphs_of(lowered.written, precision.name)
        if precision.name == "int8":  # so that the board can go back to floating point by itself
            graphs.append(next(graph for graph in exact if graph.form == "none" and not graph.consumer))
    manifest = _describe(detector, options)._replace(
        variants=store(folder, graphs), shortlist=describe_shortlist(detector, networks[batch])
    )
    if lowered.calibration:
        manifest = manifest._replace(calibration=CALIBRATION)
        _write(folder / CALIBRATION, lowered.calibration)
    fused = fusing.describe(detector)
    if fused and all(fusing.lies_in(fused.fusion, each) for each in (*networks.values(), *lowered.written.values())):
        manifest = manifest._replace(fusion=fused.fusion)
        (folder / ROWS).write_bytes(dump_rows(fused.rows))
    if consumer:
        manifest = _hand_over(folder, manifest, consumer, target)

    note(f"Verifying against the original in {lifted.original.runtime}")
    cases = ask_original(lifted, pictures, detector.selection)
    found = verify_graphs(exact, manifest, cases, lifted)
    verify_selection(lifted, cases, detector.selection)
    verify_reading(lifted)
    probe = choose_probe(cases, detector, lowered)

    shortfalls = consumer.shortfalls(detector.input, target) if consumer else []
    manifest = manifest._replace(
        repairs=_repairs(lifted, repairs, target),
        claims=(
            _evidence(lifted, cases, bool(options.evidence.images), precision.name),
            *_assumptions(lifted, detector.selection, confirmed),
            *lifted.claims,
            *cost_of_size(lifted, cases, detector.selection),
            *approximations(detector),
            *nms.approximations(form, task),
            *lowered.claims,
            *(Claim("approximate", text) for text in shortfalls),
            *weaknesses(probe, manifest),
        ),
    )
    (folder / PROBE).write_bytes(dump_probe(probe))
    _write(folder / "labels.txt", "".join(f"{' '.join(name.split())}\n" for name in detector.classes.names))
    if lifted.head_file:
        _write(folder / HEAD_FILE, head_file.dumps(lifted.head_file))
    write_report(folder, manifest, [_comparison(detector, *pair) for pair in zip(cases, found, strict=True)])
    if faster := advice(detector.input, cases, options):
        note(faster)
    return manifest


def _selection(lifted: Lifted, source: Source) -> Selection:
    own = lifted.detector.selection
    if own.iou_threshold is None and (source.iou_threshold is not None or own.class_agnostic):
        flag = "--class-agnostic" if own.class_agnostic else "--iou-threshold"
        raise BadInput(f"this model needs no NMS, so {flag} has nothing to change. Leave it out.")
    kept = lifted.head_file or "threshold" in lifted.stated
    default = own.score_threshold if kept else max(own.score_threshold, LOWEST_DEFAULT_THRESHOLD)
    return own._replace(
        score_threshold=default if source.score_threshold is None else float(source.score_threshold),
        iou_threshold=own.iou_threshold if source.iou_threshold is None else float(source.iou_threshold),
    )


def _networks(
    detector: Detector, target: Target, batch: Batch, precision: str, scratch: Path
) -> tuple[Networks, list[Repair]]:
    """At the batch asked for, and at 1 if that lacks it, so that a board short of memory needs no new conversion."""
    for_int8 = precision == "int8"
    network, repairs = lower_network(detector, target, batch, for_int8)
    others = {Batch(): lower_network(detector, target, Batch(), for_int8)[0]} if batch.min > 1 else {}
    # With the weights on disk, the many runs that follow map them instead of copying them.
    save(network, scratch / "network.onnx", list(others.values()))
    return {batch: network, **others}, repairs


def _describe(detector: Detector, options: Options) -> Manifest:
    hints = {
        name: value for name, value in asdict(options.source.hints).items() if value is not None and name != "weights"
    }
    return options.manifest(detector.family)._replace(
        input=detector.input,
        head=detector.head.for_manifest(),
        selection=detector.selection,
        classes=detector.classes,
        hints=hints,
        extras=detector.extras,
    )


def _hand_over(folder: Path, manifest: Manifest, consumer: Consumer, target: Target) -> Manifest:
    """Writes the consumer's own files, and records where its engine goes and how it is started."""
    engine = consumer.engine(manifest.variants[0].batch, manifest.precision)
    variants = tuple(each._replace(engine=engine) if each.consumer else each for each in manifest.variants)
    manifest = manifest._replace(variants=variants)
    for name, text in consumer.files(manifest, target).items():
        _write(folder / name, text)
    return manifest._replace(commands=tuple(consumer.commands(manifest, target)))


def _evidence(lifted: Lifted, cases: Sequence[Case], own_pictures: bool, precision: str) -> Claim:
    detections = sum(len(case.expected.scores) for case in cases)
    where = f"{len(cases)} pictures" if own_pictures else "the built-in picture (--images DIR adds yours)"
    where += ", prepared and read as below" if lifted.conventions else ""
    extras = f", with their {lifted.detector.extras.kind}," if lifted.detector.extras else ""
    exact = "" if precision == "fp32" or is_quantised(lifted.detector.trunk.graph) else "in FP32, "
    rows = f"all {len(cases[0].answer.boxes)} boxes and their scores{extras}"
    if lifted.detector.shortlists:
        steps = "all anchors, the proposals, and their" if lifted.detector.all(Propose) else "the peaks'"
        compared = extras if extras and any(case.answer.carriers().any() for case in cases) else ""
        rows = f"{steps} boxes and scores{compared}"
    original = "the original, made again for this size," if lifted.at_own_size else "the original"
    return Claim(
        "proved",
        f"{exact}the same answers as {original} in {lifted.original.runtime} on {where}: {rows} before NMS, "
        f"and {detections} detection{'s' * (detections != 1)} after it",
    )


def _assumptions(lifted: Lifted, selection: Selection, confirmed: Confirmed | None) -> list[Claim]:
    """What the file does not state. Expected detections prove each part in which they tell this choice from others."""
    claims = [confirmed.claim] if confirmed else []
    if confirmed and confirmed.untried and "head" not in lifted.stated:
        claims.append(Claim("assumed", f"{lifted.head}; {confirmed.untried}"))
    elif lifted.head:
        claims.append(Claim("proved" if confirmed or "head" in lifted.stated else "assumed", lifted.head))
    conventions = lifted.conventions and replace(lifted.conventions, iou_threshold=selection.iou_threshold)
    for topic, text in (conventions.statements() if conventions else {}).items():
        as_stated = topic in lifted.stated and (topic != "nms" or conventions == lifted.conventions)
        if as_stated or (confirmed and topic in confirmed.topics):
            claims.append(Claim("proved", text))
        else:
            claims.append(Claim("assumed", text + "; the expected detections fit other choices too" * bool(confirmed)))
    return claims


def _repairs(lifted: Lifted, made: Sequence[Repair], target: Target) -> tuple[Repair, ...]:
    """Every blocker of the original: repaired in the network, or gone with the nodes around it."""
    findings = rules.check(lifted.graph, target) if lifted.graph else []
    repaired = {repair.rule for repair in made}
    gone = (
        Repair(finding.rule, finding.problem, "gone with the nodes around the network", finding.nodes)
        for finding in findings
        if finding.blocks and finding.rule not in repaired
    )
    return (*gone, *made)


def _comparison(detector: Detector, case: Case, found: list[Detection]) -> Comparison:
    table, carried = Candidates(*case.answer[:2]), case.answer.carried if detector.extras else None
    return Comparison(case.name, case.picture, detections_of(detector, table, carried, case.expected, case.size), found)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="\n")
