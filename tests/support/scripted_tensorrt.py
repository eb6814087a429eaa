"""Stands in for a GPU and for any TensorRT version, inside a real child process, and misbehaves as a script says.

It has only the names that `SURFACE` gives its version, and test_adapter_surface.py holds that table to the real
bindings. The script is JSON: "version", "gpu", and "faults", each with a "phase", a "do", and perhaps a "graph" or a
number of "times".
"""

import collections
import enum
import functools
import importlib
import json
import os
import signal
import sys
import time
import types
from pathlib import Path

ALWAYS = ((0,), (99,))
# The first version that has each name, and the first that has lost it.
SURFACE = {
    "Builder.build_engine": ((0,), (10,)),
    "Builder.build_serialized_network": ((8,), (99,)),
    "Builder.create_builder_config": ALWAYS,
    "Builder.create_network": ALWAYS,
    "Builder.create_optimization_profile": ALWAYS,
    "Builder.max_threads": ((8, 4), (99,)),
    "Builder.num_DLA_cores": ((8,), (99,)),
    "BuilderFlag.FP16": ((0,), (11,)),
    "BuilderFlag.GPU_FALLBACK": ALWAYS,
    "BuilderFlag.INT8": ((0,), (11,)),
    "BuilderFlag.PREFER_PRECISION_CONSTRAINTS": ((8, 2), (11,)),
    "BuilderFlag.STRICT_TYPES": ((0,), (10,)),
    "BuilderFlag.TF32": ALWAYS,
    "DeviceType.DLA": ALWAYS,
    "DeviceType.GPU": ALWAYS,
    "IBuilderConfig.DLA_core": ALWAYS,
    "IBuilderConfig.add_optimization_profile": ALWAYS,
    "IBuilderConfig.builder_optimization_level": ((8, 6), (99,)),
    "IBuilderConfig.can_run_on_DLA": ALWAYS,
    "IBuilderConfig.clear_flag": ALWAYS,
    "IBuilderConfig.create_timing_cache": ((8,), (99,)),
    "IBuilderConfig.default_device_type": ALWAYS,
    "IBuilderConfig.get_timing_cache": ((8,), (99,)),
    "IBuilderConfig.int8_calibrator": ((0,), (11,)),
    "IBuilderConfig.max_workspace_size": ((0,), (10,)),
    "IBuilderConfig.progress_monitor": ((10,), (99,)),
    "IBuilderConfig.set_calibration_profile": ((0,), (11,)),
    "IBuilderConfig.set_device_type": ALWAYS,
    "IBuilderConfig.set_flag": ALWAYS,
    "IBuilderConfig.set_memory_pool_limit": ((8, 4), (99,)),
    "IBuilderConfig.set_tactic_sources": ((7, 2), (99,)),
    "IBuilderConfig.set_timing_cache": ((8,), (99,)),
    "IInt8EntropyCalibrator2": ((0,), (11,)),
    "IInt8MinMaxCalibrator": ((0,), (11,)),
    "ILayer.precision": ((0,), (11,)),
    "ILayer.set_output_type": ((0,), (11,)),
    "ILogger": ALWAYS,
    "INetworkDefinition.mark_output": ALWAYS,
    "INetworkDefinition.unmark_output": ALWAYS,
    "IOptimizationProfile.set_shape": ALWAYS,
    "IOutputAllocator": ((8, 5), (99,)),
    "IPluginRegistry.all_creators": ((10,), (99,)),
    "IPluginRegistry.plugin_creator_list": ((0,), (11,)),
    "IProgressMonitor": ((10,), (99,)),
    "ITensor.allowed_formats": ALWAYS,
    "ITimingCache.combine": ((8,), (99,)),
    "ITimingCache.serialize": ((8,), (99,)),
    "LayerType.CONSTANT": ALWAYS,
    "LayerType.ELEMENTWISE": ALWAYS,
    "MemoryPoolType.TACTIC_DRAM": ((8, 6), (99,)),
    "MemoryPoolType.WORKSPACE": ((8, 4), (99,)),
    "NetworkDefinitionCreationFlag.EXPLICIT_BATCH": ((0,), (11,)),
    "NetworkDefinitionCreationFlag.STRONGLY_TYPED": ((10,), (99,)),
    "OnnxParser.get_error": ALWAYS,
    "OnnxParser.num_errors": ALWAYS,
    "OnnxParser.parse": ALWAYS,
    "OnnxParser.parse_from_file": ((8,), (99,)),
    "Runtime.deserialize_cuda_engine": ALWAYS,
    "TacticSource.CUBLAS": ((7, 2), (11,)),
    "TacticSource.CUBLAS_LT": ((7, 2), (11,)),
    "TacticSource.CUDNN": ((8,), (11,)),
    "TacticSource.EDGE_MASK_CONVOLUTIONS": ((8, 4), (99,)),
    "TensorFormat.CHW2": ALWAYS,
    "TensorFormat.CHW4": ALWAYS,
    "TensorFormat.HWC8": ALWAYS,
    "TensorFormat.LINEAR": ALWAYS,
}
# A trunk, then a decode that multiplies by anchors, through the parser's broadcast, and casts indices.
_LAYERS = (
    ("conv", "ELEMENTWISE", ["picture"], "features"),
    ("anchors", "CONSTANT", [], "anchor values"),
    ("(Unnamed Layer* 2) [Shuffle]", "ELEMENTWISE", ["anchor values"], "broadcast"),
    ("fp32/decode", "ELEMENTWISE", ["features", "broadcast"], "boxes"),
    ("fp32/rank", "ELEMENTWISE", ["boxes"], "int indices"),
    ("fp32/cast", "ELEMENTWISE", ["int indices"], "classes"),
    ("sigmoid", "ELEMENTWISE", ["features"], "scores"),
)
Gpu = collections.namedtuple("Gpu", "name capability total_bytes free_bytes integrated multiprocessors")
Gpu.__new__.__defaults__ = (8,)


