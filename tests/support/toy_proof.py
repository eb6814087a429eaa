"""`build`'s proof of the toy detector, on the emulated GPU."""

import numpy as np

from support import toy_detector as toy
from support.emulated_gpu import emulate
from trtfit.board import proving
from trtfit.board.runtime import kernels
from trtfit.core.bundle import PROBE, Bundle, sha256
from trtfit.core.bundle.manifest import Batch
from trtfit.core.bundle.probe import Probe, dump_probe
from trtfit.core.steps.gathering import choose
from trtfit.core.steps.preprocess import prepare

PICTURE = np.random.RandomState(0).randint(0, 160, (7, 9, 3)).astype(np.uint8)
PICTURE[:2, :4, 0] = 250, 250, 240, 240  # two boxes that overlap
PICTURE[4:, 6:] = 0, 230, 0
RANGED = Batch(1, 2, 4)


def proof(
    monkeypatch,
    folder,
    precision="fp32",
    form="batched",
    faults=(),
    gain=1.0,
    rows=None,
    spec=(),
    batch=RANGED,
    dla=False,
    recordable=True,
):
    """`faults` change the engine's outputs, by role. `gain` scales the model's scores, in the original too."""
    module = emulate(monkeypatch, folder)
    monkeypatch.setattr(kernels, "load", lambda cache: module)
    manifest = toy.MANIFEST._replace(input=toy.MANIFEST.input._replace(fill=(90, 20, 40), **dict(spec)))

    def honest(inputs):
        return toy.network({"picture": inputs["picture"] * np.float32(gain)})

    def network(inputs):
        outputs = honest(inputs)
        return dict(outputs, **{role: fault(outputs[role]) for role, fault in dict(faults).items()})

    scores = honest({"picture": prepare(manifest.input, PICTURE)[None]})["scores"][0]
    best = np.argsort(-scores.max(axis=1))[:rows]
    found = choose(toy.BOXES, scores, toy.SELECTION)
    (folder / PROBE).write_bytes(dump_probe(Probe(PICTURE, found, best, toy.BOXES[best], scores[best], rows is None)))
    bundle = Bundle(folder, manifest._replace(hashes={PROBE: sha256(folder / PROBE)}))
    variant = toy.variant(form, batch)
    monkeypatch.setattr(proving, "Engine", lambda plan: toy.Engine(variant, network, recordable))
    return proving.engine(bundle, variant, b"", precision, dla=dla)
