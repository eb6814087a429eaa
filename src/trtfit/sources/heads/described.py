"""Lifts an ONNX model whose head a file describes."""

import onnx_ir as ir

from ...core.bundle.manifest import Claim
from ...core.errors import BadInput
from ...core.fusion import ROOT_FLOOR
from ...detector import Detector, one_stage
from ...detector.head.binding import BoundHead, Misfit, bind
from ...graph.edit import shapes_by_name
from .. import labels
from ..head_file import HeadFile, at_fault
from ..hints import Hints
from ..lifted import Lifted
from .objections import check_against_graph
from .original import OnnxOriginal
from .picture import PictureInput
from .tail import Tail


def lift(
    model: ir.Model, picture: PictureInput, fixed: ir.Model, size: tuple[int, int], file: HeadFile, hints: Hints
) -> Lifted:
    """`fixed` is the model at that size."""
    try:
        head = bind(file.head, shapes_by_name(fixed.graph.outputs), size)
        outputs = [value for value in fixed.graph.outputs if value.name in head.outputs]
        _check_types(head, outputs)
        tail = Tail(fixed, [value for value in outputs if not head.prototypes or value.name != head.prototypes.name])
        check_against_graph(head, tail)
    except Misfit as error:
        raise at_fault(f"--head {hints.head}", error) from None
    if picture.size_input is not None:
        raise BadInput(f"a head file cannot say what the model's input {picture.size_input.name!r} is for.")
    tail.keep_in_fp32()
    conventions = file.conventions.overruled(hints)
    spec, classes = conventions.input(*size), labels.of_model(head.class_ids, model.metadata_props)
    detector = Detector(file.title, spec, one_stage(fixed, file.head, spec, conventions.selection()), classes)
    count, extras = len(classes.ids), f" and {head.extras.kind}" if head.extras else ""
    grounds = (
        f"as --head {hints.head} describes them" if hints.head else f"a {file.title}'s, going by their shapes (--head)"
    )
    meaning = (
        f"the outputs are {grounds}: {head.rows} boxes, coded as "
        f"{file.boxes.coding}, with {count} class{'es' * (count > 1)}{extras}"
    )
    original, claims = OnnxOriginal(picture, spec, head, head.outputs), _approximations(head, fixed)
    return Lifted(detector, original, claims, model, conventions=conventions, head=meaning, head_file=file)


def _approximations(head: BoundHead, model: ir.Model) -> tuple[Claim, ...]:
    texts, scores, objectness = [], head.description.scores, head.description.objectness
    if rest := left_out(head, model):
        texts.append(f"the model also gives {rest}, which the bundle leaves out")
    if (power := min(scores.power, objectness.power if objectness else 1)) < 1:
        texts.append(f"a score under {ROOT_FLOOR**power:.2g} may come out as high as that")
    return tuple(Claim("approximate", text) for text in texts)


def _check_types(head: BoundHead, outputs: list[ir.Value]) -> None:
    types = {value.name: value.dtype for value in outputs}
    for field, source in head.description.sources.items():
        for part in (*head.parts[source], *filter(None, [head.prototypes] * (field == "masks"))):
            if types[part.name] != ir.DataType.FLOAT:
                raise Misfit(f"{field}.outputs", f"{part.name!r} holds {types[part.name]}, and a head reads floats")


def left_out(head: BoundHead, model: ir.Model) -> str | None:
    unread = {part.name: part.width for parts in head.parts.values() for part in parts}
    for source, parts in head.parts.items():
        for part in parts:
            unread[part.name] -= len(head.columns(source))
    if columns := max(unread.values()):
        return f"{columns} more number{'s' * (columns > 1)} for each box"
    others = [repr(value.name) for value in model.graph.outputs if value.name not in head.outputs]
    return f"the output{'s' * (len(others) > 1)} {', '.join(others[:6])}" if others else None
