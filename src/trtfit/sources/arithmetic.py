"""What detectors' own post-processing computes, in NumPy, for the originals that conversions are held to."""

import numpy as np


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)  # cannot overflow


def softmax(logits: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def corners(boxes: np.ndarray) -> np.ndarray:
    """x1, y1, x2, y2 from centre and size, [N, 4]."""
    centres, halves = boxes[:, :2], boxes[:, 2:] / 2
    return np.concatenate([centres - halves, centres + halves], axis=1)
