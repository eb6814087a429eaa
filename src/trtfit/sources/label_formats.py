"""Parses class names: label maps, JSON, YAML, plain lists and ONNX metadata. The format is told by content."""

import ast
import functools
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

import yaml
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

Names = list[str] | dict[int, str]  # in the order of the classes, or by id

MAX_YAML_CHARACTERS = 100_000  # its parser is slow; 1,200 classes take 35,000
_KEYS = ("names", "id2label", "categories", "labels", "classes", "class_names", "label_list")
_LABEL_MAP = re.compile(r"^[^\S\n]*item\s*(?::\s*)?[{<\[]", re.MULTILINE | re.IGNORECASE)
_YAML = re.compile(rf"^(?:{'|'.join(_KEYS)}) *:", re.MULTILINE)
_JSON = re.compile(r"\s*(?:\{|\[\s*(?:[\"'{\]]|$))")
_FENCE = re.compile(r"```+(?:[^\S\n]*[\w+-]+[^\S\n]*$|json\b)?|^[^\S\n]*~~~+[\w+ -]*$", re.MULTILINE | re.IGNORECASE)
_QUOTED_LIST_END = re.compile(r"""["'],? ?[\]}];?$|": ?[0-9]+ ?}$""")
_NUMBERED = re.compile(r"([0-9]{1,9})(?:\s*[:,;=]\s*|\s+)(\S.*)")


class Unreadable(ValueError):
    """Says what is wrong with the text."""


def parse(text: str) -> Names:
    text = _unfenced(text)
    try:
        if _JSON.match(text):
            names = _from_document(_json(text))
        elif is_label_map(text):
            names = _from_label_map(text)
        elif _YAML.search(text):
            names = _from_document(_yaml(text))
        else:
            names = _from_lines(text)
    except RecursionError:
        raise Unreadable("it is nested too deeply") from None
    if not names:
        raise Unreadable("it holds no names")
    return names


def _unfenced(text: str) -> str:
    """Names copied from a README or a chat come in a Markdown code block, perhaps with words around it."""
    parts = [text] if _JSON.match(text) else _FENCE.split(text)
    if len(parts) > 3:
        raise Unreadable("it has several Markdown code blocks")
    if len(parts) == 2 and all(map(str.strip, parts)):
        raise Unreadable("it has a Markdown code block with only one of its ends")
    return parts[1] if len(parts) == 3 else "".join(parts)


def is_label_map(text: str) -> bool:
    return _LABEL_MAP.search(text) is not None


def from_metadata(metadata: Mapping[str, str]) -> Names | None:
    """The names that an exporter wrote into an ONNX file, as JSON or as a Python literal."""
    for text in (metadata[key] for key in _KEYS if key in metadata):
        try:
            return _from_document(_json(text)) or None
        except (Unreadable, RecursionError):
            continue
    return None


def _json(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except Unreadable:
        raise
    except ValueError as error:
        problem = f"it is not valid JSON: {error}"
    try:
        if len(text) <= MAX_YAML_CHARACTERS:
            return ast.literal_eval(text.strip())  # what `print(model.names)` gives
    except (ValueError, TypeError, SyntaxError, MemoryError):
        pass
    raise Unreadable(problem)


def _without_repeats(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    found = {}
    for key, value in pairs:
        if key in found:
            raise Unreadable(f"{key!r} appears twice")
        found[key] = value
    return found


def _yaml(text: str) -> Any:
    if len(text) > MAX_YAML_CHARACTERS:
        raise Unreadable(f"it has over {MAX_YAML_CHARACTERS:,} characters, the limit for YAML")
    try:
        return yaml.load(text, yaml.BaseLoader)  # builds only strings, so a class called "no" stays one
    except yaml.YAMLError as error:
        raise Unreadable("it is not valid YAML: " + " ".join(str(error).split())) from None


def _from_document(document: Any) -> Names:
    if isinstance(document, dict):
        inner = (document[key] for key in _KEYS if isinstance(document.get(key), list | dict))
        document = next(inner, document)
    if isinstance(document, list):
        if all(isinstance(item, dict) for item in document):
            return _by_id((item.get("id"), item.get("display_name") or item.get("name")) for item in document)
        return [_name(item) for item in document]
    if isinstance(document, dict):
        if all(_is_id(key) for key in document):
            return _by_id(document.items())
        if all(_is_id(value) for value in document.values()):
            return _by_id((number, name) for name, number in document.items())
    raise Unreadable(f"it holds neither a list of names, nor names by id, nor a key such as {_KEYS[0]!r} with them")


def _from_label_map(text: str) -> Names:
    label_map = _label_map_type()()
    try:
        text_format.Parse(text, label_map, allow_unknown_field=True)
    except (text_format.ParseError, ValueError) as error:
        raise Unreadable(f"it is not a valid label map, at line {str(error)[:200]}") from None
    return _by_id((item.id if item.HasField("id") else None, item.display_name or item.name) for item in label_map.item)


@functools.cache
def _label_map_type() -> Any:
    """The fields of the Object Detection API's StringIntLabelMap that name classes."""
    schema = """
        name: "label_map.proto"
        message_type {
          name: "Item"
          field { name: "name" number: 1 type: TYPE_STRING label: LABEL_OPTIONAL }
          field { name: "id" number: 2 type: TYPE_INT32 label: LABEL_OPTIONAL }
          field { name: "display_name" number: 3 type: TYPE_STRING label: LABEL_OPTIONAL }
        }
        message_type {
          name: "LabelMap"
          field { name: "item" number: 1 type: TYPE_MESSAGE type_name: ".Item" label: LABEL_REPEATED }
        }
    """
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(schema, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("LabelMap"))


def _from_lines(text: str) -> Names:
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if {"}", "]"} & set(lines) or any(map(_QUOTED_LIST_END.search, lines)):
        raise Unreadable("it ends like JSON, but has something before its first bracket")
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    # "0 person", "1 bicycle" are ids and names; "20 km/h", "30 km/h" and "1 euro", "5 euro" are names.
    counts_up = [int(match[1]) for match in numbered[:3]] in ([0], [0, 1], [0, 1, 2], [1, 2], [1, 2, 3])
    if len(numbered) == len(lines) and counts_up and (len(lines) == 1 or numbered[0][2] != numbered[1][2]):
        return _by_id((match[1], match[2]) for match in numbered)
    return [_name(line) for line in lines]


def _by_id(pairs: Iterable[tuple[Any, Any]]) -> dict[int, str]:
    names: dict[int, str] = {}
    for number, name in pairs:
        if not _is_id(number):
            raise Unreadable(f"the class {_name(name)[:50]!r} has no id, or one that is not a whole number from 0 up")
        if names.setdefault(int(number), _name(name)) != _name(name):
            raise Unreadable(f"id {number} is both {names[int(number)][:50]!r} and {_name(name)[:50]!r}")
    return dict(sorted(names.items()))


def _is_id(value: Any) -> bool:
    return isinstance(value, int | str) and re.fullmatch(r"\s*[0-9]{1,9}\s*", str(value)) is not None


def _name(value: Any) -> str:
    """On one line, since a bundle's labels.txt has a line per class."""
    if not isinstance(value, str | int) or not str(value).strip():
        raise Unreadable("a class has no name, or one that is not text")
    return " ".join(str(value).split()).encode(errors="replace").decode()  # JSON can spell half a character
