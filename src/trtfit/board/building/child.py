"""The process in which TensorRT runs. It takes a job on its standard input, and reports events as JSON lines."""

import contextlib
import ctypes
import json
import os
import pickle
import resource
import signal
import sys
import traceback
from pathlib import Path
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, TextIO

from ...core.bundle import open_bundle
from ...core.bundle.manifest import Variant
from ...core.errors import TrtfitError
from ..device import adapter
from ..device.adapter.compiling import Compiler, Recipe, Resources, has_library_tactics, has_tactic_pool, loads
from . import host, store, timings
from .buildlog import OWN

_PR_SET_PDEATHSIG = 1


class Survey(NamedTuple):
    """The job of describing this machine's TensorRT and GPU."""


class Build(NamedTuple):
    recipe: Recipe
    resources: Resources
    variant: Variant
    candidate: Path  # where the engine goes. One that is already there only lacks its proof
    timings: List[Path]
    bundle: Optional[Path]  # None for a bare ONNX file, which has no probe
    stage: Optional[Recipe]  # the NMS stage alone, to be tried first
    has_gpu: bool
    proved_before: bool = False  # the candidate is an engine that an earlier proof kept, so its stage is tried again


class _Failed(Exception):
    """Its arguments are a `Failure`'s kind and reason."""


class _Worker:
    def __init__(self, events: TextIO) -> None:
        self._events = events

    def send(self, **event: Any) -> None:
        self._events.write(json.dumps(event) + "\n")
        self._events.flush()

    def do(self, job: Any) -> Dict[str, Any]:
        self._trt = adapter.import_tensorrt()
        if isinstance(job, Survey):
            plugins = adapter.plugin_names(self._trt, self._trt.Logger(self._trt.Logger.ERROR))
            found = host.identify(measure_free=True)
            found = found._replace(plugins=plugins, tactic_pool=has_tactic_pool(self._trt))
            return found._replace(library_tactics=has_library_tactics(self._trt))._asdict()
        self._keeper = timings.Keeper(job.timings, lambda text: self.send(note=text))
        self._logger = adapter.verbose_logger(self._trt, self._keeper.hear)
        adapter.plugin_names(self._trt, self._logger)
        if job.proved_before and job.stage is not None:
            with self._builder() as builder:
                self._try_stage(builder, job)
        if not job.candidate.exists():
            self._build(job)
        return self._prove(job)

    def _phase(self, name: str) -> None:
        print(OWN + name, flush=True)
        self.send(phase=name)

    @contextlib.contextmanager
    def _builder(self) -> Iterator[Any]:
        """After a failure it is left alone: the process is about to end, and a destructor might crash first."""
        builder = self._trt.Builder(self._logger)
        yield builder
        adapter.free(self._trt, builder)

    def _build(self, job: Build) -> None:
        self._phase("starting the builder")
        with self._builder() as builder:
            self._try_stage(builder, job)
            plan = self._compile(builder, job.recipe, job, announce=True)
        self._phase("saving")
        with _failing_as("disk", OSError):
            store.write_atomically(job.candidate, memoryview(plan))

    def _try_stage(self, builder: Any, job: Build) -> None:
        if job.stage is not None and job.bundle is not None and job.has_gpu:
            from .. import proving  # NumPy is loaded only where there is a proof to run

            self._phase("trying the NMS stage")
            stage = bytes(memoryview(self._compile(builder, job.stage, job, announce=False)))
            _expect_agreement(proving.nms_stage(open_bundle(job.bundle), job.variant, stage, job.stage.precision))

    def _compile(self, builder: Any, recipe: Recipe, job: Build, announce: bool) -> Any:
        compiler = Compiler(self._trt, self._logger, builder)
        if announce:
            self._phase("parsing")
        with _failing_as("parse", TrtfitError):
            compiler.parse(recipe.graph)
        placement = compiler.configure(recipe, job.resources)
        if placement is not None:
            on_gpu, layers = placement
            self.send(note="DLA: {} of {} layers fall back to the GPU.".format(len(on_gpu), layers))
            self.send(note="\n".join("  " + name for name in on_gpu))
        compiler.watch(lambda *step: self.send(step=step))
        self._keeper.start(compiler)
        if announce:
            self._phase("building")
        plan = compiler.build()
        self._keeper.finish()
        if plan is None:
            raise _Failed("build", "TensorRT's builder failed")
        compiler.close()
        return plan

    def _prove(self, job: Build) -> Dict[str, Any]:
        """What the engine's record is to say of its proof: see `prove.Verdict`."""
        if not job.has_gpu:
            return {"unproved": "there is no GPU here to run it"}
        self._phase("proving")
        plan = job.candidate.read_bytes()
        if job.bundle is None:
            if not loads(self._trt, self._logger, plan):
                raise _Failed("build", "TensorRT cannot load the engine that it built")
            return {"unproved": "it loads, but only a bundle from `trtfit convert` holds answers to compare it with"}
        from .. import proving

        bundle, recipe = open_bundle(job.bundle), job.recipe
        given = bundle, job.variant, plan, recipe.precision, job.candidate.parent
        verdict = proving.fused(*given) if recipe.maps else proving.engine(*given, recipe.dla)
        _expect_agreement(verdict.wrong)
        return {name: getattr(verdict, name) for name in ("unproved", "margin", "path", "slower", "milliseconds")}


def _expect_agreement(difference: Optional[str]) -> None:
    if difference is not None:
        raise _Failed("wrong", difference)


@contextlib.contextmanager
def _failing_as(kind: str, caught: Any) -> Iterator[None]:
    try:
        yield
    except caught as error:
        raise _Failed(kind, getattr(error, "strerror", None) or str(error)) from None


def _bind_to(parent: int) -> None:
    """Ends with the parent, is the kernel's first choice when memory runs out, and leaves no core file."""
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def main(events: str, parent: str) -> None:
    """Takes the numbers of the events' descriptor and of the parent process."""
    _bind_to(int(parent))
    worker = _Worker(os.fdopen(int(events), "w"))
    try:
        worker.send(result=worker.do(pickle.load(sys.stdin.buffer)))
    except _Failed as failed:
        worker.send(failure=failed.args)
    except TrtfitError as error:
        worker.send(failure=("refused", str(error)))
    except Exception as error:  # the bindings raise all kinds
        traceback.print_exc()
        worker.send(failure=("build", "{}: {}".format(type(error).__name__, error)))
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # TensorRT's destructors can crash or hang at exit
