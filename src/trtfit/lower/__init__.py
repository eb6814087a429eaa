"""A Detector and a target in, ONNX graphs out."""
