"""The builder's own refusals, and those of the converters that run before it."""

import re

from .findings import BUILD, CHECK, CONVERT, CONVERT_ORIGINAL, Cure, Role, Sign
from .log import NUMBER, Log

_VOLUMES = re.compile(r"would\s+change\s+volume\s+([1-9][0-9]{0,14})\s+to\s+([1-9][0-9]{0,14})")

_FROM_SOURCE = Cure(
    "Give trtfit the original model. It reads anchors, classes and thresholds out of the graph itself.",
    (CONVERT_ORIGINAL, BUILD),
)


def _module(log: Log) -> str:
    # The entry is the compute capability (0x702), the number of SMs and the gigabytes.
    is_nx = log.has("entry: {{1794, 6, 16}")
    return "It is a Xavier NX 16 GB, unknown to TensorRT 8.2.1.8 (JetPack 4.6.1 and 4.6.2)." if is_nx else ""


def _volume_ratio(log: Log) -> str:
    found = _VOLUMES.search(log.text)
    small, large = sorted(map(int, found.groups())) if found else (1, 1)
    return "The volumes differ by a factor of {}.".format(large // small) if large > small and not large % small else ""


SIGNS = (
    Sign(
        "unknown-module",
        Role.CAUSE,
        ("Please update the table with the entry", "Assertion upperBound != 0 failed. Unknown embedded device"),
        "This TensorRT does not know this Jetson module, so no model builds on it.",
        Cure(
            "Move to a newer JetPack, with its own TensorRT. For the Xavier NX 16 GB, install NVIDIA's TensorRT "
            "8.2.1.9 patch, or JetPack 5."
        ),
        _module,
    ),
    Sign(
        "dla-layer",
        Role.CAUSE,
        ("but GPU fallback is not enabled", "falling back to GPU is not enabled", "Assertion allowGPUFallback failed"),
        "The DLA cannot run that layer, and the build does not let it fall back to the GPU.",
        Cure(
            "Pass `--allowGPUFallback` to trtexec, or set the builder's GPU_FALLBACK flag. `trtfit build --dla` does, "
            "and lists the layers left to the GPU.",
            (CONVERT, BUILD + " --dla"),
        ),
        echoes=("DLA validation failed",),
    ),
    Sign(
        "reshape-volume",
        Role.CAUSE,
        (
            "reshape would change volume",
            "reshape changes volume",
            "reshape dimension of -1 has no solution",
            "reshape wildcard -1 has no integer solution",
        ),
        "A Reshape does not fit the shape that reaches it. Most often it has the export's batch of 1, or its picture "
        "size, baked in as a constant.",
        Cure(
            "Build for the batch and size of the export, or convert with `--batch`. Another picture size needs a new "
            "export.",
            (CONVERT, BUILD),
        ),
        _volume_ratio,
        echoes=("reshaping failed for tensor", "Instruction: RESHAPE"),
    ),
    Sign(
        "external-weights",
        Role.CAUSE,
        (
            *(name + NUMBER + "Failed to open file" for name in ("onnx2trt_utils.cpp:", "WeightsContext.cpp:")),
            "Failed to read weights from external file",
            "Unexpected size for the external weights",
            "are not allowed in ONNX external weights",
        ),
        "The model keeps its weights as external data, and the parser did not find them, or not whole.",
        Cure(
            "Keep the weights files beside the model, and parse it by its path (`parse_from_file`): given only its "
            "bytes, the parser looks in the current folder. check names a file that is missing.",
            (CHECK,),
        ),
        echoes=("Failed to import initializer", "convertOnnxWeights(initializer"),
    ),
    Sign(
        "int32-bias",
        Role.CAUSE,
        (
            "only activation types allowed as input to this layer",
            "input has type Int32 but must have type FP8",
            "input has type Int32 but must have type Int8",
            "DequantizeLayer can only run in DataType::kINT8",
        ),
        "The quantiser stored a bias as INT32, which TensorRT cannot dequantise.",
        Cure(
            "Leave biases in FLOAT (in ONNX Runtime, `QuantizeBias: False`), or start from the FLOAT model. check "
            "tells whether convert can repair this one.",
            (CHECK,),
        ),
        given=("Dequantize",),
    ),
    Sign(
        "int8-builder-bug",
        Role.CAUSE,
        ("region should have been removed from Graph::regions", "checkSanity.cpp::checkLinks"),
        "A bug in the builder of TensorRT 10.3 (JetPack 6.1 and 6.2), met in INT8 calibration with any calibrator.",
        Cure("Build in FP16, or move to TensorRT 10.7 or later.", (CONVERT + " --precision fp16", BUILD)),
    ),
    Sign(
        "int8-no-ranges",
        Role.CAUSE,
        ("Calibration failure occurred with no scaling factors", "Calibration failure occured with no scaling"),
        "INT8 was asked for without calibration data.",
        Cure("Calibrate on your own pictures.", (CONVERT + " --precision int8 --images {pictures}", BUILD)),
    ),
    Sign(
        "calibration-cache",
        Role.HARMLESS,
        ("Reading Calibration Cache",),
        "Harmless unless INT8 results are poor: an old calibration cache overrides new pictures and settings, so "
        "delete it first.",
    ),
    Sign(
        "incomplete-profile",
        Role.CAUSE,
        ("is missing dimensions in profile",),
        "An input has a dynamic shape, and the build gives no range for it.",
        Cure("Convert the model, which fixes its shapes; `--size` and `--batch` choose them.", (CONVERT, BUILD)),
    ),
    Sign(
        "input-type",
        Role.SYMPTOM,
        ("Failed to convert ONNX date type", "convertDtype(onnxDtype.elem_type()"),
        "An input has a type that this TensorRT lacks, most often UINT8.",
        Cure("Convert the model, which makes the input FP32.", (CONVERT, BUILD)),
    ),
    Sign(
        "static-model",
        Role.CAUSE,
        ("Static model does not take explicit shapes",),
        "trtexec was given shapes for a model whose shapes are fixed.",
        Cure("Drop the shape flags, or convert with `--batch MIN:OPT:MAX` for a dynamic batch.", (CONVERT, BUILD)),
    ),
    Sign(
        "implicit-batch",
        Role.CAUSE,
        (
            "only supports TensorRT INetworkDefinitions with an explicit batch",
            "only supports networks with an explicit",
        ),
        "The script creates its network without the EXPLICIT_BATCH flag, which the ONNX parser needs before 10.",
        Cure("Pass that flag to `create_network`, or let trtfit build.", (CONVERT, BUILD)),
    ),
    Sign(
        "model-unreadable",
        Role.CAUSE,
        (
            "Failed to parse ONNX model from file",
            "Failed to deserialize ONNX model",
            "Error parsing text-format onnx2trt_onnx.ModelProto",
            "Could not open file",
        ),
        "A file could not be opened, or is not ONNX: a wrong path, a cut-off download, or a Git LFS pointer.",
        Cure("Check the path and the file's size. trtfit says what the file holds.", ("trtfit check {model}",)),
    ),
    Sign(
        "nms-top-k",
        Role.CAUSE,
        ("exceeds limit (4096)",),
        "The BatchedNMS plugin takes at most 4096 candidates for a class.",
        Cure("Convert the original model, which keeps within the plugin's limits.", (CONVERT_ORIGINAL, BUILD)),
    ),
    Sign(
        "nms-plugin-inputs",
        Role.CAUSE,
        ("#assertionnmsPlugin.cpp", "nmsPlugin.cpp,2", "batchedNMSPlugin.cpp,", "numPriors * param.numClasses"),
        "An NMS plugin's inputs do not have the shapes that it was set up for: a wrong class count, input order or "
        "rank in the conversion script.",
        _FROM_SOURCE,
    ),
    Sign(
        "uff",
        Role.CAUSE,
        ("UffParser: ", "nbInputDims == 3", "No module named 'uff'", "No module named 'graphsurgeon'"),
        "The UFF route failed. It needs each exporter's node names and hand-entered numbers, and left TensorRT in 10.",
        _FROM_SOURCE,
    ),
    Sign(
        "graph-surgery",
        Role.CAUSE,
        ("'Variable' object has no attribute 'values'",),
        "A graph-surgery script expected a constant, such as the anchors, where folding had left a computed tensor.",
        _FROM_SOURCE,
    ),
    Sign(
        "darknet-cfg",
        Role.CAUSE,
        ("route: out of bounds slice", "== mYoloHeight", "== mYoloWidth", "KeyError: 'scale_x_y'"),
        "The Darknet converter assumed something that this cfg does not do: a grouped route, other strides or head "
        "order, or a missing `scale_x_y`.",
        Cure("Give trtfit the .cfg, with its .weights beside it. It infers every shape.", (CONVERT_ORIGINAL, BUILD)),
    ),
    Sign(
        "trtexec-flag",
        Role.CAUSE,
        tuple("Unknown option: --" + flag for flag in ("workspace", "explicitBatch", "memPoolSize", "buildOnly")),
        "That trtexec flag belongs to another TensorRT: `--workspace` and `--explicitBatch` left in 10, and "
        "`--memPoolSize` came in 8.4.",
        Cure("Use this version's flag, or let trtfit build.", (CONVERT, BUILD)),
    ),
    Sign(
        "gpu-watchdog",
        Role.CAUSE,
        ("the launch timed out and was terminated", "fifo_sched_ctxsw_timeout", "ctxsw timeout"),
        "A kernel ran so long that the GPU driver's watchdog ended it.",
        Cure(
            "Build for a smaller batch or picture size, without the desktop running.", (CONVERT + " --batch 1", BUILD)
        ),
    ),
    Sign(
        "power",
        Role.SYMPTOM,
        ("soctherm: OC ALARM", "throttled due to Over-current", "throttled due to low voltage"),
        "The board drew more current than its power mode or supply allows, and slowed down.",
        Cure("Use a stronger supply (on a Nano, the barrel jack), or a lower power mode with nvpmodel."),
    ),
    Sign(
        "tf-trt-fallback",
        Role.SYMPTOM,
        ("Fallback to TF", "The native segment will be used instead"),
        "TF-TRT could not build part of the graph, which runs in TensorFlow instead.",
        Cure("Convert the whole model, and leave TF-TRT out.", (CONVERT, BUILD)),
    ),
)
