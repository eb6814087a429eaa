"""Holds a new engine to the original model's answers, before it is kept."""

from pathlib import Path
from typing import Optional

from ...core.bundle import PROBE, Bundle
from ...core.bundle.manifest import Variant
from ...core.bundle.probe import load_probe, load_tensor_probe
from ..device import cuda
from ..device.adapter.running import Engine
from ..runtime.paths import open_fused, open_path
from ..runtime.pipeline import Pipeline
from ..runtime.session import Session
from . import consumer, raw, suppression
from .detector import DetectorProof
from .verdict import Verdict


def engine(
    bundle: Bundle, variant: Variant, plan: bytes, precision: str, cache: Optional[Path] = None, dla: bool = False
) -> Verdict:
    """Runs the bundle's probe. The runtime's kernels are compiled into the folder `cache`, where `run` finds them."""
    manifest, selection, session = bundle.manifest, bundle.manifest.selection, _open(plan)
    if selection is None:
        return raw.prove(session, variant, load_tensor_probe(bundle.checked(PROBE)), precision)
    probe = load_probe(bundle.checked(PROBE))
    if variant.consumer:
        return consumer.prove(session, manifest, variant, probe, precision)

    def on_path(path: str) -> Pipeline:
        return open_path(path, session, lambda: Engine(plan), cache, manifest, variant, selection)

    proof = DetectorProof(manifest, variant, probe, precision)
    verdict = proof.engine_alone(session)
    return verdict if verdict.wrong else proof.with_paths(verdict, on_path, dla)


def fused(bundle: Bundle, variant: Variant, plan: bytes, precision: str, cache: Optional[Path] = None) -> Verdict:
    """The same for a fused engine, which is of use only in a CUDA graph."""
    manifest, selection = bundle.manifest, bundle.manifest.selection
    assert selection
    with cuda.Current():
        session = open_fused(Engine(plan), cache, bundle, variant)

    def on_path(path: str) -> Pipeline:
        return open_path(path, session, lambda: Engine(plan), cache, manifest, variant, selection)

    proof = DetectorProof(manifest, variant, load_probe(bundle.checked(PROBE)), precision)
    verdict = proof.engine_alone(session)
    return verdict if verdict.wrong else proof.fused(verdict, on_path, bool(session.half_lanes))


def nms_stage(bundle: Bundle, variant: Variant, plan: bytes, precision: str) -> Optional[str]:
    """None if a variant's NMS, built alone, chooses rightly; else what is wrong."""
    assert bundle.manifest.selection
    session = _open(plan)
    shape = session.ports["scores"].shape
    return suppression.stage(session, shape, variant.batch, bundle.manifest.selection, variant.nms, precision)


def _open(plan: bytes) -> Session:
    with cuda.Current():
        return Session(Engine(plan))
