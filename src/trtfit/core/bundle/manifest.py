"""`manifest.json`: users store it, so fields are only ever added, each with a default."""

import hashlib
import json
from typing import Any, Dict, NamedTuple, Optional, Tuple, Union

from ..errors import BadInput
from ..fusion import Fusion
from ..spec import Classes, Extras, InputSpec, Selection

FORMAT = 3  # the newest; a bundle is written in the lowest that can hold it
PRECISIONS = ("fp32", "fp16", "int8")
NMS_FORMS = ("efficient", "batched", "plain", "none")
PLUGIN_FORMS = NMS_FORMS[:2]
FP32_PREFIX = "fp32/"  # nodes named so stay in FP32 in an engine of lower precision


class Tensor(NamedTuple):
    """An input or output of a graph.

    Roles: "picture"; "boxes", "scores", "extras", "prototypes", "proposals" and "origins" before NMS; "count",
    "detection_boxes", "detection_scores" and "detection_classes" (score columns) after it; "class_scores" and
    "detection_rows" for some consumers; "raw" for any tensor of a model that is no known detector.
    """

    name: str
    role: str
    dtype: str  # a NumPy name
    shape: Tuple[int, ...]  # -1 is a dynamic batch
    layout: str = ""  # such as "nchw rgb" or "xyxy"
    units: str = ""  # such as "0..255" or "fraction" (of the network's input)


class Batch(NamedTuple):
    min: int = 1
    opt: int = 1
    max: int = 1

    @property
    def dynamic(self) -> bool:
        return self.min != self.max


class Variant(NamedTuple):
    """One graph of the bundle."""

    file: str
    nms: str  # "efficient", "batched", "plain" or "none"
    inputs: Tuple[Tensor, ...]
    outputs: Tuple[Tensor, ...]
    batch: Batch = Batch()
    precision: Optional[str] = None  # written into the graph; None leaves it to the builder's flags
    plugins: Tuple[str, ...] = ()
    nms_stage: Optional[str] = None  # a graph of the NMS stage alone, to try it on boxes that the probe lacks
    consumer: Optional[str] = None  # set where the tensors follow another program's contract, not the runtime's
    engine: Optional[str] = None  # where in the bundle that program looks for the engine; see `consumer_tensors`


class Claim(NamedTuple):
    """One statement about the conversion."""

    status: str  # "proved", "assumed" or "approximate"
    text: str


class Repair(NamedTuple):
    """One cause that would have stopped TensorRT, and what was done about it."""

    rule: str
    problem: str
    action: str
    nodes: int = 1
    exact: bool = True


class Shortlist(NamedTuple):
    """Of a graph that chooses its table's rows itself, so that they differ from picture to picture."""

    proposals: int = 0  # the boxes that a second network looks at, if there is one
    working_mb: int = 0  # what its crops and their features take at once, in FP32
    iou_threshold: float = 1.0  # above which a proposal suppresses another of its level
    levels: Tuple[int, ...] = ()  # the first anchor of each


class Manifest(NamedTuple):
    target: str
    tensorrt: str  # the target's version, such as "8.2"; "rtx" for TensorRT-RTX
    source: str  # the model's file name
    family: str
    variants: Tuple[Variant, ...]  # the first is model.onnx
    precision: str = "fp32"  # what `build` and `run` use unless told otherwise
    board: Optional[str] = None
    nms: Optional[str] = None  # the form that the user asked for; None leaves the choice to `build`
    calibration: Optional[str] = None  # an INT8 calibration cache, for TensorRT 7, which cannot use Q/DQ nodes
    input: Optional[InputSpec] = None  # these four are None for a model that is no known detector
    head: Optional[Dict[str, Any]] = None
    selection: Optional[Selection] = None
    classes: Optional[Classes] = None
    hints: Dict[str, Any] = {}  # what the user said about the source, such as --size and --head
    repairs: Tuple[Repair, ...] = ()
    claims: Tuple[Claim, ...] = ()
    commands: Tuple[str, ...] = ()  # how to start the consumer, from inside the bundle
    hashes: Dict[str, str] = {}  # SHA-256 by path inside the bundle
    trtfit: str = ""
    source_path: Optional[str] = None  # the model, as the user named it
    arguments: Optional[Tuple[str, ...]] = None  # the other words given to `convert`, but for -o; None if unrecorded
    digest: Optional[str] = None  # of all other fields, by which `convert` sees that someone has edited them
    extras: Optional[Extras] = None  # needs format 2, so that an older trtfit refuses the bundle and drops nothing
    shortlist: Optional[Shortlist] = None  # needs format 3, as do a cap on candidates and masks that are pasted
    fusion: Optional[Fusion] = None  # in any format: a trtfit that does not know it loses only speed


def dumps(manifest: Manifest) -> str:
    """The fields of later formats are written only where they are used."""
    document = _plain(manifest)
    third = [(document, "shortlist"), (document["extras"], "paste")]
    third += [(document["selection"], name) for name in ("max_candidates", "levels")]
    number = 3 if any(part and part[name] for part, name in third) else 2 if manifest.extras else 1
    for part, name in third + [(document, "extras"), (document, "fusion")]:
        if part and not part[name]:
            del part[name]
    return json.dumps(dict(format=number, **document), indent=1) + "\n"


def digest(data: bytes) -> str:
    """Of a manifest's text, whatever its spacing and order."""
    document = dict(json.loads(data), digest=None)
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def loads(data: bytes) -> Manifest:
    try:
        document = json.loads(data)
        if _expect(int, document["format"]) < 1:
            raise ValueError("there is no format {}".format(document["format"]))
        if document["format"] > FORMAT:
            raise BadInput(
                "this bundle has format {}, and this trtfit reads up to {}. Upgrade trtfit, or use the bundle's own "
                "trtfit.pyz.".format(document["format"], FORMAT)
            )
        manifest: Manifest = _typed(Manifest, document)
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise BadInput(
            "manifest.json is damaged ({}). Copy the bundle again, or convert again.".format(error)
        ) from None
    return manifest


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        return {key: _plain(item) for key, item in value._asdict().items()}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value


def _typed(kind: Any, value: Any) -> Any:
    """Builds `kind`, a type annotation, from parsed JSON."""
    origin = getattr(kind, "__origin__", None)
    arguments: Any = getattr(kind, "__args__", ())
    if kind is Any:
        return value
    if origin is Union:
        return None if value is None else _typed(arguments[0], value)
    if origin in (tuple, Tuple):
        items = _expect(list, value)
        if arguments[-1] is not Ellipsis and len(items) != len(arguments):
            raise TypeError("expected {} values, found {}".format(len(arguments), len(items)))
        return tuple(_typed(arguments[0], item) for item in items)
    if origin in (dict, Dict):
        return {key: _typed(arguments[1], item) for key, item in _expect(dict, value).items()}
    if hasattr(kind, "_fields"):
        fields = kind.__annotations__
        return kind(
            **{key: _field(key, fields[key], item) for key, item in _expect(dict, value).items() if key in fields}
        )
    return float(value) if kind is float and type(value) is int else _expect(kind, value)


def _field(name: str, kind: Any, value: Any) -> Any:
    try:
        return _typed(kind, value)
    except TypeError as error:
        raise TypeError("{}: {}".format(name, error)) from None


def _expect(kind: type, value: Any) -> Any:
    if type(value) is not kind:  # to `isinstance`, true is a number
        raise TypeError("expected {}, found {}".format(kind.__name__, type(value).__name__))
    return value
