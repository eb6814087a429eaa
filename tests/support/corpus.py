"""The models that `check` is scored on, with its verdict and the referee's job for each. Slow parts are cached."""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnx_ir as ir

import trtfit
from support import emitted_graphs, node_tests, random_graphs
from support.agreement import repaired, verdict
from trtfit import targets
from trtfit.graph.evaluate import CannotRun, Session

PACKAGE = Path(trtfit.__file__).parent
_NO_LIMIT = 1 << 30
_EMITTED = ("families", "whole", "sample")
_CHECKING = ("rules", "graph", "targets", "core/facts")


class Entry(NamedTuple):
    group: str
    stage: str  # before or after repair, or emitted
    name: str
    key: str
    said: str
    rules: tuple
    operators: str
    signature: str  # operators, attributes and kinds of operand
    trtcheck: str | None
    job: dict


class Part(NamedTuple):
    """A share of the corpus that one process makes."""

    group: str
    source: tuple


class Settings(NamedTuple):
    targets: tuple
    cache: Path
    trtcheck: str | None


@functools.cache
def _digest(*paths):
    files = sorted(file for path in paths for file in (path.rglob("*.py") if path.is_dir() else [path]))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class _Pickler(pickle.Pickler):
    """A graph is linked too deeply to pickle. A head needs only the types and shapes of the values that it holds."""

    def reducer_override(self, thing):
        if isinstance(thing, ir.Model):
            return ir.from_proto, (ir.to_proto(thing),)
        if isinstance(thing, ir.Value):
            return ir.val, (thing.name, thing.dtype, thing.shape and list(thing.shape))
        return NotImplemented


def _cached(folder, key, make):
    path = folder / hashlib.sha256(repr((key, onnx.__version__)).encode()).hexdigest()[:24]
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        made, draft = make(), path.with_suffix(f".{os.getpid()}")
        with draft.open("wb") as file:
            _Pickler(file).dump(made)
        draft.replace(path)
    return pickle.loads(path.read_bytes())


def _stamps(source):
    return [(path.resolve(), path.stat().st_mtime) if isinstance(path, Path) else path for path in source]


def entries(part, settings):
    """By target. They are made anew once the source that they depend on has changed."""
    helpers = (Path(__file__).with_name(f"{name}.py") for name in _HELPERS)
    source = [PACKAGE] if part.group in _EMITTED else [PACKAGE / name for name in _CHECKING]
    key = (part.group, _stamps(part.source), settings.targets, settings.trtcheck, _digest(*source, *helpers))

    def make():
        made = {name: [] for name in settings.targets}
        for target, stage, test in _MAKERS[part.group](settings, *part.source):
            with _noting_bugs(test, target):
                made[target.name].append(_entry(part.group, stage, test, target, settings.trtcheck))
        return made

    return _cached(settings.cache, key, make)


@contextlib.contextmanager
def _noting_bugs(test, target):
    """One model that trips trtfit up should not cost the whole corpus."""
    try:
        yield
    except Exception as error:
        print(f"BUG: {test.name} for {target.name} is left out, as trtfit raised {error!r:.200}", file=sys.stderr)


def _entry(group, stage, test, target, trtcheck):
    nodes = test.proto.graph.node
    job = test.job(0, _NO_LIMIT if stage == "emitted" else node_tests.SMALL)
    operators = " ".join(sorted(test.operators - {"Constant"} or test.operators)) if len(nodes) < 40 else "many"
    theirs = _trtcheck_verdict(test, trtcheck) if trtcheck and stage == "before" else None
    return Entry(group, stage, test.name, test.key, *verdict(test, target), operators, _signature(test), theirs, job)


def _signature(test):
    graph = test.proto.graph
    constants = {tensor.name for tensor in graph.initializer} | {n.output[0] for n in graph.node if not n.input}

    def form(node):
        operands = ["" if not name else name in constants for name in node.input]
        choices = [(each.name, each.s, int(np.sign(each.i))) for each in node.attribute]
        return repr((node.op_type, operands, sorted(choices)))

    types = [value.type.tensor_type.elem_type for value in graph.input]
    return hashlib.sha256(repr((sorted(set(map(form, graph.node))), types)).encode()).hexdigest()[:12]


