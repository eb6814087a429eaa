"""`trtfit engines`."""

import argparse
from typing import Optional

from ...core.bundle import ENGINE
from ...core.console import note, say
from ...core.errors import Refused
from ...core.files import MB
from ..building import host as hosts
from ..building import inventory
from ..building.records import is_current
from ..building.source import open_source
from .build import add_source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    parser.add_argument("--remove-stale", action="store_true", help="delete those that will not be used again here")


def main(args: argparse.Namespace) -> int:
    source = open_source(args.bundle)
    engines = list(inventory.stored_engines(source, _this_host()))
    if not engines:
        note("No engine has been built for {}.".format(args.bundle))
    for engine in engines:
        size = engine.path.stat().st_size / MB
        state = "NOT PROVED" if engine.record.get("unproved") else "proved"
        state = state if is_current(engine.record, source) else "to be proved again"
        state = "stale: " + engine.stale if engine.stale else state
        state += "; it is " + ENGINE if inventory.is_published(source, engine) else ""
        if engine.stale and args.remove_stale:
            inventory.discard(source, engine)
            state = "removed: " + engine.stale
        say("{}  {:7.1f} MB  {}".format(engine.path.name, size, state))
    if any(engine.stale for engine in engines) and not args.remove_stale:
        note("Add --remove-stale to delete the stale ones.")
    return 0


def _this_host() -> Optional[hosts.Host]:
    try:
        host = hosts.identify()
        if host.gpu:
            return host
    except Refused:
        pass
    note("There is no TensorRT or no GPU here, so it is not checked which machine each engine is for.")
    return None
