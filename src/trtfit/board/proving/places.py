"""Fills a batch with the probe and with a picture unlike it, so that a fault in any one place shows."""

from typing import List

import numpy as np

from ...core.spec import InputSpec


def patterns(size: int) -> List[List[bool]]:
    """For each run, the places that get the probe. Each place has it once while any other has the decoy."""
    bits = range(max((size - 1).bit_length(), 1))
    return [[(place >> bit & 1) == side for place in range(size)] for bit in bits for side in (0, 1)]


def decoy(picture: np.ndarray, spec: InputSpec) -> np.ndarray:
    """The picture on its side, at a size that the network does not take and in the other shape."""
    turned = picture.transpose(1, 0, 2)[::-1]
    stretch = (0.9, 1.7) if picture.shape[1] * spec.height > picture.shape[0] * spec.width else (1.7, 0.9)
    width, height = int(spec.width * stretch[0]) + 1, int(spec.height * stretch[1]) + 1
    rows, columns = (np.arange(new) * old // new for new, old in zip((height, width), turned.shape))
    return np.ascontiguousarray(turned[rows][:, columns])
