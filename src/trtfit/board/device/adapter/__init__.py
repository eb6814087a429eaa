"""All calls into TensorRT, from 7.1 to 11 and RTX. Each asks the library what it has, never which version it is."""

import importlib
import importlib.util
import re
from typing import Any, Callable, NamedTuple, Optional, Tuple

from ....core.errors import Refused
from ....core.facts.jetson import Version, dotted

MODULES = ("tensorrt", "tensorrt_rtx")


class Library(NamedTuple):
    """The installed TensorRT, as plain data that a child process can report."""

    version: str
    rtx: bool
    strongly_typed: bool  # precision comes from the graph, not from builder flags

    @property
    def line(self) -> Version:
        return tuple(int(number) for number in re.findall("[0-9]+", self.version)[:2])

    @property
    def target(self) -> str:
        return "rtx" if self.rtx else "trt-" + dotted(self.line)

    @property
    def title(self) -> str:
        return "{} {}".format("TensorRT-RTX" if self.rtx else "TensorRT", self.version)


def installed() -> Optional[str]:
    """The name of the TensorRT module that this Python would find, without loading it."""
    for name in MODULES:
        spec = importlib.util.find_spec(name)
        if spec is not None and spec.origin not in (None, "namespace"):  # not just a folder of that name
            return name
    return None


def import_tensorrt() -> Any:
    """The module `tensorrt`, or else `tensorrt_rtx`."""
    name = installed()
    if name is None:
        raise Refused("this Python has no TensorRT. `trtfit doctor` says how to get it on this machine.")
    try:
        return importlib.import_module(name)
    except (ImportError, OSError) as error:
        raise Refused("{} is installed but does not load ({}). Run `trtfit doctor`.".format(name, error)) from None


def describe(trt: Any) -> Library:
    return Library(trt.__version__, trt.__name__.startswith("tensorrt_rtx"), not hasattr(trt.BuilderFlag, "FP16"))


def frees_by_hand(trt: Any) -> bool:
    """TensorRT 7's bindings never destroy an object that is merely dropped, and no name of theirs tells so."""
    library = describe(trt)
    return not library.rtx and library.line < (8,)


def free(trt: Any, *objects: Any) -> None:
    """Destroys objects that are used no more, each before any that it was made from. Later versions need no help."""
    if frees_by_hand(trt):
        for native in objects:
            native.__exit__(None, None, None)


def verbose_logger(trt: Any, listen: Callable[[str], None]) -> Any:
    """Prints all that TensorRT says. From 8.0 on, where a logger can be written in Python, `listen` hears it too."""
    printer = trt.Logger(trt.Logger.VERBOSE)
    if describe(trt).rtx or describe(trt).line < (8,):
        return printer

    class Logger(trt.ILogger):
        def log(self, severity: Any, message: str) -> None:
            printer.log(severity, message)
            listen(message)

    return Logger()


def plugin_names(trt: Any, logger: Any) -> Tuple[str, ...]:
    """Registers the stock plugins, and lists them."""
    trt.init_libnvinfer_plugins(logger, "")
    registry = trt.get_plugin_registry()
    creators = registry.all_creators if hasattr(type(registry), "all_creators") else registry.plugin_creator_list
    return tuple(sorted({creator.name for creator in creators or () if hasattr(creator, "name")}))
