import contextlib

import pytest
from support.build_rig import Rig
from support.fleet import Fleet


@pytest.fixture
def fleet(tmp_path):
    with contextlib.closing(Fleet(tmp_path / "fleet")) as made:
        yield made


@pytest.fixture
def networked(tmp_path):
    with contextlib.closing(Fleet(tmp_path / "fleet", real_sshd=True)) as made:
        yield made


@pytest.fixture
def pc(tmp_path):
    """Its `bundle` is a small one, for the scripted TensorRT."""
    return Rig(tmp_path / "pc")
