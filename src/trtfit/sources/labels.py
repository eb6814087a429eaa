"""Gives a detector's classes their names, from the model's metadata or from a label file."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..core.console import note
from ..core.errors import BadInput
from ..core.spec import Classes
from . import label_formats
from .label_formats import Names, Unreadable
from .text import read_text

MAX_MEGABYTES = 1
_MAX_CANDIDATES = 20
# Most .txt and .json files beside a model are something else, so theirs must be called like a label file.
_LABEL_FILE = re.compile(
    r"(?!\.).*\.(names|labels|pbtxt)|(?!\.).*(label|class|names|categor|coco|voc).*\.(txt|json|ya?ml)"
    r"|config\.json|data(set)?\.ya?ml"
)
_BACKGROUND = ("background", "bg", "none_of_the_above")
_PLACEHOLDERS = (*_BACKGROUND, "???", "unlabeled", "unlabelled", "void", "n/a", "none")


def of_model(ids: Iterable[int], metadata: Mapping[str, str] | None = None) -> Classes:
    """Classes as a reader knows them: named by the metadata where that fits, else `class_<id>`."""
    ids = tuple(ids)
    names = label_formats.from_metadata(metadata or {})
    return (_fit(names, ids) if names else None) or _named(ids, {})


def agree(ids: Iterable[int], metadata: Mapping[str, str]) -> bool:
    """Whether the metadata's names, if it has any, can be those of these classes."""
    names = label_formats.from_metadata(metadata)
    return not names or _fit(names, tuple(ids)) is not None


def resolve(model_path: Path, labels_path: Path | None, classes: Classes) -> Classes:
    """Names from the given file; else the model's own; else from the one label file beside the model."""
    if labels_path is not None:
        path = Path(labels_path)
        return _fit_or_explain(path, _read(path), classes.ids, "Give the file that the model was trained with.")
    if classes != _named(classes.ids, {}):
        return classes
    found = _beside(Path(model_path))
    if len(found) > 1:
        fitting = {path: fitted for path, names in found.items() if (fitted := _fit(names, classes.ids))}
        if len(set(fitting.values())) != 1:
            listed = ", ".join(path.name for path in found)
            note(f"Several label files lie beside the model ({listed}): choose one with --labels.")
            return classes
        found = {path: found[path] for path in list(fitting)[:1]}
    for path, names in found.items():
        way_out = "It was found beside the model: move it away, or name the right file with --labels."
        classes = _fit_or_explain(path, names, classes.ids, way_out)
        note(f"Class names are from {path}.")
    return classes


def _read(path: Path) -> Names:
    try:
        return label_formats.parse(read_text(path, "label file", MAX_MEGABYTES))
    except Unreadable as error:
        raise BadInput(f"{path} cannot be read as labels: {error}. Mend it, or give one name per line.") from None


def _beside(model_path: Path) -> dict[Path, Names]:
    """The label files in the nearest folder that has any."""
    folder = model_path if model_path.is_dir() else model_path.parent
    folders = [folder]
    if (folder / "saved_model.pb").is_file():  # the Object Detection API keeps its other files one level up
        folders.append(folder.absolute().parent)
    for folder in folders:
        found = {}
        for path in _candidates(folder):
            try:
                found[path] = _read(path)
            except BadInput as error:
                if path.suffix.lower() == ".names" or "label" in path.name.lower():
                    note(f"Passing over a label file: {error}")
        if found:
            return found
    return {}


def _candidates(folder: Path) -> list[Path]:
    try:
        paths = sorted(path for path in folder.iterdir() if _LABEL_FILE.fullmatch(path.name.lower()))
    except OSError:
        return []
    return [path for path in paths[:_MAX_CANDIDATES] if not _is_text_graph(path)]


def _is_text_graph(path: Path) -> bool:
    """TensorFlow graphs and Triton configurations share the label map's suffix."""
    if path.suffix.lower() != ".pbtxt":
        return False
    try:
        return not label_formats.is_label_map(read_text(path, "label file", MAX_MEGABYTES))
    except BadInput:
        return True


def _fit_or_explain(path: Path, names: Names, ids: tuple[int, ...], way_out: str) -> Classes:
    classes = _fit(names, ids)
    if classes is not None:
        return classes
    count = len(_without_background(names, ids))
    theirs = f"{count} class{'' if count == 1 else 'es'}"
    theirs += " besides the background" if count < len(names) else ""
    ours = str(len(ids))
    if isinstance(names, dict):
        theirs += f" (ids {min(names)} to {max(names)})"
        ours += f" (ids {ids[0]} to {ids[-1]})"
    raise BadInput(f"{path} names {theirs}, but the model has {ours}. {way_out}")


def _fit(names: Names, ids: tuple[int, ...]) -> Classes | None:
    names = _without_background(names, ids)
    if len(names) == len(ids):  # in order, whether either side counts from 0 or from 1
        return Classes(ids, tuple(names.values() if isinstance(names, dict) else names))
    if isinstance(names, dict) and names and set(names) <= set(ids) and max(names) == max(ids):
        has_gaps = len(names) <= max(names) - min(names)
        return _named(ids, names) if has_gaps else None
    return None


def _without_background(names: Names, ids: tuple[int, ...]) -> Names:
    """A model whose ids start at 1 keeps 0 for the background, which some files list."""
    first = names.get(0, "") if isinstance(names, dict) else names[0]
    known = _PLACEHOLDERS if len(names) > len(ids) or isinstance(names, dict) else _BACKGROUND
    if 0 in ids or first.strip("_ ").lower() not in known:
        return names
    return {number: name for number, name in names.items() if number} if isinstance(names, dict) else names[1:]


def _named(ids: tuple[int, ...], names: Mapping[int, str]) -> Classes:
    return Classes(ids, tuple(names.get(number, f"class_{number}") for number in ids))
