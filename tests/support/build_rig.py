"""A small bundle, and `trtfit build` on it with the scripted TensorRT."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import trtfit
from trtfit.core.bundle import manifest as manifests
from trtfit.core.bundle import sha256
from trtfit.core.bundle.manifest import Batch, Manifest, Tensor, Variant
from trtfit.core.fusion import BoxCoding, Fusion, Scoring
from trtfit.core.spec import Classes, InputSpec, Selection

DESKTOP = ["Some GPU", [8, 6], 8 << 30, 7 << 30, False]
NANO = ["NVIDIA Tegra X1", [5, 3], 4 << 30, 3 << 30, True]
XAVIER = ["Xavier", [7, 2], 8 << 30, 6 << 30, True]
ORIN = ["Orin", [8, 7], 8 << 30, 6 << 30, True]
MAIN = "import sys; from trtfit.board import commands; sys.exit(commands.dispatch('trtfit', commands.COMMANDS))"
_SHIM = "import sys\nfrom support.scripted_tensorrt import install\ninstall(sys.modules[__name__], {!r})\n"


def variant(file, nms, batch=(1, 1, 1), **fields):
    batch = Batch(*batch)
    first = -1 if batch.dynamic else batch.max
    outputs = (Tensor("boxes", "boxes", "float32", (first, 9, 4)), Tensor("scores", "scores", "float32", (first, 9, 2)))
    return Variant(file, nms, (Tensor("picture", "picture", "float32", (first, 3, 64, 64)),), outputs, batch, **fields)


def with_plugin(batch=(1, 1, 1)):
    plugin = variant("model.onnx", "efficient", batch, plugins=("EfficientNMS_TRT",), nms_stage="stage.onnx")
    return plugin, variant("none.onnx", "none", batch)


def fusable(*maps):
    """A manifest's fields. "features" is what the scripted network's convolution gives."""
    maps = maps or ("features",)
    fusion = Fusion(maps, ((6, 3, 3),) * len(maps), BoxCoding(), Scoring(columns=2))
    return {"fusion": fusion, "selection": Selection(0.3, 0.5), "classes": Classes((0, 1), ("a", "b"))}


def fault(phase, do, times=1, **fields):
    return dict(fields, phase=phase, do=do, times=times)


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


class Rig:
    def __init__(self, folder):
        self.stage, self.bundle = folder / "stage", folder / "my bundle"
        self.stage.mkdir(parents=True)
        (self.stage / "tensorrt.py").write_text(_SHIM.format(str(self.stage)))
        self.paths = [str(self.stage), str(Path(__file__).parents[1]), str(Path(trtfit.__file__).parents[1])]
        self.script()
        self.write_bundle()

    def script(self, *faults, version="8.5.2", gpu=DESKTOP, plugins=("EfficientNMS_TRT",), **more):
        for old in self.stage.glob("fault*"):
            old.unlink()
        (self.stage / "journal").write_text("")
        script = dict(more, version=version, gpu=gpu, plugins=plugins, faults=faults)
        (self.stage / "script.json").write_text(json.dumps(script))

    def write_bundle(self, variants=None, weights="", **fields):
        """Each graph's first word is its name, which the scripted parser reads."""
        variants = variants or with_plugin()
        self.bundle.mkdir(exist_ok=True)
        names = {name for one in variants for name in (one.file, one.nms_stage, fields.get("calibration")) if name}
        for name in names:
            (self.bundle / name).write_text(name + " " + weights)
        hashes = {name: sha256(self.bundle / name) for name in names}
        manifest = Manifest("trt-8.5", "8.5", "my ssd.onnx", "SSD", variants, input=InputSpec(64, 64), hashes=hashes)
        (self.bundle / "manifest.json").write_text(manifests.dumps(manifest._replace(**fields)))

    def start(self, *words, code=MAIN, env=(), **options):
        environment = dict(os.environ, PYTHONPATH=os.pathsep.join(self.paths), TRTFIT_CACHE="")
        environment["XDG_CACHE_HOME"] = str(self.stage / "cache")
        environment.update(env, PYTHONDONTWRITEBYTECODE="")  # each test starts several interpreters
        streams = dict({"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}, **options)
        command = [sys.executable, "-c", code, *map(str, words)]
        return subprocess.Popen(command, env=environment, universal_newlines=True, **streams)

    def run(self, *words, **options):
        process = self.start(*words, **options)
        out, err = process.communicate(timeout=90)
        assert "Traceback" not in err, err
        return subprocess.CompletedProcess(words, process.returncode, out, err)

    def build(self, *words, **options):
        return self.run("build", self.bundle, *words, **options)

    def journal(self):
        return [json.loads(line) for line in (self.stage / "journal").read_text().split("\n")[:-1]]

    def builds(self, graph=None):
        """What each call of the builder was asked for; of the network, unless another graph is named."""
        entries = [entry for entry in self.journal() if "asked" in entry]
        wanted = [one for one in entries if one["graph"] == graph or (not graph and one["graph"] != "stage.onnx")]
        return [dict(entry["asked"], graph=entry["graph"]) for entry in wanted]

    def child_at(self, phase):
        """Waits until a child gets to that phase of the network, and returns its process number."""

        def there():
            return [one["pid"] for one in self.journal() if one.get("phase") == phase and one["graph"] != "stage.onnx"]

        wait_for(there)
        return there()[0]

    def timing_caches(self):
        return sorted(self.stage.glob("cache/trtfit/*.timings"))

    def engines(self):
        """Every engine in the bundle, whole or not."""
        files = (self.bundle / "engines").glob("*")
        return sorted(path for path in files if path.suffix in (".engine", ".unproved", ".part"))
