"""Runs graphs in ONNX Runtime, as written."""

import threading
from collections.abc import Mapping

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime

from ..core.errors import Refused

MAX_LOOPING_SECONDS = 60
NEWEST_IR_VERSION = 10  # later ones only add types, and ONNX Runtime refuses versions it has not heard of
onnxruntime.set_default_logger_severity(4)


class CannotRun(Refused):
    """ONNX Runtime does not take the graph, or fails on it."""


class Session:
    def __init__(self, model: ir.Model | onnx.ModelProto, threads: int = 0) -> None:
        proto = ir.to_proto(model) if isinstance(model, ir.Model) else model
        proto.ir_version = min(proto.ir_version, NEWEST_IR_VERSION)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # The graph's own order, which frees tensors early.
        options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
        options.log_severity_level = 4
        options.intra_op_num_threads = threads
        options.enable_cpu_mem_arena = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if isinstance(model, ir.Model) and (folder := _weights_folder(model)):
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
        self._has_loops = any(node.op_type in ("Loop", "If") for node in proto.graph.node)  # an If may hold one
        data = proto.SerializeToString()
        del proto
        try:
            self._session = onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # its errors share no base class
            raise CannotRun(f"ONNX Runtime cannot load the model: {error}") from None
        self.outputs: list[str] = [output.name for output in self._session.get_outputs()]

    def __call__(self, feeds: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        options = onnxruntime.RunOptions()
        alarm = threading.Timer(MAX_LOOPING_SECONDS, setattr, (options, "terminate", True))
        if self._has_loops:
            alarm.start()
        try:
            results = self._session.run(None, dict(feeds), options)
        except Exception as error:
            reason = f"a Loop has not ended after {MAX_LOOPING_SECONDS} s" if options.terminate else error
            raise CannotRun(f"ONNX Runtime cannot run the model: {reason}") from None
        finally:
            alarm.cancel()
        # ONNX Runtime 1.23 hands an input back as a view that does not keep it alive.
        return [
            np.array(feeds[name]) if name in feeds else data for name, data in zip(self.outputs, results, strict=True)
        ]


def _weights_folder(model: ir.Model) -> str | None:
    tensors = (value.const_value for value in model.graph.initializers.values())
    return next((str(tensor.base_dir) for tensor in tensors if isinstance(tensor, ir.ExternalTensor)), None)
