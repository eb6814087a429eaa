"""pip, CMake and make, on the way to tools that trtfit makes unnecessary on the board."""

from .findings import CONVERT, DOCTOR, Cure, Role, Sign

_ON_THE_BOARD = "python3 BUNDLE/trtfit.pyz build BUNDLE"
_NO_ONNX = "The board needs no onnx package: convert on a PC, copy the bundle over, and build it there."
_NO_REBUILD = "There is no need to rebuild TensorRT or its parser: trtfit fits the model to the stock one."


def _or_skip(fix: str, reason: str) -> Cure:
    return Cure("{} {}".format(fix, reason), (CONVERT, _ON_THE_BOARD))


SIGNS = (
    Sign(
        "no-protoc",
        Role.CAUSE,
        ("Protobuf compiler not found", "Could NOT find Protobuf"),
        "ONNX is being compiled from source, as pip does where no wheel fits, and the Protobuf compiler is missing.",
        _or_skip("`sudo apt install protobuf-compiler libprotoc-dev` gets past this error.", _NO_ONNX),
    ),
    Sign(
        "no-python",
        Role.CAUSE,
        ("python: not found", "python: command not found", "env: 'python': No such file"),
        "The build calls `python`, and this system has no command of that name, only `python3`.",
        _or_skip("`sudo apt install python-is-python3`, or a link of that name, gets past this error.", _NO_REBUILD),
    ),
    Sign(
        "old-cmake",
        Role.CAUSE,
        ("or higher is required. You are running version", 'Could not find "cmake" executable', "Could not find cmake"),
        "CMake is missing, or older than this source needs.",
        _or_skip("`pip install cmake` gives a newer one.", _NO_REBUILD),
    ),
    Sign(
        "no-nvcc",
        Role.CAUSE,
        ("No CMAKE_CUDA_COMPILER could be found", "nvcc: not found", "nvcc: command not found", "nvcc not in path"),
        "The CUDA compiler is not on the PATH.",
        _or_skip("Add /usr/local/cuda/bin to it.", "trtfit needs no compiler, and no pycuda."),
    ),
    Sign(
        "no-headers",
        Role.CAUSE,
        tuple(name + ": No such file" for name in ("cuda.h", "cuda_runtime_api.h", "cuda_runtime.h", "NvInfer.h")),
        "The compiler does not find the headers of CUDA or TensorRT.",
        _or_skip("Add their include folders to CPATH.", "trtfit needs no compiler, and no pycuda."),
    ),
    Sign(
        "wrong-gpu-architecture",
        Role.CAUSE,
        ("Unsupported gpu architecture",),
        "The build asks for a GPU architecture that this CUDA does not know.",
        _or_skip("Name only the board's, as in `-DGPU_ARCHS=53`.", _NO_REBUILD),
    ),
    Sign(
        "no-submodules",
        Role.CAUSE,
        ("does not contain a CMakeLists.txt file",),
        "The source was cloned without its submodules.",
        _or_skip("Run `git submodule update --init --recursive`.", _NO_REBUILD),
    ),
    Sign(
        "compiler-killed",
        Role.CAUSE,
        ("Killed (program cc1plus)", "Killed signal terminated program cc1plus"),
        "The compiler ran out of memory and was killed.",
        _or_skip("Compile with `-j1`.", _NO_REBUILD),
    ),
    Sign(
        "old-python",
        Role.CAUSE,
        ("protobuf requires Python", "requires a different Python: 3.6", "future feature annotations is not defined"),
        "The package no longer supports this Python; JetPack 4 has 3.6.",
        Cure(_NO_ONNX, (CONVERT, _ON_THE_BOARD)),
    ),
    Sign(
        "wheel-failed",
        Role.SYMPTOM,
        tuple(
            start + name for start in ("Failed building wheel for ", "Failed to build ") for name in ("onnx", "pycuda")
        ),
        "pip found no wheel for this Python and processor, and compiling the package failed.",
        Cure("trtfit needs no pycuda. " + _NO_ONNX, (CONVERT, _ON_THE_BOARD)),
    ),
    Sign(
        "no-tensorrt-module",
        Role.CAUSE,
        ("No module named 'tensorrt'", "TensorRT does not currently build wheels for Tegra"),
        "This Python has no TensorRT. On a Jetson it comes from apt, not pip, and belongs to the system's Python.",
        Cure("Use the system's python3, or a virtual environment made with `--system-site-packages`.", (DOCTOR,)),
    ),
    Sign(
        "no-library",
        Role.CAUSE,
        # Not "cannot open shared object file", which TensorFlow and GStreamer print for libraries that are optional.
        ("error while loading shared libraries", "ImportError: libnv", "ImportError: libcu", "OSError: libcu"),
        "A shared library is not installed in the version asked for, or is not on LD_LIBRARY_PATH.",
        Cure("Install the version that the line names; start containers with `--runtime nvidia`.", (DOCTOR,)),
    ),
    Sign(
        "numpy-aliases",
        Role.CAUSE,
        tuple("module 'numpy' has no attribute '{}'".format(name) for name in ("bool", "object")),
        "NumPy 1.24 removed aliases that older TensorRT and ONNX packages use, in `trt.nptype` for one.",
        Cure("Install `numpy<1.24`, or run the engine with trtfit.", ("trtfit run BUNDLE PICTURE",)),
    ),
    Sign(
        "illegal-instruction",
        Role.SYMPTOM,
        ("Illegal instruction (core dumped)",),
        "A library used an instruction that this processor lacks. On a Jetson that is usually NumPy 1.19.5.",
        Cure("Set OPENBLAS_CORETYPE=ARMV8, or install NumPy 1.19.4."),
    ),
    Sign(
        "disk-full",
        Role.CAUSE,
        ("No space left on device",),
        "The disk is full.",
        Cure("Free some space, also in the temporary folder, and run the command again."),
    ),
)
