"""Lines that look alarming and name no cause."""

import re
from typing import Optional

from .error_lines import ErrorLine
from .findings import Finding, Role, Sign
from .log import GAP


def _follows(name: str, meaning: str, *phrases: str) -> Sign:
    return Sign(name, Role.CONSEQUENCE, phrases, meaning)


def _harmless(name: str, meaning: str, *phrases: str) -> Sign:
    return Sign(name, Role.HARMLESS, phrases, meaning)


_PARSE_FAILED = _follows(
    "parse-failed",
    "The parser gave up.",
    *("Failed to parse onnx", "Failed to parse the ONNX", "Parsing model failed", "parsing model errors"),
    *("While parsing node number", "Network must have at least one output", "Network validation failed"),
)
_MAKE_FAILED = _follows(
    "make-failed",
    "The build tool stopped after an earlier error.",
    *("Waiting for unfinished jobs", "Configuring incomplete", "ld returned 1 exit status"),
    *("subprocess-exited-with-error", "returned non-zero exit status", "Command errored out with exit status"),
)
_CRASH = _follows(
    "crash",
    "The process crashed.",
    *("Segmentation fault", "Aborted (core dumped)", "terminate called after throwing an instance of"),
)
_TRACEBACK = _follows(
    "traceback",
    "Python reports an exception in a thread, or one that led to another.",
    "During handling of the above exception, another exception occurred",
    *("The above exception was the direct cause of the following exception", "Exception in thread"),
)
TACTICS_SKIPPED = _harmless(
    "tactics-skipped",
    "Kernels that need more memory, or that fail, are passed over. That matters only if none is left for a layer.",
    "Some tactics do not have sufficient workspace",
)
# Consequences that are told by their punctuation, which phrases ignore.
_SHAPES = (
    (
        _PARSE_FAILED,
        re.compile(
            r'-- ?(?:Begin|End) node|\.cpp:[0-9]+: (?:input|output|name|op_type): "|In function \w+:$|'
            r"Invalid Node - (?!.*: )"
        ),
    ),
    (_MAKE_FAILED, re.compile(r"make(?:\[[0-9]+\])?: .{0,8}\[.*\] Error [0-9]+$|recipe for target .* failed$")),
    (_CRASH, re.compile(r"^Aborted$")),
)
_LONGEST_SHAPE = 2000


def by_shape(error: ErrorLine) -> Optional[Finding]:
    text = error.entry.text
    signs = (sign for sign, shape in _SHAPES if len(text) <= _LONGEST_SHAPE and shape.search(text))
    return next((sign.at(error.position) for sign in signs), None)


SIGNS = (
    _PARSE_FAILED,
    _MAKE_FAILED,
    _CRASH,
    _TRACEBACK,
    TACTICS_SKIPPED,
    _follows(
        "build-failed",
        "No engine was built.",
        *("Engine creation failed", "Engine set up failed", "Engine could not be created", "FAILED TensorRT."),
        *("Failed to create engine", "Building engine failed", "failed to build the TensorRT engine"),
        *("Failed to build TensorRT engine", "Assertion engine != nullptr failed", "Assertion enginePtr != nullptr"),
        *("Failed to build CUDA engine", "Building serialized network failed"),
        *("Build engine failed from config file", "failed to build trt engine", "engine != nullptr' failed"),
        "Assertion failed: " + GAP + "engine != nullptr",
    ),
    _follows(
        "load-failed",
        "No engine was loaded.",
        *("Engine deserialization failed", "Deserialize the cuda engine failed", "INVALID_STATE: std::exception"),
        *("Deserialize engine failed from file", "Core engine deserialization failure"),
    ),
    _follows(
        "no-engine-object",
        "The script went on without an engine.",
        *("AttributeError: __enter__", "'NoneType' object does not support the context manager protocol"),
        *("'NoneType' object has no attribute '" + name for name in ("create_execution", "serialize", "num_", "get_")),
    ),
    _follows(
        "application-failed",
        "The application stopped, having no usable engine.",
        *("detectNet -- failed to initialize", "failed to load detectNet model", "detectNet failed to load network"),
        *("Failed to create NvDsInferContext", "NVDSINFER_CONFIG_FAILED", "Failed to set pipeline to PAUSED"),
        *("build engine file failed", "build backend context failed", "generate backend failed", "App run failed"),
        "device GPU, failed to load",
    ),
    _follows(
        "run-failed", "The engine did not run.", "FAILED_EXECUTION: std::exception", "Error occurred during inference"
    ),
    _harmless(
        "int64-weights",
        "INT64 constants are narrowed to INT32. They hold shapes and indices, which fit.",
        "has been generated with INT64 weights",
    ),
    _harmless(
        "int64-clamped",
        "The clamped values are almost always the ends of slices that mean 'to the end'.",
        "outside the range of INT32 was clamped",
    ),
    _harmless(
        "shape-outputs",
        "A remark on the graph's shape arithmetic, which does not change the result.",
        "Output type must be INT32 for shape outputs",
    ),
    _harmless(
        "unlisted-board",
        "TensorRT does not know this Jetson module, and works out a memory limit by itself.",
        "as the allocation cap for memory on embedded devices",
    ),
    _harmless(
        "fp16-weights",
        "Weights too small for FP16 are rounded, which rarely shows in the result.",
        *("subnormal FP16 values", "less than smallest positive FP16", "when converting weights between types"),
    ),
    _harmless(
        "other-device-model",
        "Harmless if the engine was built on this GPU: it also appears after a monitor is unplugged. Else rebuild.",
        "Using an engine plan file across different models of devices",
    ),
    _harmless(
        "library-patch-level",
        "cuDNN or cuBLAS differs a little from the one that TensorRT was built with.",
        "TensorRT was linked against",
    ),
    _harmless("lazy-loading", "A hint on saving memory.", "CUDA lazy loading is not enabled"),
    _harmless(
        "plugin-registered-twice",
        "The plugins were registered twice.",
        *("Could not register plugin creator", "Plugin creator already registered"),
    ),
    _harmless("no-dla", "The DLA is not used for this.", "DLA requests all profiles have same min, max, and opt"),
    _harmless("numa", "TensorFlow says this on every Jetson.", "ARM64 does not support NUMA", "read NUMA node"),
    _harmless(
        "tf-trt-segments",
        "TF-TRT leaves these operators to TensorFlow.",
        "in the graph that are not converted to TensorRT",
    ),
    _harmless(
        "optional-library",
        "TensorFlow or GStreamer looked for a library that it can do without.",
        *("Could not load dynamic library", "GStreamer-WARNING", "Ignore above cudart dlerror"),
    ),
    _harmless(
        "cmake-probe",
        "CMake tries pthread_create without -lpthread first, and logs that failure on every system.",
        *("Determining if the pthread_create exist failed", "undefined reference to pthread_create", "cmTC_"),
    ),
)
