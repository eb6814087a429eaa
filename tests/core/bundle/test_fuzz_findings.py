"""Inputs with which tools/fuzz once broke a reader."""

import pytest

from trtfit.core.bundle import manifest
from trtfit.core.errors import BadInput
from trtfit.core.spec import Selection


def test_a_manifest_number_too_large_for_a_float():
    text = manifest.dumps(manifest.Manifest("rtx", "rtx", "a.onnx", "SSD", (), selection=Selection(0.25, 0.5)))
    with pytest.raises(BadInput, match="damaged"):
        manifest.loads(text.replace("0.25", "9" * 400).encode())
