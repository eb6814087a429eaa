"""The command line of a bundle's `trtfit.pyz`, where naming the bundle is optional."""

import os
from typing import List

from .. import commands

_TAKE_A_BUNDLE_FIRST = ("run", "bench")


def main(archive: str, words: List[str]) -> int:
    named = any(os.path.isfile(os.path.join(word, "manifest.json")) for word in words[1:])
    if words and words[0] in _TAKE_A_BUNDLE_FIRST and not named:
        words = [words[0], os.path.dirname(os.path.abspath(archive))] + words[1:]
    return commands.dispatch("trtfit.pyz", commands.COMMANDS, words)
