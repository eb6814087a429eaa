"""How much of an INT8 bundle's mAP is chance.

    python benchmarks/int8_spread.py ANNOTATIONS IMAGES BUNDLE...

Each bundle must have Q/DQ nodes. It is scored in ONNX Runtime many times, with every tensor's scale moved by at most
0.1%. That is as good a calibration, but it rounds differently, as another runtime's arithmetic does.
"""

import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx_ir as ir

import trtfit
from trtfit.board.runtime.onnx_backend import _variant
from trtfit.cli.eval import _THRESHOLD
from trtfit.core.bundle import MANIFEST, open_bundle, sha256
from trtfit.evaluation.coco import Dataset

SEEDS = 20
NUDGE = 0.001


def nudge_scales(model: ir.Model, seed: int) -> None:
    random = np.random.default_rng(seed)
    quantisers = [node for node in model.graph if node.op_type == "QuantizeLinear" and "axis" not in node.attributes]
    if not quantisers:
        sys.exit("This bundle has no Q/DQ nodes. Convert with --precision int8, for TensorRT 8.0 or later.")
    for quantiser in quantisers:
        factor = np.float32(1 + random.uniform(-NUDGE, NUDGE))
        # The dequantiser may have a constant of its own, which must stay equal.
        for scale in {node.inputs[1] for node in (quantiser, *quantiser.outputs[0].consumers())}:
            scale.const_value = ir.tensor(np.asarray(scale.const_value.numpy() * factor), name=scale.name)


def write_nudged(bundle: Path, folder: Path, seed: int) -> None:
    graph = _variant(open_bundle(bundle).manifest, None).file  # the one that ONNX Runtime runs
    model = ir.load(bundle / graph)
    nudge_scales(model, seed)
    shutil.copytree(bundle, folder, dirs_exist_ok=True)
    ir.save(model, folder / graph)
    manifest = (bundle / MANIFEST).read_text()
    (folder / MANIFEST).write_text(manifest.replace(sha256(bundle / graph), sha256(folder / graph)))


def score(bundle: Path, dataset: Dataset, images: Path) -> float:
    categories, _ = dataset.categories_of(open_bundle(bundle).manifest.classes)
    with trtfit.load(bundle, backend="onnxruntime", threshold=_THRESHOLD) as detect:
        return dataset.score((detect(images / name) for name in dataset.files.values()), categories)["boxes"].map


def main(annotations: Path, images: Path, *bundles: Path) -> None:
    dataset = Dataset(annotations, None)
    print("| model | as calibrated | mean | standard deviation | least | most |\n" + "| --- " * 6 + "|")
    for bundle in bundles:
        scores = []
        with tempfile.TemporaryDirectory() as folder:
            for seed in range(SEEDS):
                write_nudged(bundle, Path(folder), seed)
                scores.append(score(Path(folder), dataset, images))
        spread = statistics.mean(scores), statistics.stdev(scores), min(scores), max(scores)
        figures = " | ".join(f"{figure:.2f}" for figure in (score(bundle, dataset, images), *spread))
        print(f"| {open_bundle(bundle).manifest.source} | {figures} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
