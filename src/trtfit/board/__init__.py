"""All that runs on the machine with the GPU.

It is copied into every bundle, so it runs on Python 3.6, needs only NumPy and TensorRT, and of trtfit imports only
`core`.
"""
