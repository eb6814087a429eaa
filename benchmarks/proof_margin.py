"""How near real engines come to the limits of `build`'s proof. Runs on the board's Python.

    python3 benchmarks/proof_margin.py BUNDLE PRECISION [PROBE.npz...]

It builds the engine if need be. For each limit it prints the error on the bundle's own probe, and the largest on the
other probes, which come from bundles of the same model that were converted with other pictures.
"""

import json
import sys
from pathlib import Path

import numpy as np

from trtfit.board.building import ensure_engine
from trtfit.board.device import cuda
from trtfit.board.device.adapter.running import Engine
from trtfit.board.proving.network import limits_for, measure
from trtfit.board.runtime.session import Session
from trtfit.core.bundle import PROBE, open_bundle
from trtfit.core.bundle.probe import load_probe
from trtfit.core.comparing.tolerances import Limits
from trtfit.core.steps.preprocess import prepare
from trtfit.core.steps.selecting import Candidates


def main(folder, precision, *others):
    bundle = open_bundle(folder)
    built = ensure_engine(bundle, precision)
    with cuda.Current():
        session = Session(Engine(built.path.read_bytes()))
    probes, errors = [load_probe(path) for path in [bundle.checked(PROBE)] + list(map(Path, others))], []
    for probe in probes:
        outputs = session(
            {"picture": np.stack([prepare(bundle.manifest.input, probe.picture)] * built.variant.batch.min)}
        )
        answer = Candidates(outputs["boxes"][0], outputs["scores"][0])
        errors.append([gap.share for gap in measure(probe, answer, Limits(*[1] * len(Limits._fields)))])
    record = json.loads(built.path.with_suffix(".json").read_text())
    print("{} {}: margin {margin:.1f}, path {path}, unproved: {unproved}".format(folder, precision, **record))
    for name, limit, own, worst in zip(
        Limits._fields, limits_for(probes[0], precision), errors[0], np.max(errors, axis=0)
    ):
        print(
            "  {:10} limit {:<8.3g} own probe {:<10.3g} worst of {} {:.3g}".format(name, limit, own, len(probes), worst)
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
