"""How a tensor [batch, channels, rows, columns] at an engine's edge lies in memory."""

from typing import NamedTuple, Sequence, Tuple

import numpy as np


class Layout(NamedTuple):
    lanes: int = 1  # so many channels of a cell lie side by side, and their number is filled up to a multiple of it
    channels_last: bool = False  # all of them do

    def stored(self, shape: Sequence[int]) -> Tuple[int, int, int, int]:
        """The batch, the groups of channels, the cells and the channels of a group."""
        groups, cells = -(-shape[1] // self.lanes), int(np.prod(shape[2:]))
        return (
            (shape[0], 1, cells, groups * self.lanes) if self.channels_last else (shape[0], groups, cells, self.lanes)
        )

    def pack(self, array: np.ndarray) -> np.ndarray:
        batch, groups, cells, lanes = self.stored(array.shape)
        filled = np.zeros((batch, groups * lanes, cells), array.dtype)
        filled[:, : array.shape[1]] = array.reshape(batch, -1, cells)
        return filled.reshape(batch, groups, lanes, cells).swapaxes(2, 3)

    def unpack(self, stored: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        return stored.swapaxes(2, 3).reshape((shape[0], -1) + tuple(shape[2:]))[:, : shape[1]]


# By TensorRT's names. A Nano's convolutions work in pairs, and those on tensor cores with their channels last.
LAYOUTS = {"LINEAR": Layout(), "CHW2": Layout(2), "CHW4": Layout(4), "HWC8": Layout(8, True)}
