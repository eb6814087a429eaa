"""The scripted TensorRT with engines that compute, so that the proof, `run` and `bench` are the real ones.

An engine is its ONNX file, which ONNX Runtime runs in another Python, since Python 3.6 has none. There are no plugins.
The script's "shift" is added to every box, as a faulty GPU might.
"""

import functools
import json
import pickle
import subprocess
import sys
import tempfile
import types
from pathlib import Path

_TYPES = {"tensor(float)": ("FLOAT", "f4"), "tensor(int32)": ("INT32", "i4")}


def install(trt, folder, python):
    from support import scripted_tensorrt as scripted

    scripted._replace = lambda name, **members: None
    scripted.install(trt, folder)
    scripted_builder, files = trt.Builder, {}

    def parse(data):
        files.update({"graph": data, "model.onnx": Path("model.onnx").read_bytes() if b"model.onnx" in data else b""})
        return True

    def builder(logger):
        made, plan = scripted_builder(logger), lambda: pickle.dumps(files, 3)
        if hasattr(made, "build_serialized_network"):
            build = made.build_serialized_network
            made.build_serialized_network = staticmethod(lambda *given: build(*given) and plan())
        else:
            memory = type("IHostMemory", (bytes,), {"__exit__": lambda *_: None})
            made.build_engine = staticmethod(lambda *_: _Native(serialize=lambda: memory(plan())))
        return made

    shift = json.loads(Path(folder, "script.json").read_text()).get("shift", 0)
    trt.Builder, trt.OnnxParser = builder, lambda network, logger: _Native(parse=parse)
    trt.Runtime = lambda logger: _Native(deserialize_cuda_engine=lambda plan: _Engine(plan, python, shift))


class _Native(types.SimpleNamespace):
    def __exit__(self, *_):
        pass


class _Engine(_Native):
    """With numbered bindings. It is its own execution context."""

    def __init__(self, plan, python, shift):
        self._runner = subprocess.Popen([python, "-I", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._ports, self._shift, self._batch = self._ask(pickle.loads(plan)), shift, -1
        self._answer = functools.lru_cache(8)(self._ask)  # the proof and `bench` repeat their pictures
        self.num_bindings = len(self._ports)
        self.get_binding_name = lambda index: self._ports[index][0]
        self.get_binding_dtype = lambda index: _TYPES[self._ports[index][1]][0]
        self.binding_is_input = lambda index: self._ports[index][3]
        self.create_execution_context = lambda: _Native(
            **{name: getattr(self, name) for name in ("get_binding_shape", "set_binding_shape", "execute_async_v2")}
        )

    def get_binding_shape(self, index):
        return tuple(size if isinstance(size, int) else self._batch for size in self._ports[index][2])

    def set_binding_shape(self, index, shape):
        self._batch = shape[0]

    def execute_async_v2(self, addresses, stream):
        import numpy as np

        from support.emulated_gpu import array_at
        from trtfit.board.device import cuda

        kinds = [(self.get_binding_shape(index), _TYPES[port[1]][1]) for index, port in enumerate(self._ports)]
        arrays = {port[0]: array_at(addresses[index], *kinds[index]) for index, port in enumerate(self._ports)}

        def run():
            for part in [slice(item, item + 1) for item in range(self._batch)] or [slice(None)]:
                fed = [(name, arrays[name][part]) for name, *_, is_input in self._ports if is_input]
                for name, data in self._answer(tuple((name, array.shape, array.tobytes()) for name, array in fed)):
                    arrays[name][part].flat = np.frombuffer(data, arrays[name].dtype)
                    arrays[name][part] += self._shift if name == "boxes" else 0

        cuda.driver().submit(stream, run)
        return True

    def _ask(self, request):
        pickle.dump(request, self._runner.stdin, 3)
        self._runner.stdin.flush()
        return pickle.load(self._runner.stdout)


def _serve():
    import numpy as np
    import onnxruntime

    def reply(message):
        pickle.dump(message, sys.stdout.buffer, 3)
        sys.stdout.buffer.flush()

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    with tempfile.TemporaryDirectory() as folder:
        for name, data in pickle.load(sys.stdin.buffer).items():
            Path(folder, name).write_bytes(data)
        session = onnxruntime.InferenceSession(str(Path(folder, "graph")), options)
    inputs, outputs = session.get_inputs(), session.get_outputs()
    reply([(port.name, port.type, port.shape, port in inputs) for port in inputs + outputs])
    while sys.stdin.buffer.peek(1):
        feeds = {name: np.frombuffer(data, "f4").reshape(shape) for name, shape, data in pickle.load(sys.stdin.buffer)}
        reply([(outputs[index].name, array.tobytes()) for index, array in enumerate(session.run(None, feeds))])


if __name__ == "__main__":
    _serve()
