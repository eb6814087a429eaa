"""A Darknet .weights file: a short header, then every convolution's numbers with nothing between them."""

import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.errors import BadInput

EPSILON = 1e-5  # Darknet's, under the root of batch normalisation


class WeightsFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            major, minor = struct.unpack("<ii", file.read(8))
        self.header_bytes = 20 if major * 10 + minor >= 2 else 16  # the count of pictures seen grew to 64 bits
        self.count = max(path.stat().st_size - self.header_bytes, 0) // 4

    def read(self, start: int, count: int) -> np.ndarray:
        numbers = np.fromfile(self.path, "<f4", count, offset=self.header_bytes + 4 * start)
        if len(numbers) < count:
            raise BadInput(f"{self.path} changed while it was being read. Convert a copy that nothing is writing to.")
        return numbers


@dataclass(frozen=True)
class Kernel:
    """Where one convolution's numbers lie: biases; scales, means and variances if it is normalised; then weights."""

    start: int
    shape: tuple[int, int, int, int]
    normalised: bool
    line: int  # of its section

    @property
    def count(self) -> int:
        filters, channels, height, width = self.shape
        return self._vectors * filters + filters * channels * height * width

    @property
    def _vectors(self) -> int:
        return 4 if self.normalised else 1

    def weights(self, file: WeightsFile) -> np.ndarray:
        """With the normalisation folded in."""
        skipped = self._vectors * self.shape[0]
        weights = file.read(self.start + skipped, self.count - skipped).reshape(self.shape)
        weights *= self._gains_and_biases(file)[0].reshape(-1, 1, 1, 1)
        return weights

    def biases(self, file: WeightsFile) -> np.ndarray:
        return self._gains_and_biases(file)[1]

    def _gains_and_biases(self, file: WeightsFile) -> tuple[np.ndarray, np.ndarray]:
        vectors = file.read(self.start, self._vectors * self.shape[0]).reshape(self._vectors, -1)
        if not self.normalised:
            return np.ones_like(vectors[0]), vectors[0]
        biases, scales, means, variances = vectors.astype(float)
        gains = scales / np.sqrt(variances + EPSILON)
        return gains.astype(np.float32), (biases - means * gains).astype(np.float32)
