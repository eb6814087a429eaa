"""Builds the ONNX parsers of TensorRT 7.1, 8.0 and 8.2 as libraries that stand in for TensorRT 8.5's own.

    python tools/old_parsers/build.py OUT --onnx-tensorrt REPO --onnx REPO --tensorrt REPO \\
        --libraries FOLDER --protobuf PREFIX

Each REPO is a git clone with its history, and is only read. Needs g++. See README.md beside this file.
"""

import argparse
import io
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
HEADERS = "ad932f72126f875392a4336d9ee45b2756d934a0"  # NVIDIA/TensorRT at 8.5.2


class Edit(NamedTuple):
    file: str
    pattern: str
    replacement: str


class Parser(NamedTuple):
    commit: str
    plugins: str  # in that version's stock library
    later_fields: str  # which 8.5's plugins have, and that version's lack
    edits: tuple[Edit, ...]


EDITS = (
    Edit("onnx2trt_utils.cpp", r"getPluginRegistry\(\)->getPluginCreator\(", "stock::creator("),
    Edit("builtin_op_importers.cpp", r"creator->getFieldNames\(\)", "stock::fields(*creator)"),
)
EDITS_7 = (
    # The binding deletes a parser itself. The destructor keeps its place in the vtable.
    Edit("NvOnnxParser.h", r"protected:(\s+virtual ~IParser\(\))", r"public:\1"),
    Edit("ShapeTensor.cpp", r"(nvinfer1::Dims \w+\{[^;]+\}), \{\}\};", r"\1};"),  # Dims has lost its third member
    Edit("onnx2trt_utils.cpp", r"case nvinfer1::LayerType::kRNN:", ""),
)
PLUGINS_7 = """BatchedNMS_TRT CoordConvAC CropAndResize DetectionLayer_TRT FlattenConcat_TRT GenerateDetection_TRT
    GridAnchor_TRT InstanceNormalization_TRT MultilevelCropAndResize_TRT MultilevelProposeROI_TRT NMS_TRT Normalize_TRT
    PriorBox_TRT Proposal ProposalLayer_TRT PyramidROIAlign_TRT RPROI_TRT Region_TRT Reorg_TRT ResizeNearest_TRT
    SpecialSlice_TRT"""
PLUGINS_8 = f"""{PLUGINS_7} BatchTilePlugin_TRT BatchedNMSDynamic_TRT CropAndResizeDynamic EfficientNMS_ONNX_TRT
    EfficientNMS_TRT GridAnchorRect_TRT LReLU_TRT NMSDynamic_TRT ProposalDynamic ScatterND Split"""
PARSERS = {
    "7.1": Parser("1cf89ddda1f0b2de0cf54e0ed9a17cc4b5974508", PLUGINS_7, "scoreBits caffeSemantics", EDITS + EDITS_7),
    "8.0": Parser("8fea430fc1ad452085add61b04045a9efbf2b981", PLUGINS_8, "caffeSemantics", EDITS),
    "8.2": Parser("85e79f629fb546a75d61e3027fb259a9529144fe", PLUGINS_8, "caffeSemantics", EDITS),
}


def git(repository: Path, *arguments: str) -> bytes:
    return subprocess.run(["git", "-C", repository, *arguments], check=True, stdout=subprocess.PIPE).stdout


def export(repository: Path, commit: str, folder: Path, *paths: str) -> None:
    with tarfile.open(fileobj=io.BytesIO(git(repository, "archive", commit, *paths))) as archive:
        archive.extractall(folder, filter="data")


def apply(edit: Edit, folder: Path) -> None:
    text, count = re.subn(edit.pattern, edit.replacement, (folder / edit.file).read_text())
    if not count:
        sys.exit(f"{edit.file} has nothing like {edit.pattern}")
    (folder / edit.file).write_text(text)


def prepare(parser: Parser, args: argparse.Namespace, folder: Path) -> list[str]:
    """Writes the sources into `folder`, and names those to compile."""
    export(args.onnx_tensorrt, parser.commit, folder)
    export(args.tensorrt, HEADERS, folder, "include")
    # The schema of the parser's own day, which decides what it sees of a newer file.
    onnx_commit = git(args.onnx_tensorrt, "rev-parse", f"{parser.commit}:third_party/onnx").decode().strip()
    wanted = ("onnx.proto", "onnx_pb.h", "onnxifi.h", "common/stl_backports.h")
    export(args.onnx, onnx_commit, folder, *(f"onnx/{name}" for name in wanted))
    schema = folder / "onnx" / "onnx.proto"
    schema.write_text(schema.read_text().replace("option optimize_for = LITE_RUNTIME;", ""))
    subprocess.run([args.protobuf / "bin" / "protoc", "--cpp_out=.", "onnx/onnx.proto"], cwd=folder, check=True)
    for edit in parser.edits:
        apply(edit, folder)
    listed = re.findall(r"set\(IMPORTER_SOURCES([^)]+)\)", (folder / "CMakeLists.txt").read_text())
    # OnnxAttrs.cpp specialises templates that the others use, and the schema's code has macros of its own.
    return [*dict.fromkeys(["OnnxAttrs.cpp", *listed[0].split(), "onnx/onnx.pb.cc"])]


def build(version: str, args: argparse.Namespace) -> Path:
    parser, folder = PARSERS[version], args.out / f"source-{version}"
    sources = prepare(parser, args, folder)
    # One unit, so that the large headers are read once.
    (folder / "all.cpp").write_text("".join(f'#include "{name}"\n' for name in [HERE / "stock.h", *sources]))
    library = args.out / f"parser-{version}.so"
    definitions = {
        "NDEBUG": 1,  # as in a release
        "ONNX_NAMESPACE": "onnx",
        "SOURCE_LENGTH": 0,
        "STOCK_PLUGINS": f'" {" ".join(parser.plugins.split())} "',
        "LATER_FIELDS": f'" {parser.later_fields} "',
    }
    command = [
        *("g++", "-std=c++14", "-O0", "-w", "-fPIC", "-shared", "-s", "all.cpp", "-o", library),
        *(f"-D{name}={value}" for name, value in definitions.items()),
        *("-I.", "-Iinclude", f"-I{HERE}", f"-I{args.protobuf / 'include'}", f"-L{args.protobuf / 'lib'}"),
        *(f"-L{args.libraries}", "-l:libprotobuf.a", "-l:libnvinfer.so.8", "-l:libnvinfer_plugin.so.8"),
        *("-Wl,--no-undefined", "-Wl,--allow-shlib-undefined", f"-Wl,--version-script={HERE / 'exports.map'}"),
    ]
    subprocess.run(command, cwd=folder, check=True)
    shutil.rmtree(folder)
    return library


def main() -> None:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=path)
    parser.add_argument("--onnx-tensorrt", type=path, required=True, help="a clone of onnx/onnx-tensorrt")
    parser.add_argument("--onnx", type=path, required=True, help="a clone of onnx/onnx")
    parser.add_argument("--tensorrt", type=path, required=True, help="a clone of NVIDIA/TensorRT")
    parser.add_argument("--libraries", type=path, required=True, help="the folder of 8.5's libnvinfer.so.8")
    parser.add_argument("--protobuf", type=path, required=True, help="a prefix with protobuf 3.11, static too")
    parser.add_argument("--only", choices=PARSERS, action="append", help="build this version, not all three")
    args = parser.parse_args()
    try:
        for version in args.only or PARSERS:
            print(build(version, args))
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error.cmd[0]} failed; see its message above.")
    except FileNotFoundError as error:
        sys.exit(f"{error.filename} is missing.")


if __name__ == "__main__":
    main()
