"""The "plugin not found" message, which has four quite different causes."""

import re
from itertools import islice
from typing import Iterator, Tuple

from ...core.facts.jetson import dotted
from ...core.facts.operators import OPERATOR_SINCE, PLUGIN_SINCE, PLUGIN_UNTIL, is_plugin
from .findings import BUILD, CHECK, CONVERT, CONVERT_ORIGINAL, Cure, Finding, Role, Sign, match
from .log import Log

_NAME = r"([A-Za-z_][A-Za-z0-9_]{0,80})"
_MISSING = re.compile(r"(?:could\s+not\s+find\s+plugin:?|Cannot\s+find\s+plugin:)\s+" + _NAME, re.IGNORECASE)
_NO_IMPORTER = re.compile(r"No\s+importer\s+registered\s+for\s+op:\s+" + _NAME)
_NODE = re.compile(r"While parsing node number [0-9]{1,9} \[" + _NAME)
_OP_TYPE = re.compile(r'op_type: "' + _NAME)
_NOT_FOUND = "Plugin not found, are the plugin name, version, and namespace correct"
_LOADING = ("IPluginCreator not found in Plugin Registry", "deserialize", "Loaded engine size")
_PARSING = ("No importer registered", "Attempting to import as plugin", "ModelImporter", "importFallbackPlugin")
_NAMING = ("could not find plugin ", "Cannot find plugin: ", "No importer registered for op: ")
_ECHOES = (_NOT_FOUND, _LOADING[0], "Cannot deserialize plugin", "Serialization assertion creator failed")
_UNNAMED = Sign(
    "plugin-not-loaded",
    Role.CAUSE,
    (_LOADING[0],),
    "The engine needs a plugin that the process which loads it has not registered. The log does not name it.",
    Cure("Call `init_libnvinfer_plugins` before loading the engine, and load any third-party plugin's library."),
)
_MAX_MENTIONS = 200
_OLDEST = min(PLUGIN_SINCE.values())  # all that came earlier is listed under it


def find(log: Log) -> Iterator[Finding]:
    mentions = list(islice(_MISSING.finditer(log.text), _MAX_MENTIONS))
    loading = bool(mentions) and log.has(*_LOADING) and not log.has(*_PARSING)
    position = log.find(_NOT_FOUND)
    if not mentions:
        # Alone, "No importer registered" is also what a plugin that loads well prints.
        mentions = [
            mention
            for mention in islice(_NO_IMPORTER.finditer(log.text), _MAX_MENTIONS)
            if "Successfully created plugin: " + mention.group(1) not in log.text[mention.end() : mention.end() + 9000]
        ]
    if not mentions and position is not None:
        mentions = list(islice(_NODE.finditer(log.text), 1)) or list(islice(_OP_TYPE.finditer(log.text), 1))
        if not mentions:
            meaning = (
                "The model has an operator or a plugin that this TensorRT does not know. The log does not name it."
            )
            yield Finding(
                "unknown-operator", Role.CAUSE, position, meaning, Cure("Find it.", (CHECK, CONVERT)), _ECHOES
            )
    elif not mentions:
        yield from match(log, [_UNNAMED])
    for mention in {each.group(): each for each in reversed(mentions)}.values():  # the first of each
        kind, meaning, cure = _judge(mention.group(1), loading)
        phrases = (*(words + mention.group(1) for words in _NAMING), *_ECHOES)
        yield Finding("{}:{}".format(kind, mention.group(1)), Role.CAUSE, mention.start(), meaning, cure, phrases)


def _judge(name: str, loading: bool) -> Tuple[str, str, Cure]:
    since = OPERATOR_SINCE.get(name)
    if loading and (is_plugin(name) or since):
        return (
            "plugins-not-registered",
            "The engine needs TensorRT's own plugin {}, and the process that loads it has not registered the "
            "plugins. Building registers them, which is why it worked there.".format(name),
            Cure(
                'Call `trt.init_libnvinfer_plugins(logger, "")` (in C++, `initLibNvInferPlugins`) before loading the '
                "engine. trtfit's runtime does.",
                ("trtfit run BUNDLE PICTURE",),
            ),
        )
    if is_plugin(name):
        return (
            "plugin-absent",
            "The model uses the plugin {}, which this TensorRT has not registered. {}".format(
                name, _lifetime(name)
            ).strip(),
            Cure(
                "Convert the original model for this TensorRT, which picks an NMS that it has. Do not rebuild "
                "TensorRT. A script that only loads an engine must call `init_libnvinfer_plugins` first.",
                (CONVERT_ORIGINAL, BUILD),
            ),
        )
    if since or not (loading or "TRT" in name.upper() or "plugin" in name.lower()):
        return (
            "unknown-operator",
            "This TensorRT's parser does not know the operator {}, so it looked for a plugin of that name.{}".format(
                name, " It is there from TensorRT {}.".format(dotted(since)) if since else ""
            ),
            Cure(
                "No plugin is needed where convert can rewrite the operator, or drop it with a detector's "
                "post-processing. check tells beforehand, and lists every other blocker.",
                (CHECK, CONVERT, BUILD),
            ),
        )
    return (
        "third-party-plugin",
        "{} is not one of TensorRT's usual plugins: the third-party library that has it is not loaded.".format(name),
        Cure(
            "Load the library of the project that exported the model (`--plugins` for trtexec, `ctypes.CDLL` in "
            "Python). Or convert the original model, exported without the plugin.",
            (CONVERT_ORIGINAL, BUILD),
        ),
    )


def _lifetime(plugin: str) -> str:
    came, left = PLUGIN_SINCE[plugin], PLUGIN_UNTIL.get(plugin)
    parts = ["came with TensorRT " + dotted(came)] if came > _OLDEST else []
    parts += ["left TensorRT in " + dotted(left)] if left else []
    return "It {}.".format(" and ".join(parts)) if parts else ""
