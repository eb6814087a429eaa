"""One process's work for the referee: parses, builds and runs a job in a real TensorRT. Runs on Python 3.6."""

import ctypes
import multiprocessing
import os
import signal

import numpy as np

from support.jobs import model_bytes, unpack

_ARENA_BYTES = 64 << 20
_CHECKSUM_BYTES = 32  # before a timing cache that trtfit wrote
_PARSES_PER_TWIN = 500  # the binding never frees a parser


class Judge:
    """`parser` names a library to use in place of TensorRT's own parser, an operator it knows, and one it lacks."""

    def __init__(self, parser=None, timings=None):
        if parser:
            ctypes.CDLL(parser["library"], os.RTLD_GLOBAL)  # the binding takes the first that has the symbols
        try:
            import tensorrt as trt
        except ImportError:
            import tensorrt_rtx as trt
        self.trt, self.rtx, self.errors = trt, trt.__name__ == "tensorrt_rtx", []
        errors = self.errors

        class Logger(trt.ILogger):
            def log(self, severity, text):
                if int(severity) <= int(trt.ILogger.ERROR):
                    errors.append(text)

        self.logger = Logger()
        self.builder = trt.Builder(self.logger)
        self.arena, self.timings, self.cache = None, timings, None
        self.selector = _first_tactic(trt) if hasattr(trt, "IAlgorithmSelector") else None
        if parser:
            knows = trt.OnnxParser(self._network(), self.logger).supports_operator
            if not knows(parser["knows"]) or knows(parser["lacks"]):
                raise RuntimeError("the parser in use should know {knows} and lack {lacks}".format(**parser))

    def _network(self):
        return self.builder.create_network(0 if self.rtx else 1)

    def parse(self, job):
        """The network, and the facts about it."""
        del self.errors[:]
        network = self._network()
        parser = self.trt.OnnxParser(network, self.logger)
        try:
            parsed = parser.parse(model_bytes(job))
        except Exception as error:  # an old parser lets its own exceptions out, which ends a C++ program
            return None, {"parses": False, "error": self._said(f"throws {error!r}")}
        if not parsed:
            said = [parser.get_error(index).desc() for index in range(parser.num_errors)]
            return None, {"parses": False, "error": self._said(*said[:1])}
        self.parser = parser  # which owns the network's weights
        found = {tensor.name: _shape(tensor) for tensor in map(network.get_output, range(network.num_outputs))}
        for name, expected in job.get("shapes", {}).items():
            if not _fits(found.get(name), expected):
                said = f"shape {found.get(name)} in place of {expected}"
                return network, {"parses": True, "shaped": False, "error": self._said(said)}
        return network, {"parses": True}

    def _said(self, *more):
        return " | ".join(text[-300:] for text in self.errors[:1] + list(more))

    def build(self, job, hasty):
        """A hasty build takes each layer's first tactic, and so compiles and times no others."""
        network, facts = self.parse(job)
        if network is None:
            return facts
        inputs = {name: unpack(packed) for name, packed in job.get("inputs", {}).items()}
        plan = self.builder.build_serialized_network(network, self._config(network, inputs, hasty))
        if plan is None:
            return {"builds": False, "error": self._said(*self.errors[1:2])}
        if self.rtx or "outputs" not in job:
            return {"builds": True}
        actual = self._run(plan, inputs)
        for name, packed in job["outputs"].items():
            wrong = difference(unpack(packed), actual.get(name))
            if wrong:
                return {"builds": True, "computes": False, "error": self._said(wrong)}
        return {"builds": True, "computes": True}

    def _config(self, network, inputs, hasty):
        trt, config = self.trt, self.builder.create_builder_config()
        if self.rtx:
            config.num_compute_capabilities = 1
            config.set_compute_capability(trt.ComputeCapability.SM86, 0)
        else:
            config.set_tactic_sources(0)
            config.clear_flag(trt.BuilderFlag.TF32)
            config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, 256 << 20)
            for flag in _flags_needed(trt, network):
                config.set_flag(flag)
            if hasty and self.selector is not None:
                config.algorithm_selector = self.selector
            else:
                self._share_timings(config)
        profile = self.builder.create_optimization_profile()
        for tensor in map(network.get_input, range(network.num_inputs)):
            data = inputs.get(tensor.name)
            if data is not None and tensor.is_shape_tensor:
                profile.set_shape_input(tensor.name, *[[int(number) for number in data.ravel()]] * 3)
            elif data is not None and -1 in tuple(tensor.shape):
                profile.set_shape(tensor.name, *[data.shape] * 3)
        config.add_optimization_profile(profile)
        return config

    def _share_timings(self, config):
        if self.cache is None and self.timings:
            with open(self.timings, "rb") as file:
                self.cache = config.create_timing_cache(file.read()[_CHECKSUM_BYTES:])
        if self.cache is None:
            self.cache = config.create_timing_cache(b"")
        config.set_timing_cache(self.cache, True)

    def _run(self, plan, inputs):
        """All tensors lie in pinned host memory, which the GPU reads in place."""
        trt, cuda = self.trt, ctypes.CDLL("libcuda.so.1")
        runtime = trt.Runtime(self.logger)
        engine = runtime.deserialize_cuda_engine(plan)
        context = engine.create_execution_context()
        if self.arena is None:
            address = ctypes.c_void_p()
            if cuda.cuMemAllocHost_v2(ctypes.byref(address), ctypes.c_size_t(_ARENA_BYTES)):
                raise MemoryError("no pinned memory")
            self.arena = np.frombuffer((ctypes.c_char * _ARENA_BYTES).from_address(address.value), np.uint8)
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        room = _ARENA_BYTES // len(names) // 4096 * 4096
        slots = {name: self.arena[index * room : (index + 1) * room] for index, name in enumerate(names)}
        types = {"FLOAT": "f4", "HALF": "f2", "INT8": "i1", "UINT8": "u1", "INT32": "i4", "INT64": "i8", "BOOL": "?"}
        views = {name: slots[name].view(types[engine.get_tensor_dtype(name).name]) for name in names}
        outputs = [name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.OUTPUT]
        shapes, allocators = {}, []

        class Allocator(trt.IOutputAllocator):
            def reallocate_output(self, name, memory, size, alignment):
                return slots[name].ctypes.data

            def notify_shape(self, name, shape):
                shapes[name] = tuple(shape)

        for name in names:
            context.set_tensor_address(name, slots[name].ctypes.data)
            if name not in outputs:
                views[name][: inputs[name].size] = inputs[name].ravel()
                if -1 in tuple(engine.get_tensor_shape(name)):
                    context.set_input_shape(name, inputs[name].shape)
        for name in outputs:
            slots[name][:65536] = 0x55  # so that the last job's answer cannot pass for this one's
            shapes[name] = tuple(context.get_tensor_shape(name))
            if -1 in shapes[name]:
                allocators.append(Allocator())
                context.set_output_allocator(name, allocators[-1])
        ran = context.execute_async_v3(0)
        if cuda.cuCtxSynchronize():
            raise RuntimeError("CUDA failed")
        known = [name for name in outputs if ran and -1 not in shapes[name]]
        return {name: views[name][: int(np.prod(shapes[name]))].reshape(shapes[name]).copy() for name in known}


