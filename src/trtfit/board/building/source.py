"""What is to be built: a bundle, or a bare ONNX file that is described as if it were one."""

import shlex
from pathlib import Path, PurePosixPath
from typing import Any, Optional, Tuple

from ..bundle import MANIFEST, MODEL, Bundle, PathLike, open_bundle, sha256
from ..errors import BadInput
from ..manifest import Batch, Manifest, Tensor, Variant
from . import onnx_file

MAX_BATCH = 4096
MAX_SIDE = 16384


class Source:
    def __init__(self, bundle: Bundle, bare: bool = False) -> None:
        self.bundle, self.bare = bundle, bare
        self._checked = set(bundle.manifest.hashes if bare else ())

    def graph(self, name: str) -> Path:
        """Its path, once it and the weights it may read are known to be unchanged. A board hashes slowly, so once."""
        for needed in sorted({name} if self.bare else {MODEL, name}):
            if needed not in self._checked:
                self.bundle.checked(needed)
                self._checked.add(needed)
        return (self.bundle.folder / name).absolute()

    def weight_bytes(self, variant: Variant) -> int:
        names = self.bundle.manifest.hashes if self.bare else (MODEL, variant.file)
        sizes = [(self.bundle.folder / name).stat().st_size for name in names]
        return sum(sizes) if self.bare else max(sizes)

    def convert_command(self, target: Tuple[str, Optional[str]], *options: str) -> str:
        """The command that makes this source anew, on a PC, for `target` and its board."""
        manifest = self.bundle.manifest
        output = Path(manifest.source).stem + "-bundle" if self.bare else self.bundle.folder.resolve().name
        words = ["trtfit", "convert", manifest.source, "-o", output, "--target", target[0]]
        words += ["--board", target[1]] if target[1] else []
        consumer = manifest.variants[0].consumer
        words += ["--for", consumer] if consumer else []
        batch = manifest.variants[0].batch
        if not self.bare and batch != Batch() and "--batch" not in options:
            words += ["--batch", "{}:{}:{}".format(*batch) if batch.dynamic else str(batch.max)]
        words += [_as_option(name, value) for name, value in sorted(manifest.hints.items())]
        return " ".join(map(shlex.quote, words + list(options)))


def _as_option(hint: str, value: Any) -> str:
    """What the user told `convert` about the model has to be told again."""
    if hint == "best_class_only":
        return "--best-class" if value else "--every-class"
    if isinstance(value, bool):
        return ("--" if value else "--no-") + hint.replace("_", "-")
    parts = value if isinstance(value, list) else [value]
    return "--{}={}".format(hint, ("x" if hint == "size" else ",").join(map(str, parts)))


def open_source(where: PathLike, size: Optional[Tuple[int, int]] = None) -> Source:
    path = Path(where)
    if not path.exists():
        raise BadInput("{} does not exist. Name a bundle's folder or an ONNX file.".format(path))
    if path.is_file() and path.name != MANIFEST:
        return _bare(path, size)
    if size is not None:
        raise BadInput("a bundle's size is fixed. Give --size to `trtfit convert` instead.")
    return Source(open_bundle(path.parent if path.is_file() else path))


def _bare(path: Path, size: Optional[Tuple[int, int]]) -> Source:
    outline = onnx_file.outline(path)
    for name in outline.weight_files:
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise BadInput("{} keeps weights outside its folder, in {}. Export it again.".format(path, name))
        if "\0" in name or not (path.parent / name).is_file():
            raise BadInput("{} keeps its weights in {}, which is not beside it. Copy that too.".format(path, name))
    if size is not None and not any(-1 in tensor.shape[1:] for tensor in outline.inputs):
        raise BadInput("{} has a fixed size, which --size cannot change. Leave it out.".format(path))
    first = next((tensor.shape[0] for tensor in outline.inputs if tensor.shape), 1)
    batch = Batch(1, 1, MAX_BATCH) if first == -1 else Batch(first, first, first)
    variant = Variant(path.name, "none", outline.inputs, (), batch, outline.precision)
    hashes = {name: sha256(path.parent / name) for name in (path.name, *outline.weight_files)}
    manifest = Manifest("", "", path.name, "", (variant,), variant.precision or "fp32", hashes=hashes)
    return Source(Bundle(path.parent, manifest), bare=True)


def fixed_shape(tensor: Tensor, batch: int, size: Optional[Tuple[int, int]]) -> Tuple[int, ...]:
    """An input's shape with its open axes filled in: the batch, then height and width."""
    open_axes = tensor.shape[1:].count(-1)
    if open_axes and (open_axes != 2 or size is None):
        raise BadInput(
            "the input {!r} has the shape {}, and TensorRT needs to know each size. {}".format(
                tensor.name,
                "x".join("?" if side < 0 else str(side) for side in tensor.shape),
                "Give --size WxH." if open_axes == 2 else "Fix them with `trtfit convert` on a PC.",
            )
        )
    sides = list(size or ())
    return tuple(side if side != -1 else sides.pop() if axis else batch for axis, side in enumerate(tensor.shape))
