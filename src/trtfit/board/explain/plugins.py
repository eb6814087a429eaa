"""The "plugin not found" message, which has four quite different causes."""

import re
from itertools import islice
from typing import Iterator, Optional, Tuple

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

# The first TensorRT whose parser has each operator that detectors are known to trip over.
_SINCE = {
    "8.0": "NonMaxSuppression GatherElements LessOrEqual GreaterOrEqual CumSum",
    "8.2": "ScatterND ScatterElements GatherND Einsum Round Sign",
    "8.4": "HardSwish Xor",
    "8.5": "Mod NonZero OneHot GridSample RoiAlign",
    "8.6": "LayerNormalization",
    "10.0": "Mish Gelu",
}
_STOCK = {
    "EfficientNMS_TRT": "It came with TensorRT 8.0.",
    "EfficientNMS_ONNX_TRT": "It came with TensorRT 8.0 and left in 11.",
    "BatchedNMSDynamic_TRT": "It came with TensorRT 7.2 and left in 11.",
    "BatchedNMS_TRT": "It left TensorRT in 11.",
    "NMS_TRT": "It left TensorRT in 11.",
    "GridAnchor_TRT": "",
    "FlattenConcat_TRT": "",
    "InstanceNormalization_TRT": "",
    "ROIAlign_TRT": "It came with TensorRT 8.5.",
}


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
    since = _since(name)
    if loading and (name in _STOCK or since):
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
    if name in _STOCK:
        return (
            "plugin-absent",
            "The model uses the plugin {}, which this TensorRT has not registered. {}".format(
                name, _STOCK[name]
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
                name, " It is there from TensorRT {}.".format(since) if since else ""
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


def _since(name: str) -> Optional[str]:
    return next((version for version, names in _SINCE.items() if name in names.split()), None)
