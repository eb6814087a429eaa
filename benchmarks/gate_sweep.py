"""Whether the INT8 gate tells a good calibration from a bad one.

    python benchmarks/gate_sweep.py ANNOTATIONS IMAGES CALIBRATION_IMAGES MODEL...

Each model is quantised with its scales made too narrow, right and too wide. The gate's reading, which needs no labels,
is printed beside the share of mAP that is really lost.
"""

import re
import sys
import tempfile
from pathlib import Path
from unittest import mock

from int8_spread import score

import trtfit
from trtfit.core.bundle import open_bundle
from trtfit.evaluation.coco import Dataset
from trtfit.lower.precision import int8

FACTORS = (0.25, 0.35, 0.5, 1, 2, 3, 4)


def quantised(model: Path, pictures: Path, factor: float, folder: Path) -> Path:
    quantise = int8.quantise
    with mock.patch.object(int8, "quantise", lambda net, own: quantise(net, {k: v * factor for k, v in own.items()})):
        return trtfit.convert(model, folder, target="trt-8.5", precision="int8", images=pictures, max_loss=100)


def main(annotations: Path, images: Path, pictures: Path, *models: Path) -> None:
    dataset = Dataset(annotations, None)
    print("| model | scales times | gate, % | mAP lost, % |\n" + "| --- " * 4 + "|")
    for model in models:
        with tempfile.TemporaryDirectory() as folder:
            exact = score(trtfit.convert(model, Path(folder, "exact"), target="trt-8.5"), dataset, images)
            for factor in FACTORS:
                bundle = quantised(model, pictures, factor, Path(folder, str(factor)))
                reading = re.findall(r"changes ([\d.]+)%", str(open_bundle(bundle).manifest.claims))[0]
                lost = 100 * (1 - score(bundle, dataset, images) / exact)
                print(f"| {model.name} | {factor} | {reading} | {lost:.1f} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 5:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
