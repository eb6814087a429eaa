"""The bundle of a detector."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .. import rules
from ..board.bundle import PROBE
from ..board.console import note
from ..board.errors import BadInput
from ..board.manifest import Batch, Claim, Manifest, Repair
from ..board.nms import Chosen, to_detections
from ..board.probe import dump_probe
from ..board.spec import Selection
from ..detector import Detector
from ..lower import nms
from ..lower.network import lower_network
from ..lower.nms.stage import Task
from ..packing.report import Comparison, write_report
from ..sources import labels
from ..sources.lifted import Lifted
from ..verify.detections import Case, ask_original, match, run_pictures
from ..verify.pictures import verification_pictures
from ..verify.rehearsal import verify_reading, verify_stage
from .graphs import Graph, runtime_graphs, store
from .options import Options

LOWEST_DEFAULT_THRESHOLD = 0.25  # TensorFlow's own 1e-8 only costs time


def write_detector(folder: Path, lifted: Lifted, options: Options) -> Manifest:
    target, batch = options.target, options.batch or Batch()
    detector = replace(
        lifted.detector,
        classes=labels.resolve(options.model, options.labels, lifted.detector.classes),
        selection=_selection(lifted.detector.selection, options),
    )
    pictures = verification_pictures(options.images, lifted.original.picture_size)

    note(f"Lowering the {detector.family} for {target}")
    network, repairs = lower_network(detector, target, batch)
    single = lower_network(detector, target, Batch())[0] if batch.min > 1 else None
    rows = network.graph.outputs[1].shape[1]  # type: ignore[index]
    task = Task(target, detector.selection, batch, rows, len(detector.classes.ids))  # type: ignore[arg-type]
    form = nms.choose(task, options.nms)
    graphs = runtime_graphs(network, single, form, task)

    note(f"Verifying against the original in {lifted.original.runtime}")
    cases = ask_original(lifted, pictures, detector.selection)
    verify_reading(lifted)
    variants = store(folder, graphs)
    found = _verify(folder, graphs, cases, detector)

    probe_case = max(cases, key=lambda case: (len(case.expected.scores), case.answer.scores.max()))
    (folder / PROBE).write_bytes(dump_probe(probe_case.probe()))
    (folder / "labels.txt").write_text(
        "".join(f"{' '.join(name.split())}\n" for name in detector.classes.names), "utf-8"
    )
    manifest = Manifest(
        target.name,
        target.version,
        options.model.name,
        detector.family,
        variants,
        options.precision,
        board=target.board.name if target.board else None,
        nms=options.nms,
        input=detector.input,
        head=detector.head.describe(),
        selection=detector.selection,
        classes=detector.classes,
        repairs=_repairs(lifted, repairs, options),
        claims=(*_evidence(lifted, cases, options), *lifted.claims, *nms.approximations(form, task)),
    )
    write_report(folder, manifest, [_comparison(detector, *pair) for pair in zip(cases, found, strict=True)])
    return manifest


def _selection(own: Selection, options: Options) -> Selection:
    if options.iou_threshold is not None and own.iou_threshold is None:
        raise BadInput("this model needs no NMS, so --iou-threshold has nothing to change. Leave it out.")
    default = max(own.score_threshold, LOWEST_DEFAULT_THRESHOLD)
    return own._replace(
        score_threshold=default if options.score_threshold is None else float(options.score_threshold),
        iou_threshold=own.iou_threshold if options.iou_threshold is None else float(options.iou_threshold),
    )


def _verify(folder: Path, graphs: Sequence[Graph], cases: Sequence[Case], detector: Detector) -> list[Chosen]:
    """Runs the graphs as they were written, and returns the first one's detections."""
    results: dict[Batch, list[Chosen]] = {}
    for graph in graphs:
        task = graph.task
        if task.batch in results:  # the `none` form, which is a part of the graph just verified
            continue
        if graph.form != "none":
            verify_stage(nms.stage_of(graph.model), task.selection, task.batch, task.rows, task.classes)
        outputs = run_pictures(graph.model, folder, detector.input, [case.picture for case in cases], task.batch)
        cap = nms.candidates(graph.form, task)
        results[task.batch] = [
            match(case, own, detector.input, task.selection, cap) for case, own in zip(cases, outputs, strict=True)
        ]
    return results[graphs[0].task.batch]


def _evidence(lifted: Lifted, cases: Sequence[Case], options: Options) -> list[Claim]:
    detections = sum(len(case.expected.scores) for case in cases)
    where = f"{len(cases)} pictures" if options.images else "the built-in picture (--images DIR uses yours)"
    return [
        Claim(
            "proved",
            f"the same answers as the original in {lifted.original.runtime} on {where}: all "
            f"{len(cases[0].answer.boxes)} boxes and their scores before NMS, and {detections} "
            f"detection{'s' * (detections != 1)} after it",
        )
    ]


def _repairs(lifted: Lifted, made: Sequence[Repair], options: Options) -> tuple[Repair, ...]:
    """Every blocker of the original: repaired in the network, or gone with the nodes around it."""
    findings = rules.check(lifted.graph, options.target) if lifted.graph and hasattr(rules, "check") else []
    repaired = {repair.rule for repair in made}
    gone = (
        Repair(finding.rule, finding.problem, "gone once shapes are fixed and the network is lifted out", finding.nodes)
        for finding in findings
        if finding.blocks and finding.rule not in repaired
    )
    return (*gone, *made)


def _comparison(detector: Detector, case: Case, found: Chosen) -> Comparison:
    height, width = case.picture.shape[:2]
    sides = (to_detections(side, detector.input, detector.classes, width, height) for side in (case.expected, found))
    return Comparison(case.name, case.picture, *sides)
