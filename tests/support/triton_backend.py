"""A model for Triton's Python backend, in the place of the TensorRT engine: it runs model.onnx in ONNX Runtime."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import triton_python_backend_utils as backend


class TritonPythonModel:
    def initialize(self, args):
        self.session = onnxruntime.InferenceSession(str(Path(__file__).with_name("model.onnx")))
        config = json.loads(args["model_config"])
        self.input, self.outputs = config["input"][0]["name"], config["output"]
        self.batched = config["max_batch_size"] > 0

    def execute(self, requests):
        """As one batch, as the TensorRT backend does; and like that one, it holds the graph to the config."""
        parts = [backend.get_input_tensor_by_name(request, self.input).as_numpy() for request in requests]
        names = [output["name"] for output in self.outputs]
        results = self.session.run(names, {self.input: np.concatenate(parts)})
        for output, data in zip(self.outputs, results, strict=True):
            assert data.dtype == backend.triton_string_to_numpy(output["data_type"])
            assert list(data.shape[self.batched :]) == output["dims"]
        ends = np.cumsum([len(part) for part in parts])[:-1]
        answers = zip(*(np.split(data, ends) for data in results), strict=True)
        return [backend.InferenceResponse(list(map(backend.Tensor, names, answer))) for answer in answers]
