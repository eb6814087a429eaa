"""What is to be built: a bundle, or a bare ONNX file that is described as if it were one."""

import re
from pathlib import Path, PurePosixPath
from typing import List, Optional, Tuple

from ...core.bundle import MANIFEST, MODEL, Bundle, PathLike, open_bundle, sha256
from ...core.bundle.convert_command import as_flags, convert_command
from ...core.bundle.manifest import PLUGIN_FORMS, Batch, Manifest, Tensor, Variant
from ...core.errors import BadInput
from ..device import machine, own_target
from . import onnx_file, store
from .host import Host
from .request import MAX_BATCH, Request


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

    @property
    def content(self) -> str:
        """A digest of the graphs, the probe and the calibration: a new report or new labels need no new engine."""
        hashes = self.bundle.manifest.hashes
        return store.digest({name: hashes[name] for name in hashes if not name.endswith((".html", ".txt", ".pyz"))})

    @property
    def engine_prefix(self) -> str:
        """ONNX files in one folder share its `engines`."""
        return re.sub(r"[^A-Za-z0-9_.-]", "_", Path(self.bundle.manifest.source).stem)[:60] + "-" if self.bare else ""

    def weight_bytes(self, variant: Variant) -> int:
        names = self.bundle.manifest.hashes if self.bare else (MODEL, variant.file)
        sizes = [(self.bundle.folder / name).stat().st_size for name in names]
        return sum(sizes) if self.bare else max(sizes)

    def convert_command(self, host: Host, request: Request, *flags: str) -> str:
        """The command that makes this source anew for this machine: the user's own, with all that `build` needs."""
        manifest = self.bundle.manifest
        output = Path(manifest.source).stem + "-bundle" if self.bare else self.bundle.folder.resolve().name
        target, board = own_target.target_for(host.library, machine.jetson())
        nms = next((form for form in (request.nms, manifest.nms) if form and host.has_nms(form)), None)
        changes = as_flags({"target": target, "board": board, "nms": nms}) + self._flags_for(request)
        changes += ["plain" if word in PLUGIN_FORMS and not host.has_nms(word) else word for word in flags]
        while self._has_images and "--images" in changes:  # the user's own, in place of a placeholder
            del changes[changes.index("--images") : changes.index("--images") + 2]
        without = [flag for flag in ("--board", "--nms") if flag not in changes]
        if manifest.arguments is None and request.precision in ("fp32", "fp16") and "--images" not in changes:
            without.append("--images")  # only a placeholder for them is known
        return convert_command(manifest, output, *changes, without=without)

    @property
    def on_a_pc(self) -> str:
        """Where and how to give that command."""
        recorded = self.bare or self.bundle.manifest.arguments is not None
        return "on a PC" + ("" if recorded else ", adding any --labels, --images or thresholds that you gave before")

    @property
    def _has_images(self) -> bool:
        return any(word.partition("=")[0] == "--images" for word in self.bundle.manifest.arguments or ())

    def _flags_for(self, request: Request) -> List[str]:
        manifest, asked = self.bundle.manifest, request.batch
        images = "PICTURES" if request.precision == "int8" else None
        have, batch = manifest.variants[0].batch, asked and Batch(asked, asked, asked)
        if asked and have.dynamic and not self.bare:  # a range stays one
            batch = Batch(min(have.min, asked), have.opt, max(have.max, asked))
        return as_flags({"precision": request.precision, "images": images, "batch": batch, "size": request.size})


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
    manifest = manifest._replace(source_path=str(path))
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
