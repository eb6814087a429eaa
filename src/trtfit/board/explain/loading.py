"""An engine that will not load or run."""

import re

from .engine_file import FORMATS
from .findings import BUILD, CONVERT, CONVERT_ORIGINAL, DOCTOR, Cure, Role, Sign
from .log import Log

_FORMAT = re.compile(r"Current\s+Version:\s+([0-9]{1,4}),\s+Serialized\s+Engine\s+Version:\s+([0-9]{1,4})")
_RELEASE = re.compile(r"expecting\s+library\s+version\s+([0-9.]{1,16}[0-9])\s+got\s+([0-9.]{1,16}[0-9])")
_COMPUTE = re.compile(r"expecting\s+compute\s+([0-9]{1,2}\.[0-9])\s+got\s+compute\s+([0-9]{1,2}\.[0-9])")
_REBUILD = Cure("Build the engine again, on the machine and in the container that will run it.", (BUILD,))


def _format(number: str) -> str:
    release = FORMATS.get(int(number))
    return "format {} (TensorRT {})".format(number, release) if release else "format " + number


def _versions(log: Log) -> str:
    formats, releases = _FORMAT.search(log.text), _RELEASE.search(log.text)
    if formats:
        return "This machine reads {}; the engine has {}.".format(*map(_format, formats.groups()))
    return "This machine has {}; the engine is from {}.".format(*releases.groups()) if releases else ""


def _capabilities(log: Log) -> str:
    found = _COMPUTE.search(log.text)
    return "This machine has compute capability {}; the engine is for {}.".format(*found.groups()) if found else ""


