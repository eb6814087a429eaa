"""Proves a detector's engine: alone first, and then on each path that `run` could take, until one is right."""

import copy
from typing import Callable, Dict, Optional

import numpy as np

from ...core.bundle.graph_outputs import by_role
from ...core.bundle.manifest import Manifest, Variant
from ...core.bundle.probe import Probe
from ...core.errors import Refused
from ...core.steps.preprocess import prepare
from ..device import cuda
from ..runtime import CPU, GRAPH, LAUNCHES
from ..runtime.pipeline import Network, Pipeline
from . import suppression
from .path import PathProof
from .places import decoy, patterns
from .table import Table, as_probe, measure_for, table_of
from .verdict import Verdict, too_weak

_TIMED_RUNS = 8


class DetectorProof:
    def __init__(self, manifest: Manifest, variant: Variant, probe: Probe, precision: str) -> None:
        assert manifest.input and manifest.selection
        self._manifest, self._variant, self._precision = manifest, variant, precision
        self._spec, self._selection = manifest.input, manifest.selection
        self._frames = [decoy(probe.picture, manifest.input), probe.picture]
        self._probes = {True: probe}  # and for the decoy, what the engine alone first made of it
        self._passed: Dict[bool, Table] = {}
        self._measure, self._share = measure_for(manifest, precision), 0.0

    def engine_alone(self, run: Network) -> Verdict:
        planes = [prepare(self._spec, frame) for frame in self._frames]
        batch = self._variant.batch
        for pattern in patterns(batch.max) + [[True] * batch.min] * batch.dynamic:
            pictures = np.stack([planes[is_probe] for is_probe in pattern])
            outputs = by_role(self._variant, run({self._variant.inputs[0].name: pictures}))
            for item, is_probe in enumerate(pattern):
                problem = self._network(is_probe, table_of(outputs, item, self._manifest.extras))
                if not problem and self._variant.nms != "none":
                    problem = suppression.in_graph(outputs, item, self._selection, self._variant.nms, self._precision)
                if problem:
                    return Verdict(wrong=problem + (" (picture {} of a batch)".format(item + 1) if item else ""))
        return Verdict(unproved=self._doubt(), margin=1 / max(self._share, 1e-3))

    def with_paths(self, verdict: Verdict, open_path: Callable[[str], Pipeline], dla: bool = False) -> Verdict:
        """The CPU's path comes first, since a faulty kernel can leave CUDA unusable in this process."""
        proof = PathProof(self._manifest, self._variant, self._precision, self._frames, self._network)
        problem = proof.check(open_path(CPU))
        if problem:
            return Verdict(wrong="with resizing and NMS on the CPU, " + problem)
        slower = "a CUDA graph cannot hold the DLA's work" if dla else None
        for path in (LAUNCHES,) if dla else (GRAPH, LAUNCHES):
            problem = _try_path(proof, open_path, path)
            if not problem:
                return verdict._replace(path=path, slower=slower, milliseconds=self._time(open_path(path)))
            slower = slower or problem
        return verdict._replace(path=CPU, slower=slower)

    def fused(self, verdict: Verdict, open_path: Callable[[str], Pipeline], halved: bool) -> Verdict:
        """`halved` is whether it takes the picture in FP16."""
        proof = PathProof(self._manifest, self._variant, self._precision, self._frames, self._network, halved)
        problem = _try_path(proof, open_path, GRAPH) or proof.thresholds(open_path(GRAPH))
        return Verdict(wrong=problem) if problem else verdict._replace(milliseconds=self._time(open_path(GRAPH)))

    def _time(self, pipeline: Pipeline) -> Optional[float]:
        """The best run counts, since a Jetson's GPU takes a while to speed up."""
        if self._precision == "fp32":  # it is compared with nothing
            return None
        frames = [self._frames[True]] * self._variant.batch.opt
        return round(1000 * min(pipeline.time_stages(frames)["network"] for _ in range(_TIMED_RUNS)), 4)

    def _network(self, is_probe: bool, table: Table) -> Optional[str]:
        earlier = self._passed.get(is_probe)
        if earlier and not table.carried and all(map(np.array_equal, table.candidates, earlier.candidates)):
            return None
        if is_probe not in self._probes:
            self._probes[is_probe] = as_probe(table, self._probes[True])
        gap = self._measure.gap(self._probes[is_probe], table)
        if not gap.fault:
            self._passed[is_probe] = copy.deepcopy(table)
            self._share = max(self._share, gap.share * is_probe)
        return gap.fault

    def _doubt(self) -> Optional[str]:
        unseen = self._measure.blind_spot(self._probes[True], self._passed[True])
        if not unseen and not self._measure.gap(self._probes[True], self._passed[False]._replace(carried=None)).fault:
            unseen = "the answer to another picture"
        return too_weak(unseen)


def _try_path(proof: PathProof, open_path: Callable[[str], Pipeline], path: str) -> Optional[str]:
    """A recording that failed counts against its path, so that `run` never tries it."""
    try:
        pipeline = open_path(path)
        if path != GRAPH:
            return proof.check(pipeline)
        problem = proof.check(pipeline) if pipeline.records else None
    except Refused as error:
        if cuda.lacks_memory(error):  # the build has its own cure for that
            raise
        return str(error)
    return problem if pipeline.records else "this engine cannot be recorded as a CUDA graph"
