"""Turns cures into commands that run as pasted. One that the log cannot complete is described instead."""

import shlex
from typing import List, NamedTuple, Sequence

from ...core.bundle.convert_command import as_word
from .findings import BUILD, CHECK, Cure
from .setting import Setting

_OPEN = {
    "{model}": "the model's file",
    "{original}": "the original model's file",
    "{target}": "your `--target` (`trtfit targets` lists them)",
    "{pictures}": "`--images` with a folder of your pictures",
}


class Step(NamedTuple):
    advice: str
    commands: Sequence[str]


def steps(cures: Sequence[Cure], setting: Setting) -> List[Step]:
    """Each piece of advice once, and each set of commands once."""
    found: List[Step] = []
    for index, cure in enumerate(cures):
        if cure not in cures[:index]:
            repeated = any(cure.commands == earlier.commands for earlier in cures[:index])
            found.append(Step(cure.advice, ()) if repeated else _step(cure, setting))
    return found


def _step(cure: Cure, setting: Setting) -> Step:
    known = {"{model}": setting.model and as_word(setting.model), "{target}": setting.target}
    commands = [[known.get(word) or word for word in _words(command, setting)] for command in cure.commands]
    if not any(word in _OPEN for words in commands for word in words):
        return Step(cure.advice, [" ".join(map(shlex.quote, words)) for words in commands])
    return Step("{} Run {}.".format(cure.advice, "; then ".join(map(_described, commands))), ())


def _words(command: str, setting: Setting) -> List[str]:
    """The command, asking for the engine that the failed one asked for, unless the cure says otherwise."""
    if setting.rtx or (setting.tensorrt or (0, 0)) >= (11, 0):  # these have no BatchedNMS
        command = command.replace("--nms batched", "--nms plain")
    if command == CHECK and setting.target is None:
        command = command.replace("{target}", "all")
    words = command.split()
    wishes = []
    if words[1] == "convert":
        if setting.batch and setting.batch[2] > 1 and "jetson-inference" not in words:  # which runs one at a time
            fixed = setting.batch[0] == setting.batch[2]
            wishes.append(["--batch", str(setting.batch[0]) if fixed else "{}:{}:{}".format(*setting.batch)])
        wishes += [["--size", "{}x{}".format(*setting.size)]] if setting.size else []
        wishes += [["--precision", "fp16"]] if setting.fp16 else []
    elif command.startswith(BUILD) and setting.dla:
        wishes.append(["--dla"])
    return words + [word for wish in wishes if wish[0] not in words for word in wish]


def _described(words: List[str]) -> str:
    missing = [_OPEN[word] for word in words if word in _OPEN]
    if not missing:
        return "`{}`".format(" ".join(map(shlex.quote, words)))
    rest = words[2:]
    given = [
        shlex.quote(word)
        for word, following in zip(rest, rest[1:] + [""])
        if word not in _OPEN and not (word.startswith("--") and following in _OPEN)
    ]
    parts = list(missing)
    if given:
        parts.insert(int(words[2] in _OPEN), "`{}`".format(" ".join(given)))
    listed = ", ".join(parts[:-1]) + " and " + parts[-1] if len(parts) > 1 else parts[0]
    return "trtfit's {} with {}".format(words[1], listed)
