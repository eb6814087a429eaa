"""The machine itself: CUDA, NVRTC, TensorRT's versions, memory and processes."""