def has(name, version):
    first, lost = SURFACE[name]
    return first <= tuple(map(int, version.split("."))) < lost


class Stage:
    """The script, and the journal in which each child leaves what it was asked for."""

    def __init__(self, folder):
        self.folder, self.graph = Path(folder), ""
        self.script = json.loads((self.folder / "script.json").read_text())

    def record(self, **entry):
        with (self.folder / "journal").open("a") as journal:
            journal.write(json.dumps(dict(entry, pid=os.getpid(), graph=self.graph)) + "\n")

    def freeable(self, name, native):
        """Gives it the `__exit__` by which TensorRT 7 destroys an object."""
        type(native).__exit__ = lambda *_: self.record(freed=name)
        self.record(made=name)
        return native

    def reach(self, phase):
        """Acts out this phase's fault, or returns the name of one that the caller has to act out."""
        self.record(phase=phase)
        for number, fault in enumerate(self.script.get("faults", ())):
            done = self.folder / f"fault{number}"
            times = len(done.read_text()) if done.exists() else 0
            if fault["phase"] == phase and fault.get("graph", self.graph) == self.graph and times < fault["times"]:
                done.write_text("x" * (times + 1))
                return _act(fault["do"])
        return None


def _act(fault):
    if fault in ("kill", "abort", "freeze"):
        os.kill(os.getpid(), {"kill": signal.SIGKILL, "abort": signal.SIGABRT, "freeze": signal.SIGSTOP}[fault])
    hoard = []
    while fault == "starve" and len(hoard) < 100:
        hoard.append(b"x" * (4 << 20))
        time.sleep(0.005)
    time.sleep({"stall": 60, "slow": 0.7, "long": 7}.get(fault, 0))
    return None if fault in ("slow", "long", "freeze") else fault


def _members(owner, version):
    return [name.split(".")[1] for name in SURFACE if name.startswith(owner + ".") and has(name, version)]


def _limited(owner, version, **members):
    """An object with only this version's members. Like the bindings, it takes no new attributes."""
    known = _members(owner, version)

    def assign(self, name, value):
        getattr(self, name)
        setattr(type(self), name, value)

    members = {name: staticmethod(value) if callable(value) else value for name, value in members.items()}
    return type(owner, (), dict({name: members.get(name) for name in known}, __setattr__=assign))()


