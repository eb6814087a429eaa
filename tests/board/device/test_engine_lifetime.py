"""TensorRT 7's bindings destroy an object only when told to, and keep no engine alive for its contexts."""

import gc
import types

import pytest
from support.emulated_gpu import emulate

from trtfit.board.device import cuda
from trtfit.board.device.adapter import running


@pytest.fixture
def install(monkeypatch, tmp_path):
    emulate(monkeypatch, tmp_path)
    freed = []

    class Native:
        num_bindings = 0

        def __init__(self, name):
            self.name = name

        def create_execution_context(self):
            return Native("context")

        def __exit__(self, *_):
            freed.append(self.name)

    def install(version):
        trt = types.SimpleNamespace(__version__=version, __name__="tensorrt", BuilderFlag=None)
        runtime = types.SimpleNamespace(deserialize_cuda_engine=lambda plan: Native("engine"))
        monkeypatch.setattr(running, "import_tensorrt", lambda: trt)
        monkeypatch.setattr(running, "_runtime", lambda: runtime)
        return freed

    return install


@pytest.mark.parametrize("in_a_cycle", [False, True])
def test_an_engine_is_freed_once_and_after_its_last_context(install, in_a_cycle):
    freed, engine = install("7.1.3.0"), running.Engine(b"")
    first, second = engine.context(), engine.context()
    second.owner = second if in_a_cycle else None
    del engine, first
    assert freed == ["context"]
    del second
    gc.collect()
    assert freed == ["context", "context", "engine"]


def test_later_versions_free_their_own(install):
    freed = install("8.0.1.6")
    running.Engine(b"").context()
    assert freed == []


def test_no_destructor_runs_once_cuda_has_failed(install, monkeypatch):
    freed = install("7.1.3.0")
    monkeypatch.setattr(cuda.driver(), "StreamQuery", lambda stream: 700)
    running.Engine(b"").context()
    assert freed == []
