"""All that runs on the machine with the GPU.

This package is copied into every bundle, so it runs on Python 3.6, needs only NumPy and TensorRT, and imports
nothing from the rest of trtfit.
"""

__version__ = "0.1.0"
