"""Turns an ONNX file into a serialised engine. TensorRT may abort in here, so only a child process calls it."""

import contextlib
import os
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Tuple

from ....core.errors import Refused
from ....core.files import MB
from . import describe, edges, free
from . import precision as precisions

Shape = Tuple[int, ...]
OnStep = Callable[[str, int, int], None]  # what is counted, how many are done, how many there are

_ANY_CARD = True  # a timing cache names its very card, but serves all of that model, and is filed under the model
_LAYER_PHASE = "Timing graph nodes"


class Recipe(NamedTuple):
    """What is to be built. No retry changes it."""

    graph: Path
    precision: str = "fp32"
    shapes: Dict[str, Tuple[Shape, Shape, Shape]] = {}  # the smallest, usual and largest of each dynamic input
    calibration: Optional[Path] = None
    dla: bool = False
    maps: Tuple[str, ...] = ()  # for a fused engine, the inner tensors that it gives
    dropped: Tuple[str, ...] = ("boxes", "scores")  # and the outputs whose place they take


class Resources(NamedTuple):
    """What the builder may use. This changes how fast the engine is, never what it computes."""

    workspace_mb: int
    tactic_pool_mb: Optional[int] = None  # a power of two; on a Jetson it includes the builder's own memory
    libraries: bool = False  # cuDNN's and cuBLAS's tactics, which cost hundreds of MB just to load
    frugal: bool = False  # one thread, and fewer tactics
    optimization_level: Optional[int] = None


def has_library_tactics(trt: Any) -> bool:
    """Whether `Resources.libraries` makes a difference."""
    return hasattr(getattr(trt, "TacticSource", None), "CUBLAS")


def has_tactic_pool(trt: Any) -> bool:
    """Whether `Resources.tactic_pool_mb` does."""
    return hasattr(getattr(trt, "MemoryPoolType", None), "TACTIC_DRAM")


