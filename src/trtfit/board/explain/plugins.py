"""The "plugin not found" message, which has four quite different causes."""

import re
from itertools import islice
from typing import Iterator, Tuple

from ..jetson import dotted
from ..operators import OPERATOR_SINCE, PLUGIN_SINCE, PLUGIN_UNTIL, is_plugin
from .findings import BUILD, CHECK, CONVERT, Cure, Finding, Role
from .log import Log

_NAME = r"([A-Za-z_][A-Za-z0-9_]{0,80})"
_MISSING = re.compile(r"(?:could\s+not\s+find\s+plugin:?|Cannot\s+find\s+plugin:)\s+" + _NAME, re.IGNORECASE)
_NO_IMPORTER = re.compile(r"No\s+importer\s+registered\s+for\s+op:\s+" + _NAME)
_NODE = re.compile(r"While parsing node number [0-9]{1,9} \[" + _NAME)
_NOT_FOUND = "Plugin not found, are the plugin name, version, and namespace correct"
_LOADING = ("IPluginCreator not found in Plugin Registry", "deserialize", "Loaded engine size")
_PARSING = ("No importer registered", "Attempting to import as plugin", "ModelImporter", "importFallbackPlugin")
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
        mentions = list(islice(_NODE.finditer(log.text), 1))
        if not mentions:
            meaning = (
                "The model has an operator or a plugin that this TensorRT does not know. The log does not name it."
            )
            yield Finding("unknown-operator", Role.CAUSE, position, meaning, Cure("Find it.", (CHECK, CONVERT)))
    for mention in mentions:
        kind, meaning, cure = _judge(mention.group(1), loading)
        yield Finding("{}:{}".format(kind, mention.group(1)), Role.CAUSE, mention.start(), meaning, cure)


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
                (CONVERT, BUILD),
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
            (CONVERT, BUILD),
        ),
    )


def _lifetime(plugin: str) -> str:
    came, left = PLUGIN_SINCE[plugin], PLUGIN_UNTIL.get(plugin)
    parts = ["came with TensorRT " + dotted(came)] if came > _OLDEST else []
    parts += ["left TensorRT in " + dotted(left)] if left else []
    return "It {}.".format(" and ".join(parts)) if parts else ""
