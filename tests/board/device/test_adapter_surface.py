"""Holds the scripted TensorRT to the real bindings, so that what passes against it would pass against them."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.scripted_tensorrt import SURFACE, has

from trtfit.board.device import adapter

# Folders with a `tensorrt_bindings` package each: pip install --no-deps --target FOLDER tensorrt-cu12-bindings==10.3.0
BINDINGS = [folder for folder in os.environ.get("TRTFIT_TEST_BINDINGS", "").split(os.pathsep) if folder]
_LIST = """
import importlib, json, os, sys
sys.setdlopenflags(os.RTLD_LAZY)
trt = importlib.import_module(sys.argv[1])
def there(name):
    owner, _, member = name.rpartition(".")
    return hasattr(getattr(trt, owner, None) if owner else trt, member)
print(json.dumps([trt.__version__, list(filter(there, sys.argv[2:]))]))
"""


def assert_same_surface(module, environment):
    output = subprocess.check_output(
        [sys.executable, "-c", _LIST, module, *SURFACE], env=dict(os.environ, **environment)
    )
    version, names = json.loads(output.splitlines()[-1])
    assert set(names) == {name for name in SURFACE if has(name, version)}, version


def test_the_installed_tensorrt():
    if adapter.installed() != "tensorrt":
        pytest.skip("needs the tensorrt package")
    assert_same_surface("tensorrt", {})


@pytest.mark.parametrize("folder", BINDINGS)
def test_bindings_without_their_libraries(folder, tmp_path):
    """The bindings import against empty libraries, as long as nothing calls into those."""
    (extension,) = Path(folder).glob("tensorrt_bindings/tensorrt*.so")
    dynamic = subprocess.check_output(["readelf", "-d", str(extension)]).decode()
    symbols = subprocess.check_output(["nm", "-D", "--undefined-only", str(extension)]).decode()
    names = re.findall(r"(?m) U ((?:create|get|init)\w*[A-Z]\w*|\w*nvinfer\w*)$", symbols)
    (tmp_path / "empty.c").write_text("".join("long {}(void) {{ return 0; }}\n".format(name) for name in names))
    for library in re.findall(r"\[(libnv[^]]*)\]", dynamic):
        subprocess.check_call(["gcc", "-shared", "-fPIC", "-o", library, "empty.c"], cwd=str(tmp_path))
    assert_same_surface("tensorrt_bindings", {"PYTHONPATH": folder, "LD_LIBRARY_PATH": str(tmp_path)})
