"""Plants a fault in trtfit's own source, for the length of one test."""

import importlib
import inspect
from pathlib import Path
from types import FunctionType

import trtfit

SOURCE = Path(trtfit.__file__).parent


def changed_text(file, old, new):
    text = (SOURCE / file).read_text("utf-8")
    assert text.count(old) == 1, f"{file} holds {old!r} {text.count(old)} times; the fault needs to be planted anew"
    return text.replace(old, new)


def plant(monkeypatch, file, old, new):
    """Functions get the changed code in place, so that the modules which imported them have it too."""
    name = ".".join(["trtfit", *Path(file).with_suffix("").parts]).removesuffix(".__init__")
    module = importlib.import_module(name)
    changed = {"__name__": name, "__package__": module.__package__}
    exec(compile(changed_text(file, old, new), module.__file__, "exec"), changed)
    _swap(monkeypatch, vars(module), changed, name)
    for key, value in changed.items():
        if key.lstrip("_").isupper() and isinstance(value, (int, float, str, tuple)):
            monkeypatch.setattr(module, key, value)


def _swap(monkeypatch, live, changed, module_name):
    for key, value in live.items():
        if inspect.isclass(value) and value.__module__ == module_name:
            _swap(monkeypatch, vars(value), vars(changed[key]), module_name)
            continue
        old, new = _function(value), _function(changed.get(key))
        if old and new and old.__code__.co_filename == new.__code__.co_filename != "<string>" and old is not new:
            monkeypatch.setattr(old, "__code__", new.__code__)


def _function(value):
    for wrapper in ("fget", "func", "__func__", "__wrapped__"):
        value = getattr(value, wrapper, value)
    return value if isinstance(value, FunctionType) else None