def _cache(version, data):
    entries = set(bytes(data).split())
    return _limited(
        "ITimingCache",
        version,
        serialize=lambda: b" ".join(sorted(entries)),
        combine=lambda other, _: entries.update(other.serialize().split()) or False,  # as 8.5 can
    )


def _network(trt, flags, asked):
    @functools.lru_cache(maxsize=None)  # noqa: UP033 - Python 3.6
    def tensor(name):
        return types.SimpleNamespace(name=name, dtype="int32" if name.startswith("int") else trt.float32)

    def layer(name, kind, inputs, output):
        return types.SimpleNamespace(
            name=name,
            type=getattr(trt.LayerType, kind),
            num_inputs=len(inputs),
            num_outputs=1,
            get_input=lambda index: tensor(inputs[index]),
            get_output=lambda index: tensor(output),
            set_output_type=lambda index, dtype: asked["fp32_outputs"].append(name),
        )

    asked.clear()
    asked.update(network_flags=flags, fp32_outputs=[], flags=["TF32"], pools={}, shapes={})
    layers = [layer(*row) for row in _LAYERS]
    outputs = asked["outputs"] = ["boxes", "scores"]
    network = type("INetworkDefinition", (), {"num_outputs": property(lambda _: len(outputs))})()
    vars(network).update(
        layers=layers,
        num_layers=len(layers),
        get_layer=layers.__getitem__,
        mark_output=lambda given: outputs.append(given.name),
        unmark_output=lambda given: outputs.remove(given.name),
        get_input=lambda index: tensor("picture"),
        get_output=lambda index: tensor(outputs[index]),
    )
    return network


def _config(version, asked, caches):
    return _limited(
        "IBuilderConfig",
        version,
        set_flag=lambda flag: asked["flags"].append(flag.name),
        clear_flag=lambda flag: asked["flags"].remove(flag.name),
        set_memory_pool_limit=lambda pool, size: asked["pools"].update({pool.name: size >> 20}),
        set_tactic_sources=lambda mask: asked.update(sources=mask),
        create_timing_cache=lambda data: _cache(version, data),
        set_timing_cache=lambda cache, _: caches.append(cache) or True,
        get_timing_cache=lambda: caches[-1],
        add_optimization_profile=lambda profile: asked.update(profile=True),
        set_calibration_profile=lambda profile: True,
        can_run_on_DLA=lambda layer: layer.name == "conv",
        set_device_type=lambda layer, device: None,
    )


def _builder(trt, stage, logger):
    version, asked, caches = trt.__version__, {}, []

    def build(network, config):
        asked["fp32_layers"] = [layer.name for layer in network.layers if hasattr(layer, "precision")]
        asked["workspace"] = asked["pools"].get("WORKSPACE") or config.max_workspace_size >> 20
        edges = [network.get_input(0)] + [network.get_output(index) for index in range(network.num_outputs)]
        asked["halved"] = [each.name for each in edges if each.dtype == trt.float16 and each.allowed_formats]
        calibrator = getattr(config, "int8_calibrator", None)
        asked["calibration"] = calibrator and calibrator.read_calibration_cache().decode()
        asked["timings"] = caches[-1].serialize().decode().split() if caches else None
        stage.record(asked=asked)
        if getattr(config, "progress_monitor", None):
            config.progress_monitor.phase_start("Timing graph nodes", None, 7)
            config.progress_monitor.step_complete("Timing graph nodes", 0)
        else:
            print("[TRT] [V] After concat removal: 7 layers" + "\n[TRT] [V] ==== Computing costs for " * 2, flush=True)
        print("\n".join(stage.script.get("warnings", ())), flush=True)
        for layer in stage.script.get("timed", ()):
            caches[-1].combine(_cache(version, layer.encode()), False)
            logger.log("V", "--------------- Timing Runner: next (CaskConvolution)")
        error = stage.reach("build")
        if error:
            return print("[TRT] [E] " + error, flush=True)
        if caches:
            caches[-1].combine(_cache(version, stage.graph.encode()), False)
        fused = "" if "boxes" in asked["outputs"] else "fused"
        return "engine of {} {}{}".format(stage.graph, fused, "." * stage.script.get("padding", 0)).encode()

    def build_engine(network, config):
        plan = build(network, config)
        memory = type("IHostMemory", (bytes,), {})
        engine = type("ICudaEngine", (), {"serialize": lambda _: stage.freeable("plan", memory(plan))})
        return plan and stage.freeable("engine", engine())

    def set_shape(name, *shapes):
        asked["shapes"][name] = shapes

    stage.reach("start")
    return _limited(
        "Builder",
        version,
        create_network=lambda flags: stage.freeable("network", _network(trt, flags, asked)),
        create_builder_config=lambda: stage.freeable("config", _config(version, asked, caches)),
        create_optimization_profile=lambda: _limited("IOptimizationProfile", version, set_shape=set_shape),
        build_serialized_network=build,
        build_engine=build_engine,
        num_DLA_cores=2,
    )