SIGNS = (
    Sign(
        "engine-version",
        Role.CAUSE,
        (
            "Version tag does not match",
            "Serialized Engine Version",
            "engine plan file is not compatible with this version of TensorRT",
        ),
        "The engine was built by another version of TensorRT. Even the patch release must match.",
        _REBUILD,
        _versions,
    ),
    Sign(
        "engine-magic",
        Role.CAUSE,
        (
            "Magic tag does not match",
            "magicTagRead == kMAGIC_TAG failed",
            "magicTagRead == magicTag failed",
            "magicTag == kEXPECTED_MAGIC_TAG failed",
            "magicTag == rt::kPLAN_MAGIC_TAG failed",
        ),
        "The file does not start with this TensorRT's magic tag. It has a prefix (ultralytics puts JSON before the "
        "engine), or it is an ONNX file, or an engine from a distant version.",
        Cure("Look at the file's header, then strip the prefix or rebuild.", ("trtfit explain ENGINE_FILE", BUILD)),
    ),
    Sign(
        "engine-damaged",
        Role.CAUSE,
        (
            "Size specified in header does not match archive size",
            "CRC-32 checksum does not match",
            "Length in header does not match remaining archive length",
            "Cannot deserialize with an empty memory buffer",
            "Parameter check failed at: runtime/api/runtime.cpp::deserializeCudaEngine",
        ),
        "The engine file is empty, cut off or damaged.",
        _REBUILD,
    ),
    Sign(
        "engine-gpu",
        Role.CAUSE,
        ("generated on an incompatible device", "expecting compute"),
        "The engine was built on a different GPU.",
        _REBUILD,
        _capabilities,
    ),
    Sign(
        "engine-header",
        Role.SYMPTOM,
        ("Serialization Error in verifyHeader",),
        "The engine was built by another version of TensorRT, or the file is not an engine.",
        _REBUILD,
    ),
    Sign(
        "plugin-launch",
        Role.CAUSE,
        ("Assertion status == kSTATUS_SUCCESS failed",),
        "A plugin failed while it ran. On a Nano, TX1 or TX2 with TensorRT 8.0 (JetPack 4.6) that is usually "
        "EfficientNMS_TRT, which asks more of the GPU than it has.",
        Cure("Use the BatchedNMS plugin, or `--nms none`.", (CONVERT_ORIGINAL + " --nms batched", BUILD)),
    ),
    Sign(
        "batch-too-large",
        Role.CAUSE,
        ("batchSize <= mEngine.getMaxBatchSize()", "but engine max batch size was"),
        "The call names a larger batch than the engine was built for. An engine from ONNX has its batch in its shape.",
        Cure(
            "Call `execute_v2` or `execute_async_v2`, which take no batch size (for trtexec, give `--shapes`, not "
            "`--batch`), and convert with `--batch` for the batch that you send.",
            (CONVERT, BUILD),
        ),
    ),
    Sign(
        "outside-profile",
        Role.CAUSE,
        (
            *("profileMaxDims.d[i] >= dimensions.d[i]", "profileMinDims.d[i] <= dimensions.d[i]"),
            *("exceed min ~ max range at index", "does not satisfy any optimization profile"),
            *("engineDims.d[i] == dimensions.d[i]", "Static dimension mismatch while setting input shape"),
        ),
        "The input has a larger batch, or another picture size, than the engine was built for.",
        Cure("Send the shape that it was built for, or convert with the `--batch` and `--size` that you send."),
        echoes=("allInputDimensionsSpecified", "Not all shapes are specified"),
    ),
    Sign(
        "binding-missing",
        Role.CAUSE,
        ("bindings[x] != nullptr", "bindings[x] || nullBindingOK"),
        "The call gives no buffer for one of the engine's inputs or outputs: the engine has more than it expects.",
        Cure("Allocate a buffer for every tensor that the engine lists, or export without the extra outputs."),
    ),
    Sign(
        "binding-type",
        Role.CAUSE,
        ("orig_target_sizes dtype mismatch", "dtype mismatch"),
        "A buffer's type is not the engine's. Before TensorRT 10, an INT64 input becomes INT32.",
        Cure("Take each buffer's type from the engine, as `trtfit run` does.", (CONVERT, BUILD)),
    ),
    Sign(
        "python-api",
        Role.CAUSE,
        tuple(
            "object has no attribute '{}'".format(name)
            for name in (
                *("max_workspace_size", "build_cuda_engine", "build_engine", "max_batch_size", "fp16_mode"),
                *("num_bindings", "get_binding_", "binding_is_input", "execute_async", "set_binding_shape"),
                *("num_io_tensors", "set_memory_pool_limit", "build_serialized_network", "EXPLICIT_BATCH"),
            )
        ),
        "The script was written for another version of TensorRT's Python API, which changed in 8, 8.5, 10 and 11.",
        Cure("trtfit builds and runs on all of them.", (CONVERT, BUILD, "trtfit run BUNDLE PICTURE")),
    ),
    Sign(
        "cuda-context",
        Role.SYMPTOM,
        (
            *("invalid resource handle", "invalid device context", "context is destroyed", "checkCaskExecError"),
            *("Cask convolution execution", "Cask Pooling Runner Execute Failure", "CuTensor permutate execute failed"),
        ),
        "Most often, the engine is used from another CUDA context than the one that loaded it: a second thread, or "
        "pycuda beside PyTorch or TensorFlow.",
        Cure("Make the loading context current around each call, as `trtfit.load` does."),
    ),
    Sign(
        "no-gpu",
        Role.CAUSE,
        (
            "no CUDA-capable device is detected",
            "CUDA driver version is insufficient",
            "CUDA initialization failure with error",
        ),
        "CUDA cannot start: there is no GPU in reach, or its driver is older than this TensorRT's CUDA.",
        Cure("Start containers with `--runtime nvidia`; on a Jetson, use JetPack's own TensorRT.", (DOCTOR,)),
    ),
    Sign(
        "unsupported-gpu",
        Role.CAUSE,
        ("no kernel image is available for execution", "Unsupported SM: 0x", "is not supported by this TensorRT"),
        "This build of TensorRT, or of a plugin, has no code for this GPU.",
        Cure("Install a TensorRT that supports the GPU; on a Jetson, JetPack's own.", (DOCTOR,)),
    ),
)
