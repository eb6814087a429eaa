"""The `trtfit convert` commands that advice prints. Each keeps all else that the user asked for."""

import collections
import shlex
from typing import Any, Dict, Iterable, List, Mapping, Sequence

from .manifest import Batch, Manifest

_SEPARATORS = {"size": "x", "batch": ":"}


def convert_command(manifest: Manifest, output: str, *flags: str, without: Sequence[str] = ()) -> str:
    """The quoted command that makes this bundle again, as the folder `output`.

    `flags` are words such as "--batch", "8", and take the place of the user's own. Those in `without` are left out.
    """
    given = _inferred(manifest) if manifest.arguments is None else manifest.arguments
    return command_line(manifest.source_path or manifest.source, output, [*given, *flags], without)


def command_line(model: str, output: str, flags: Iterable[str], without: Sequence[str] = ()) -> str:
    """Of two flags for one choice, the later stands."""
    chosen: Dict[str, List[str]] = collections.OrderedDict()
    words: List[str] = []
    for word in flags:
        if word.startswith("--"):
            words = chosen[_choice(word)] = []
        words.append(word)
    left_out = set(map(_choice, without))
    kept = [word for choice, words in chosen.items() if choice not in left_out for word in words]
    return " ".join(map(shlex.quote, ["trtfit", "convert", as_word(model), "-o", as_word(output), *kept]))


def as_word(path: str) -> str:
    """A path that starts with a dash would be taken for a flag."""
    return "./" + path if path.startswith("-") else path


def as_flags(keywords: Mapping[str, Any]) -> List[str]:
    """The words of the command line for these keywords of `convert`."""
    return [word for name, value in keywords.items() if value is not None for word in _as_flag(name, value)]


def _as_flag(name: str, value: Any) -> List[str]:
    flag = "--for" if name == "consumer" else "--" + name.replace("_", "-")
    if name == "best_class_only":
        return ["--best-class" if value else "--every-class"]
    if isinstance(value, bool):
        return [flag if value else "--no-" + flag[2:]]
    parts = list(value) if isinstance(value, (list, tuple)) else [value]
    if name != "size" and parts == parts[:1] * 3:
        parts = parts[:1]
    texts = (str(int(part) if isinstance(part, float) and part.is_integer() else part) for part in parts)
    text = _SEPARATORS.get(name, ",").join(texts)
    return [flag + "=" + text] if text.startswith("-") else [flag, text]


def _choice(word: str) -> str:
    """One name for a flag and its opposite."""
    flag = word.partition("=")[0]
    return "--best-class" if flag == "--every-class" else flag.replace("--no-", "--", 1)


def _inferred(manifest: Manifest) -> List[str]:
    """What can be told of the flags where the manifest does not list them."""
    if not manifest.target:  # a bare ONNX file, described as if it were a bundle
        return []
    first = manifest.variants[0]
    keywords = {
        "target": manifest.target,
        "board": manifest.board,
        "consumer": first.consumer,
        "nms": manifest.nms,
        "batch": None if first.batch == Batch() else first.batch,
        "precision": None if manifest.precision == "fp32" and not first.consumer else manifest.precision,
        "images": "PICTURES" if manifest.precision == "int8" else None,
    }
    return as_flags(keywords) + as_flags(manifest.hints)
