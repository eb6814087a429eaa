"""`rows.npz`: where a fused engine's runtime finds each box's numbers, and what they are measured from."""

import io
from pathlib import Path

import numpy as np

from ..errors import BadInput
from ..fusion import Fusion
from ..steps.decoding import Rows, fits


def dump_rows(rows: Rows) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, places=rows.places, priors=rows.priors)
    return buffer.getvalue()


def load_rows(path: Path, fusion: Fusion, count: int) -> Rows:
    """`count` is the graph's number of boxes."""
    with np.load(str(path), allow_pickle=False) as arrays:
        rows = Rows(arrays["places"], arrays["priors"])
    if not fits(fusion, rows) or len(rows.priors) != count:
        raise BadInput("{} does not fit the manifest's `fusion`. Copy the bundle again, or convert again.".format(path))
    return rows