def _parser(version, stage):
    errors = []

    def parse(data):
        stage.graph = data.decode("latin-1").split()[0]
        errors.append(stage.reach("parse"))
        return not errors[0]

    return _limited(
        "OnnxParser",
        version,
        parse=parse,
        parse_from_file=lambda path: parse(Path(path).read_bytes()),
        num_errors=1,
        get_error=lambda index: types.SimpleNamespace(desc=lambda: errors[index]),
    )


class _Logger:
    ERROR, VERBOSE = 1, 4

    def __init__(self, level):
        pass

    def log(self, severity, message):
        print(f"[TRT] [{severity}] {message}", flush=True)


def _replace(name, **members):
    package, _, last = ("trtfit.board." + name).rpartition(".")
    module = sys.modules[package + "." + last] = types.SimpleNamespace(**members)
    setattr(importlib.import_module(package), last, module)


def install(trt, folder):
    """Fills the module `trt`, and puts stand-ins in place of the modules that would use the GPU."""
    stage = Stage(folder)
    version = trt.__version__ = stage.script["version"]
    trt.float32, trt.float16 = "float32", "float16"
    for owner in {
        name.split(".")[0] for name in SURFACE if name.split(".")[0].endswith(("Flag", "Type", "Source", "Format"))
    }:
        if _members(owner, version):
            setattr(trt, owner, enum.IntEnum(owner, _members(owner, version), start=0))
    for name in SURFACE:
        if "." not in name and has(name, version):
            setattr(trt, name, type(name, (), {}))
    creators = [types.SimpleNamespace(name=name) for name in stage.script["plugins"]]
    trt.Logger = _Logger
    trt.init_libnvinfer_plugins = lambda logger, namespace: True
    trt.get_plugin_registry = lambda: _limited(
        "IPluginRegistry", version, all_creators=creators, plugin_creator_list=creators
    )
    trt.Builder = lambda logger: stage.freeable("builder", _builder(trt, stage, logger))
    trt.OnnxParser = lambda network, logger: stage.freeable("parser", _parser(version, stage))
    trt.Runtime = lambda logger: _limited("Runtime", version, deserialize_cuda_engine=lambda plan: plan)

    def prove(phase, plan):
        stage.graph = plan.decode().split()[2]
        return stage.reach(phase)

    _replace("device.cuda", gpu=lambda measure_free=True: stage.script["gpu"] and Gpu(*stage.script["gpu"]))
    _replace("device.nvrtc", find=lambda: stage.script.get("nvrtc"))
    verdict = dict(
        {"unproved": None, "margin": 9, "path": "graph", "slower": None, "milliseconds": None},
        **stage.script.get("verdict", {}),
    )

    def prove_engine(bundle, variant, plan, precision, cache, dla):
        stage.record(proved_for_dla=dla)
        return types.SimpleNamespace(wrong=prove("prove", plan), **verdict)

    def prove_fused(bundle, variant, plan, precision, cache):
        own = dict(verdict, **stage.script.get("fused_verdict", {}))
        return types.SimpleNamespace(wrong=prove("prove fused", plan), **own)

    _replace(
        "proving",
        engine=prove_engine,
        fused=prove_fused,
        nms_stage=lambda bundle, variant, plan, precision: prove("stage", plan),
    )
    if "timed" in stage.script:  # so that each of those layers takes long enough
        importlib.import_module("trtfit.board.building.timings").SAVE_SECONDS = 0
    stage.reach("import")