def _trtcheck_verdict(test, version):
    import trtcheck

    analyzer = trtcheck.Analyzer(trtcheck.AnalyzerConfig(target_trt=version, discover_entry_point_plugins=False))
    said = analyzer.analyze_model(test.proto).verdict
    return {trtcheck.Verdict.BLOCKED: "blocked", trtcheck.Verdict.UNVERIFIED: "unknown"}.get(said, "passes")


def _before_and_after(tests, settings):
    for target in map(targets.find, settings.targets):
        for test in tests:
            yield target, "before", test
            # An expanded test is another test's operator, written out in others.
            if test.outputs and "_expanded" not in test.name:
                with _noting_bugs(test, target):
                    if after := repaired(test, target):
                        yield target, "after", after


def _node_tests(settings, share, shares, long=False):
    """The long ones are Attention and the expanded forms, which take most of the time and repeat themselves."""
    tests = _cached(settings.cache, ("node tests", _digest(Path(node_tests.__file__))), node_tests.node_tests)
    tests = [test for test in tests if ("attention" in test.name or "_expanded" in test.name) == long]
    return _before_and_after(tests[share::shares], settings)


def _random(settings, seed, count):
    return _before_and_after(random_graphs.random_graphs(seed, count), settings)


def _file(settings, path):
    """As it is; and, if it is small, with answers and repaired."""
    name, proto, inputs, outputs = f"{path.parent.name}/{path.name}", onnx.load(path), {}, []
    if path.stat().st_size > node_tests.SMALL:
        proto = emitted_graphs.without_weights(proto)
    else:
        random = np.random.default_rng(0)
        for value in ir.load(path).graph.inputs:
            shape = [size if isinstance(size, int) else 1 for size in value.shape]
            inputs[value.name] = random.uniform(0, 3, shape).astype(value.dtype.numpy())
        try:
            outputs = Session(onnx.load(path))(inputs)
        except CannotRun:
            inputs = {}
    return _before_and_after([node_tests.NodeTest(name, proto, inputs, outputs)], settings)


def _read(path, settings):
    """Reading is slow, and does not depend on the rules. None where the model is refused."""

    def make():
        try:
            return emitted_graphs.read(path)
        except trtfit.TrtfitError as error:
            return str(error)

    readers = _digest(PACKAGE / "sources", PACKAGE / "graph", PACKAGE / "detector", PACKAGE / "core" / "spec.py")
    known = _cached(settings.cache, ("source", _stamps([path]), readers), make)
    return _left_out(path, known) if isinstance(known, str) else known


def _left_out(what, reason):
    print(f"{what} does not convert: {' '.join(str(reason).split())[:100]}", file=sys.stderr)


def _family(settings, path):
    source = _read(path, settings)
    for target in map(targets.find, settings.targets if source else ()):
        try:
            for test in emitted_graphs.family_graphs(f"{path.parent.name}/{path.name}", source, target):
                yield target, "emitted", test
        except trtfit.TrtfitError as error:
            _left_out(f"{path} for {target.name}", error)


def _whole(settings, path, picture):
    detector = _read(path, settings)
    for target in map(targets.find, settings.targets):
        yield target, "emitted", emitted_graphs.whole_graph(path.parent.name, detector, target, picture)


def _sample(settings, name):
    target = targets.find(name)
    return ((target, "emitted", test) for test in emitted_graphs.sample_graphs(target))


_MAKERS = {
    "node tests": _node_tests,
    "long node tests": functools.partial(_node_tests, long=True),
    "random": _random,
    "files": _file,
    "families": _family,
    "whole": _whole,
    "sample": _sample,
}
_HELPERS = ("corpus", "agreement", "emitted_graphs", "jobs", "node_tests", "random_graphs")