def _flags_needed(trt, network):
    """A graph that holds a lower precision builds only with that precision's flag, which its bundle then sets."""
    layers = [network.get_layer(index) for index in range(network.num_layers)]
    if any(layer.type in (trt.LayerType.QUANTIZE, trt.LayerType.DEQUANTIZE) for layer in layers):
        yield trt.BuilderFlag.INT8
    if any(layer.output_type_is_set(0) and layer.get_output_type(0) == trt.float16 for layer in layers):
        yield trt.BuilderFlag.FP16


def _first_tactic(trt):
    class Selector(trt.IAlgorithmSelector):
        def select_algorithms(self, context, choices):
            return [0] if choices else []

        def report_algorithms(self, contexts, choices):
            pass

    return Selector()


def _shape(tensor):
    try:
        return list(tensor.shape)
    except ValueError:  # its rank is -1, after an error in some layer
        return None


def _fits(found, expected):
    return (
        found is not None
        and len(found) == len(expected)
        and all(-1 in (size, expected[axis]) or size == expected[axis] for axis, size in enumerate(found))
    )


def difference(expected, actual):
    """How the answer is wrong, or None."""
    if actual is None:
        return "gives no answer"
    if actual.shape != expected.shape:
        return f"gives shape {list(actual.shape)} in place of {list(expected.shape)}"
    slack = 2e-2 if expected.dtype == np.float16 else 2e-3
    wrong = ~np.isclose(actual.astype("f8"), expected.astype("f8"), slack, slack / 10, equal_nan=True).ravel()
    if not wrong.any():
        return None
    first = (data.ravel()[wrong.argmax()] for data in (actual, expected))
    return "gives {:.5g} in place of {:.5g}; {} of {} wrong".format(*map(float, first), wrong.sum(), wrong.size)


class Twin:
    """Parses in a fork of this process. A crash then costs a new fork, and not the seconds of a new builder."""

    def __init__(self, judge, seconds):
        self.judge, self.seconds, self.pid, self.pipe, self.parsed = judge, seconds, None, None, 0

    def parse(self, job):
        """The facts. A crash counts only if it happens in a fresh fork, since an earlier job may have done the harm."""
        if self.pid is None:
            self._fork()
        self.parsed += 1
        try:
            self.pipe.send(job)
            answered = self.pipe.poll(self.seconds)
            facts = self.pipe.recv() if answered else {"parses": False, "error": "hangs"}
        except (EOFError, OSError):
            fresh = self.parsed == 1
            self.stop()
            return {"parses": False, "error": "crashes"} if fresh else self.parse(job)
        if not answered or self.parsed >= _PARSES_PER_TWIN:
            self.stop()
        return facts

    def _fork(self):
        self.pipe, far_end = multiprocessing.Pipe()
        self.pid, self.parsed = os.fork(), 0
        if self.pid == 0:
            try:
                self.pipe.close()
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                while True:
                    job = far_end.recv()
                    signal.alarm(int(self.seconds) + 2)  # so that it cannot hang on after its parent
                    far_end.send(self.judge.parse(job)[1])
                    signal.alarm(0)
            finally:
                os._exit(1)
        far_end.close()

    def stop(self):
        if self.pid is not None:
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
            self.pipe.close()
            self.pid = None
