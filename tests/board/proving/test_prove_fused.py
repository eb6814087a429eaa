"""The proof of a fused engine, on the emulated GPU, with faults planted in its parts."""

import numpy as np
import pytest
from support import toy_detector as toy
from support.emulated_gpu import array_at, emulate
from support.toy_proof import PICTURE

from trtfit.board import proving
from trtfit.board.device import cuda
from trtfit.board.device.adapter.running import Port
from trtfit.board.device.layouts import LAYOUTS
from trtfit.board.runtime import gpu_decode, kernels
from trtfit.core.bundle import PROBE, ROWS, Bundle, sha256
from trtfit.core.bundle.manifest import Batch
from trtfit.core.bundle.probe import Probe, dump_probe
from trtfit.core.bundle.rows import dump_rows
from trtfit.core.errors import BadInput
from trtfit.core.fusion import BoxCoding, Fusion, Scoring
from trtfit.core.steps.decoding import Rows
from trtfit.core.steps.gathering import choose
from trtfit.core.steps.preprocess import prepare

CELLS = toy.SIDE**2
FUSION = Fusion(("map",), ((7, toy.SIDE, toy.SIDE),), BoxCoding(edges=True), Scoring(columns=3))
PLACES = np.array([[(0, channel, cell) for cell in range(CELLS)] for channel in (0, 4)], np.int32)
PRIORS = np.stack([toy.BOXES[:, :2], toy.BOXES[:, :2] * 0, toy.BOXES[:, 2:] - toy.BOXES[:, :2]], axis=1)


class FusedEngine(toy.Engine):
    """The toy detector up to its one map. It stores its tensors in one layout, and says that they are in `told`."""

    def __init__(self, batch, stored, told):
        first, self.dynamic = -1 if batch.dynamic else batch.max, batch.dynamic
        self.ports = [
            Port(name, name == "picture", np.dtype("f2"), (first, channels, toy.SIDE, toy.SIDE))
            for name, channels in (("picture", 3), ("map", 7))
        ]
        self.stored, self.layout = LAYOUTS[stored], lambda name: LAYOUTS[told]

    def context(self):
        context, layout = super().context(), self.stored

        def enqueue(stream):
            shape = context.shape("picture")
            picture, result = (
                array_at(context._addresses[name], layout.stored(context.shape(name)), "f2")
                for name in ("picture", "map")
            )

            def run():
                planes = layout.unpack(picture, shape)
                result[:] = layout.pack(np.concatenate([np.ones_like(planes[:, [0] * 4]), planes / 255], axis=1))

            cuda.driver().submit(stream.address, run)

        context.enqueue = enqueue
        return context


@pytest.fixture
def prove(monkeypatch, tmp_path):
    module = emulate(monkeypatch, tmp_path)
    monkeypatch.setattr(kernels, "load", lambda cache: module)

    def prove(stored="HWC8", told=None, batch=Batch(), places=PLACES, threshold=0.5):  # noqa: B008
        selection = toy.SELECTION._replace(score_threshold=threshold)
        manifest = toy.MANIFEST._replace(
            input=toy.MANIFEST.input._replace(fill=(90, 20, 40)), fusion=FUSION, selection=selection
        )
        scores = toy.network({"picture": prepare(manifest.input, PICTURE)[None]})["scores"][0]
        probe = Probe(PICTURE, choose(toy.BOXES, scores, selection), np.arange(CELLS), toy.BOXES, scores, True)
        (tmp_path / PROBE).write_bytes(dump_probe(probe))
        (tmp_path / ROWS).write_bytes(dump_rows(Rows(places, PRIORS)))
        manifest = manifest._replace(hashes={name: sha256(tmp_path / name) for name in (PROBE, ROWS)})
        monkeypatch.setattr(proving, "Engine", lambda plan: FusedEngine(batch, stored, told or stored))
        return proving.fused(Bundle(tmp_path, manifest), toy.variant("none", batch), b"", "fp16")

    return prove


@pytest.mark.parametrize("layout, batch", [("LINEAR", Batch()), ("CHW2", Batch(2, 2, 2)), ("HWC8", Batch(1, 2, 3))])
def test_a_right_one_is_proved(prove, layout, batch):
    verdict = prove(layout, batch=batch)
    assert (verdict.wrong, verdict.unproved) == (None, None) and verdict.milliseconds


def test_a_misread_layout_is_caught(prove):
    assert "before NMS" in prove("CHW2", "CHW4").wrong


def test_rows_that_point_to_other_cells_are_caught(prove):
    assert "before NMS" in prove(places=np.ascontiguousarray(PLACES[:, ::-1])).wrong
    with pytest.raises(BadInput, match="does not fit"):
        prove(places=PLACES + np.int32([0, 1, 0]))


def test_a_kernel_that_drops_rows_too_early_is_caught_even_if_the_probe_shows_nothing(prove, monkeypatch):
    monkeypatch.setattr(gpu_decode, "_ROUNDING", 2)
    assert "at a threshold of" in prove(threshold=1).wrong
