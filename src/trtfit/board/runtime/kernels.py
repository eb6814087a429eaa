"""The runtime's CUDA kernels, and the structures that they take, field for field as in the .cu files."""

from ctypes import Structure, c_float, c_int, c_longlong, c_void_p
from pathlib import Path
from typing import Any, List, Optional, Tuple

from ...core.spec import MAX_LEVELS
from ..device import cuda, nvrtc
from . import kernel_source

THREADS = 256
SUPPRESS_THREADS, DECODE_THREADS = 512, 128
CANDIDATE_BYTES = 32
FRAMES_AT_ONCE = 16
SCORES_PER_BLOCK = 4 * THREADS
OVERLAP_BLOCKS, MASK_GROUPS = 64, 8
FUNCTIONS = ("none", "sigmoid", "tanh", "exp", "square", "sigmoid_square", "softmax")
NUMBER_TYPES = ("float32", "int32", "int64")


def load(cache: Optional[Path]) -> cuda.Module:
    """Raises `Refused` without NVRTC, unless the folder `cache` holds the kernels already."""
    gpu = cuda.gpu(measure_free=False)
    assert gpu
    return nvrtc.load_module(kernel_source(), gpu.capability, cache)


def _fields(kind: Any, names: str) -> List[Tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Frame(Structure):
    _fields_ = _fields(c_void_p, "pixels") + _fields(c_longlong, "row_stride pixel_stride channel_stride")


class ResizeJob(Structure):
    _fields_ = (
        _fields(Frame * FRAMES_AT_ONCE, "frames")
        + _fields(c_void_p, "geometries planes")
        + _fields(c_int, "first geometry_bytes width height whole_pixels half_lanes")
        + _fields(c_float * 3, "fill")
    )


class Report(Structure):
    _fields_ = _fields(c_void_p, "found geometries") + _fields(c_int, "geometry_bytes width height capacity")


class SelectJob(Structure):
    _fields_ = (
        _fields(Report, "report")
        + _fields(c_void_p, "boxes scores keys key_counts picks kept")
        + _fields(c_int, "box_count classes key_capacity max_per_class best_class_only class_agnostic")
        + _fields(c_float, "score_threshold iou_threshold")
        + _fields(c_int, "max_candidates level_count")
        + _fields(c_int * MAX_LEVELS, "levels")
    )


class Scoring(Structure):
    _fields_ = _fields(c_int, "activation") + _fields(c_float, "power temperature least")


class ExtraCoding(Structure):
    _fields_ = (
        _fields(c_int, "turns width point_size activation")
        + _fields(c_float, "scale offset")
        + _fields(c_float * 2, "input")
    )


class DecodeJob(Structure):
    _fields_ = (
        _fields(SelectJob, "select")
        + _fields(c_void_p, "boxes scores objectness extras priors table extras_table")
        + _fields(Scoring, "of_scores of_objectness")
        + _fields(ExtraCoding, "of_extras")
        + _fields(c_int, "columns first edges bins swapped centre size clip")
        + _fields(c_float * 2, "growth")
        + _fields(c_float, "most root_floor")
    )


class CollectJob(Structure):
    _fields_ = (
        _fields(Report, "report")
        + _fields(c_void_p, "counts boxes scores columns")
        + _fields(c_int, "count_type column_type classes max_per_class")
        + _fields(c_float, "score_threshold")
    )


class OverlapJob(Structure):
    _fields_ = (
        _fields(c_void_p, "rotated keys key_counts clear_keys clear_counts")
        + _fields(c_int, "box_count classes key_capacity class_agnostic")
        + _fields(c_float, "iou_threshold")
    )


class GatherJob(Structure):
    _fields_ = (
        _fields(Report, "report")
        + _fields(c_void_p, "picks extras gathered spent_counts")
        + _fields(c_int, "box_count width point_size clip")
    )


class MaskJob(Structure):
    _fields_ = (
        _fields(Report, "report")
        + _fields(c_void_p, "picks boxes weights prototypes pools places told")
        + _fields(c_int, "box_count channels rows columns paste")
    )
