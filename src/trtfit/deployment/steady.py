"""Keeps a bundle's graphs byte for byte when converting again changes nothing but names inside them.

tf2onnx names its constants differently on each run. Without this, each `deploy` of a TensorFlow model would copy it
anew, and would end the build that it was to pick up.
"""

import contextlib
import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx

from ..core.bundle import Bundle, open_bundle
from ..core.bundle.manifest import FP32_PREFIX
from ..core.errors import BadInput
from ..packing.contents import seal
from ..packing.folder import staged


@contextlib.contextmanager
def keeping_equal_graphs(folder: Path) -> Iterator[None]:
    """Around a conversion into `folder`."""
    with tempfile.TemporaryDirectory(prefix="trtfit-") as aside:
        earlier = None
        with contextlib.suppress(BadInput):
            bundle = open_bundle(folder)
            for name in _graphs(bundle):
                shutil.copy(bundle.checked(name), aside)
            earlier = bundle._replace(folder=Path(aside))
        yield
        new = open_bundle(folder)
        if earlier and _renamed(earlier, new):
            with staged(folder) as mixed:
                for name in new.manifest.hashes:
                    (mixed / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy((earlier if name in _graphs(new) else new).folder / name, mixed / name)
                seal(mixed, new.manifest)


def _graphs(bundle: Bundle) -> dict[str, str]:
    return {name: value for name, value in bundle.manifest.hashes.items() if name.endswith(".onnx") and "/" not in name}


def _renamed(earlier: Bundle, new: Bundle) -> bool:
    # TensorRT 7's INT8 scales go by the tensors' names.
    scales = [each.manifest.hashes.get(each.manifest.calibration or "") for each in (earlier, new)]
    if _graphs(earlier) == _graphs(new) or _graphs(earlier).keys() != _graphs(new).keys() or scales[0] != scales[1]:
        return False
    return all(_meaning(earlier.folder / name) == _meaning(new.folder / name) for name in _graphs(new))


def _meaning(path: Path) -> list[object]:
    """Each output, with a digest of all the operators and weights behind it."""
    model = onnx.load(path)
    graph = model.graph
    digests = {"": b""} | {value.name: _digest(value.SerializeToString()) for value in graph.input}
    for tensor in graph.initializer:
        name, tensor.name = tensor.name, ""
        digests[name] = _digest(tensor.SerializeToString())
    for node in graph.node:
        if any(attribute.HasField("g") or attribute.graphs for attribute in node.attribute):
            return [path]  # a sub-graph reads tensors by name, so this is equal to no other
        attributes = sorted(attribute.SerializeToString() for attribute in node.attribute)
        what = f"{node.domain} {node.op_type} {node.name.startswith(FP32_PREFIX)} {len(node.input)} {len(node.output)}"
        made = _digest(what.encode(), *(digests[name] for name in node.input), *attributes)
        digests.update({name: _digest(made, b"%d" % index) for index, name in enumerate(node.output) if name})
    opsets = sorted((opset.domain, opset.version) for opset in model.opset_import)
    return [opsets, *((value.SerializeToString(), digests[value.name]) for value in graph.output)]


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).digest()