class Compiler:
    """One network, from parsing to its engine."""

    def __init__(self, trt: Any, logger: Any, builder: Any) -> None:
        self._trt, self._builder = trt, builder
        kinds = trt.NetworkDefinitionCreationFlag
        kind = getattr(kinds, "STRONGLY_TYPED" if describe(trt).strongly_typed else "EXPLICIT_BATCH", None)
        self._network = builder.create_network(0 if kind is None else 1 << int(kind))
        self._parser = trt.OnnxParser(self._network, logger)  # it owns the weights, so it lives until the build ends
        self._config = builder.create_builder_config()
        self._timings: Any = None
        self._loaded = b""
        self._callbacks: List[Any] = []  # not every binding keeps these alive

    def parse(self, graph: Path) -> None:
        with _inside(graph.parent):  # the bindings cannot take every folder's name, and must find weights kept apart
            if hasattr(self._parser, "parse_from_file") and _is_ascii(graph.name):
                parsed = self._parser.parse_from_file(graph.name)
            else:
                parsed = self._parser.parse(Path(graph.name).read_bytes())
        if not parsed:
            errors = [self._parser.get_error(index) for index in range(self._parser.num_errors)]
            raise Refused("\n".join(error.desc() for error in errors[:5]) or "the parser gave no reason")

    def configure(self, recipe: Recipe, resources: Resources) -> Optional[Tuple[List[str], int]]:
        """For the DLA, returns the layers that fall back to the GPU, and the number of all layers."""
        self._limit(resources)
        if recipe.maps:
            edges.end_at(self._network, recipe.maps, recipe.dropped)
        held = self._set_precision(recipe)
        # Where a size can depend on the data, as NonZero's does, even static inputs need a profile.
        if recipe.shapes or hasattr(self._trt, "IOutputAllocator"):
            self._config.add_optimization_profile(self._profile(recipe.shapes))
        if recipe.shapes and recipe.calibration:
            usual = {name: (shapes[1],) * 3 for name, shapes in recipe.shapes.items()}
            self._config.set_calibration_profile(self._profile(usual))
        return self._place_on_dla(held) if recipe.dla else None

    def watch(self, on_step: OnStep) -> bool:
        """False where there is no progress monitor, and the verbose log has to serve."""
        if not hasattr(self._trt, "IProgressMonitor"):
            return False
        self._callbacks.append(_monitor(self._trt, on_step))
        self._config.progress_monitor = self._callbacks[-1]
        return True

    @property
    def keeps_timings(self) -> bool:
        return hasattr(self._config, "create_timing_cache") and not describe(self._trt).rtx  # RTX times nothing

    def use_timings(self, data: bytes) -> None:
        """Starts from a saved timing cache, or from an empty one if TensorRT does not take it."""
        for attempt in (data, b""):
            cache = self._config.create_timing_cache(attempt)
            if cache is not None and self._config.set_timing_cache(cache, _ANY_CARD):
                self._timings, self._loaded = cache, attempt
                return

    def add_timings(self, data: bytes) -> None:
        other = self._config.create_timing_cache(data) if self._timings and data not in (b"", self._loaded) else None
        if other is not None:
            self._config.get_timing_cache().combine(other, _ANY_CARD)

    def timings(self, others: bytes) -> Optional[bytes]:
        """This build's timing cache so far, with one that other builds have saved meanwhile."""
        if self._timings is None:
            return None
        data = bytes(memoryview(self._config.get_timing_cache().serialize()))
        if others not in (b"", self._loaded):  # merged in a copy, since the builder may be at work on its own
            copy, other = map(self._config.create_timing_cache, (data, others))
            if other is not None:
                copy.combine(other, _ANY_CARD)  # 8.5 can answer False, and has merged them all the same
                return bytes(memoryview(copy.serialize()))
        self._loaded = data
        return data

    def build(self) -> Any:
        """The engine as a buffer; None if the builder fails, which says why in its log only."""
        if hasattr(self._builder, "build_serialized_network"):
            return self._builder.build_serialized_network(self._network, self._config)
        engine = self._builder.build_engine(self._network, self._config)
        if engine is None:
            return None
        serialized = engine.serialize()
        free(self._trt, engine)
        plan = bytes(memoryview(serialized))
        free(self._trt, serialized)
        return plan

    def close(self) -> None:
        """Gives the weights' memory back, which the proof needs next."""
        free(self._trt, self._config, self._parser, self._network)

    def _limit(self, resources: Resources) -> None:
        trt, config = self._trt, self._config
        if hasattr(config, "set_memory_pool_limit"):
            config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, resources.workspace_mb * MB)
            if resources.tactic_pool_mb and has_tactic_pool(trt):
                config.set_memory_pool_limit(trt.MemoryPoolType.TACTIC_DRAM, resources.tactic_pool_mb * MB)
        else:
            config.max_workspace_size = resources.workspace_mb * MB
        if hasattr(config, "set_tactic_sources"):
            # JIT_CONVOLUTIONS is left out: it compiles kernels during the build, at a cost in time and memory.
            names = [] if resources.frugal else ["EDGE_MASK_CONVOLUTIONS"]
            names += ["CUBLAS", "CUBLAS_LT", "CUDNN"] if resources.libraries else []
            sources = [getattr(trt.TacticSource, name) for name in names if hasattr(trt.TacticSource, name)]
            config.set_tactic_sources(sum(1 << int(source) for source in sources))
        if resources.optimization_level is not None and hasattr(config, "builder_optimization_level"):
            config.builder_optimization_level = resources.optimization_level
        if resources.frugal and hasattr(self._builder, "max_threads"):
            self._builder.max_threads = 1

    def _set_precision(self, recipe: Recipe) -> List[Any]:
        """Returns the layers held in FP32."""
        trt, config = self._trt, self._config
        if hasattr(trt.BuilderFlag, "TF32"):
            config.clear_flag(trt.BuilderFlag.TF32)  # on by default, it rounds FP32 to 10 bits of mantissa
        if recipe.precision == "fp32" or describe(trt).strongly_typed:
            return []
        config.set_flag(trt.BuilderFlag.FP16)  # in an INT8 engine too, for the layers that are not quantised
        if recipe.precision == "int8":
            config.set_flag(trt.BuilderFlag.INT8)
        if recipe.calibration:
            self._callbacks.append(precisions.cache_calibrator(trt, recipe.calibration.read_bytes()))
            config.int8_calibrator = self._callbacks[-1]
        held = precisions.fp32_layers(trt, self._network)
        precisions.hold_in_fp32(trt, config, held)
        if recipe.maps:
            edges.halve(trt, self._network, recipe.maps, held)
        return held

    def _profile(self, shapes: Dict[str, Any]) -> Any:
        profile = self._builder.create_optimization_profile()
        for name, (smallest, usual, largest) in shapes.items():
            profile.set_shape(name, smallest, usual, largest)
        return profile

    def _place_on_dla(self, held: List[Any]) -> Tuple[List[str], int]:
        trt, config = self._trt, self._config
        if not getattr(self._builder, "num_DLA_cores", 1):
            raise Refused("this TensorRT finds no DLA core. Build without --dla.")
        config.default_device_type = trt.DeviceType.DLA
        config.DLA_core = 0
        config.set_flag(trt.BuilderFlag.GPU_FALLBACK)
        for layer in held:  # the DLA has no FP32
            config.set_device_type(layer, trt.DeviceType.GPU)
        names = {layer.name for layer in held}
        layers = [self._network.get_layer(index) for index in range(self._network.num_layers)]
        layers = [layer for layer in layers if layer.type != trt.LayerType.CONSTANT]
        return [layer.name for layer in layers if layer.name in names or not config.can_run_on_DLA(layer)], len(layers)


def loads(trt: Any, logger: Any, plan: bytes) -> bool:
    runtime = trt.Runtime(logger)
    return runtime.deserialize_cuda_engine(plan) is not None


@contextlib.contextmanager
def _inside(folder: Path) -> Iterator[None]:
    before = os.open(".", os.O_PATH)
    try:
        os.chdir(str(folder))
        yield
    finally:
        os.fchdir(before)
        os.close(before)


def _is_ascii(path: str) -> bool:
    """The bindings cannot take other paths where Python 3.6 runs without a locale, as it often does over SSH."""
    return all(ord(character) < 128 for character in path)


def _monitor(trt: Any, on_step: OnStep) -> Any:
    class Monitor(trt.IProgressMonitor):
        def __init__(self) -> None:
            trt.IProgressMonitor.__init__(self)
            self._open: Dict[str, Tuple[int, int]] = {}  # outermost first

        def phase_start(self, phase_name: str, parent_phase: Optional[str], num_steps: int) -> None:
            self._open[phase_name] = (0, num_steps)
            self._report()

        def step_complete(self, phase_name: str, step: int) -> bool:
            if phase_name in self._open:
                self._open[phase_name] = (step + 1, self._open[phase_name][1])
            self._report()
            return True

        def phase_finish(self, phase_name: str) -> None:
            self._open.pop(phase_name, None)
            self._report()

        def _report(self) -> None:
            phases = dict(self._open)  # the builder may call from several threads
            if _LAYER_PHASE in phases:
                on_step("layers", *phases[_LAYER_PHASE])
            elif phases:
                name = list(phases)[-1]
                on_step("(" + name.lower() + ")", *phases[name])

    return Monitor()
