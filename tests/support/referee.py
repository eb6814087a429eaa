"""Asks a real TensorRT what it makes of many small models. Needs only Python 3.6, NumPy and TensorRT.

    python referee.py JOBS.json.xz RECORD.json [--workers N] [--seconds S]

A job is a model, perhaps with inputs and expected outputs, and a `build` rank (0 first; absent: parse only). The record
says for each whether it `parses`, `builds` and `computes` rightly; what time did not allow is left out. A
record that is already there is added to.
"""

import argparse
import base64
import collections
import ctypes
import json
import lzma
import multiprocessing
import os
import threading
import time

import numpy as np

_ARENA_BYTES = 64 << 20
_JOB_SECONDS = 40


def pack(array):
    return [array.dtype.str, list(array.shape), base64.b64encode(array.tobytes()).decode()]


def unpack(packed):
    return np.frombuffer(base64.b64decode(packed[2]), packed[0]).reshape(packed[1])


class _Judge:
    def __init__(self):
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
        self.arena = None

    def __call__(self, job, build, report):
        trt = self.trt
        del self.errors[:]
        network = self.builder.create_network(0 if self.rtx else 1)
        parser = trt.OnnxParser(network, self.logger)
        if not parser.parse(base64.b64decode(job["model"])):
            said = [parser.get_error(index).desc() for index in range(parser.num_errors)]
            return report(parses=False, error=" | ".join(self.errors[:1] + said[:1])[:600])
        report(parses=True)
        if not build:
            return None
        inputs = {name: unpack(packed) for name, packed in job.get("inputs", {}).items()}
        plan = self.builder.build_serialized_network(network, self._config(network, inputs))
        if plan is None:
            return report(builds=False, error=" | ".join(self.errors[:2])[:600])
        report(builds=True)
        if not self.rtx and "outputs" in job:
            actual = self._run(plan, inputs)
            report(computes=all(_same(unpack(packed), actual.get(name)) for name, packed in job["outputs"].items()))
        return None

    def _config(self, network, inputs):
        trt, config = self.trt, self.builder.create_builder_config()
        if self.rtx:
            config.num_compute_capabilities = 1
            config.set_compute_capability(trt.ComputeCapability.SM86, 0)
        else:
            config.set_tactic_sources(0)
            config.clear_flag(trt.BuilderFlag.TF32)
            config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, 256 << 20)
        profile = self.builder.create_optimization_profile()
        for tensor in map(network.get_input, range(network.num_inputs)):
            data = inputs.get(tensor.name)
            if data is not None and tensor.is_shape_tensor:
                profile.set_shape_input(tensor.name, *[[int(number) for number in data.ravel()]] * 3)
            elif data is not None and -1 in tuple(tensor.shape):
                profile.set_shape(tensor.name, *[data.shape] * 3)
        config.add_optimization_profile(profile)
        return config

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


def _same(expected, actual):
    if actual is None or actual.shape != expected.shape:
        return False
    slack = 2e-2 if expected.dtype == np.float16 else 2e-3
    return bool(np.allclose(actual.astype("f8"), expected.astype("f8"), slack, slack / 10, equal_nan=True))


def _serve(pipe):
    quiet = os.open(os.devnull, os.O_WRONLY)
    os.dup2(quiet, 1)
    os.dup2(quiet, 2)
    judge = _Judge()
    pipe.send(judge.trt.__version__)
    while True:
        job, build = pipe.recv()
        try:
            judge(job, build, lambda **facts: pipe.send(facts))
        except Exception as error:
            pipe.send({"raised": repr(error)[:300]})
            if "CUDA failed" in str(error):
                return
        pipe.send(None)


def _work(waiting, jobs, record, deadline):
    """Feeds one child process, and starts another when TensorRT takes it down."""
    spawner, child, pipe = multiprocessing.get_context("spawn"), None, None

    def receive():
        if not pipe.poll(max(0, min(_JOB_SECONDS, deadline - time.time()))):
            raise TimeoutError
        return pipe.recv()

    while time.time() < deadline:
        try:
            key, build = waiting.popleft()
        except IndexError:
            break
        facts = record["outcomes"].setdefault(key, {})
        if build and not facts.get("parses", True):
            continue
        try:
            if child is None:
                pipe, far_end = spawner.Pipe()
                child = spawner.Process(target=_serve, args=(far_end,), daemon=True)
                child.start()
                far_end.close()
                record["tensorrt"] = receive()
            pipe.send((jobs[key], build))
            for more in iter(receive, None):
                facts.update(more)
        except (EOFError, OSError) as error:
            if not isinstance(error, TimeoutError):
                facts["crashed"] = True
                facts.setdefault("builds" if facts.get("parses") else "parses", False)
            child.terminate()
            child = None
    if child is not None:
        child.terminate()


def judge(jobs, workers=1, seconds=600):
    """Parses every job first, and then builds them by rank."""
    ranked = sorted((job["build"], key) for key, job in jobs.items() if "build" in job)
    waiting = collections.deque([(key, False) for key in jobs] + [(key, True) for _, key in ranked])
    record = {"tensorrt": None, "outcomes": {}}
    arguments = (waiting, jobs, record, time.time() + seconds)
    threads = [threading.Thread(target=_work, args=arguments) for _ in range(workers)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return record


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs")
    parser.add_argument("record")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=3600)
    args = parser.parse_args()
    with lzma.open(args.jobs, "rt") as file:
        jobs = json.load(file)
    record = judge(jobs, args.workers, args.seconds)
    if os.path.exists(args.record):
        with open(args.record) as file:
            for key, facts in json.load(file)["outcomes"].items():
                record["outcomes"][key] = dict(facts, **record["outcomes"].get(key, {}))
    with open(args.record, "w") as file:
        json.dump(record, file, separators=(",", ":"), sort_keys=True)
    counts = collections.Counter(
        "{}={}".format(*fact) for facts in record["outcomes"].values() for fact in facts.items() if fact[0] != "error"
    )
    print("TensorRT {}, {} jobs: {}".format(record["tensorrt"], len(jobs), counts.most_common(12)))


if __name__ == "__main__":
    main()
