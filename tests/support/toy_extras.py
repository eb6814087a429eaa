"""The toy detector with keypoints, rotated boxes or masks."""

# ruff: noqa: B905
import numpy as np

from support import toy_detector as toy
from support.emulated_gpu import emulate
from support.toy_proof import PICTURE
from trtfit.board import proving
from trtfit.board.runtime import kernels
from trtfit.core.bundle import PROBE, Bundle, sha256
from trtfit.core.bundle.manifest import Batch, Tensor
from trtfit.core.bundle.probe import Probe, dump_probe
from trtfit.core.results import corners
from trtfit.core.spec import KEYPOINTS, MASKS, ROTATED, Extras, InputSpec
from trtfit.core.steps.gathering import choose
from trtfit.core.steps.preprocess import prepare

SIDE, CELLS = 32, 8
LAYOUTS = {KEYPOINTS: Extras(KEYPOINTS, 9, 3, True), ROTATED: Extras(ROTATED, 5), MASKS: Extras(MASKS, 3)}


def manifest(kind):
    return toy.MANIFEST._replace(input=InputSpec(SIDE, SIDE, fit="letterbox", fill=(90, 20, 40)), extras=LAYOUTS[kind])


def variant(kind, batch):
    plain = toy.variant("none", batch)
    size, rows = plain.outputs[0].shape[:2]
    more = {"extras": (size, rows, LAYOUTS[kind].width), "prototypes": (size, 3, CELLS, CELLS)}
    outputs = tuple(Tensor(role, role, "float32", shape) for role, shape in more.items())[: 1 + (kind == MASKS)]
    return plain._replace(
        inputs=(plain.inputs[0]._replace(shape=(size, 3, SIDE, SIDE)),), outputs=plain.outputs + outputs
    )


def network(kind, inputs):
    """A box's colour gives its extras too, and the picture's own planes are the prototypes."""
    planes = inputs["picture"]
    outputs = toy.network({"picture": planes[:, :, 4 :: SIDE // toy.SIDE, 4 :: SIDE // toy.SIDE]})
    boxes, colours = outputs["boxes"], outputs["scores"]
    centres = (boxes[..., :2] + boxes[..., 2:]) / 2
    if kind == KEYPOINTS:
        points = [[centres + (colours[..., [at, at - 1]] - at / 2) * 0.3, colours[..., [at]]] for at in range(3)]
        return dict(outputs, extras=np.concatenate(sum(points, []), axis=2))
    if kind == MASKS:
        return dict(
            outputs, extras=colours - 0.4, prototypes=planes[:, :, :: SIDE // CELLS, :: SIDE // CELLS] / 100 - 1
        )
    rotated = np.concatenate([centres * SIDE, centres * 0 + [SIDE / 1.5, SIDE / 4], 2 * colours[..., :1]], axis=2)
    points = corners(rotated.reshape(-1, 5)).reshape(len(planes), -1, 4, 2) / SIDE
    return dict(outputs, boxes=np.concatenate([points.min(axis=2), points.max(axis=2)], axis=2), extras=rotated)


def proof(monkeypatch, folder, kind, precision="fp32", faults=(), in_original=(), batch=Batch(1, 2, 2)):  # noqa: B008
    """`faults` change the engine's outputs, by role; those `in_original` change the probe's too."""
    module = emulate(monkeypatch, folder)
    monkeypatch.setattr(kernels, "load", lambda cache: module)

    def changed(outputs, changes):
        return dict(outputs, **{role: change(outputs[role]) for role, change in dict(changes).items()})

    def original(inputs):
        return changed(network(kind, inputs), in_original)

    own, graph = manifest(kind), variant(kind, batch)
    answer = {role: data[0] for role, data in original({"picture": prepare(own.input, PICTURE)[None]}).items()}
    rows, table = np.arange(len(answer["boxes"])), (answer["boxes"], answer["scores"])
    probe = Probe(PICTURE, choose(*table, own.selection), rows, *table, True, 1.0, rows, answer["extras"])
    (folder / PROBE).write_bytes(dump_probe(probe._replace(prototypes=answer.get("prototypes"))))
    monkeypatch.setattr(
        proving, "Engine", lambda plan: toy.Engine(graph, lambda given: changed(original(given), faults))
    )
    return proving.engine(Bundle(folder, own._replace(hashes={PROBE: sha256(folder / PROBE)})), graph, b"", precision)
