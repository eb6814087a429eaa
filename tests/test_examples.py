"""The examples, run as a user would."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import sample

import trtfit
from trtfit.core.pictures import read_picture

ROOT = Path(__file__).parents[1]


def test_shapes_that_slide_over_the_middle_are_counted(tmp_path):
    pytest.importorskip("trackers")
    cv2, picture, steps = pytest.importorskip("cv2"), read_picture(sample.PICTURE), range(0, 150, 3)
    height, width = picture.shape[:2]
    video = cv2.VideoWriter(str(tmp_path / "slide.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 30, (width, height))
    for step in steps:
        video.write(np.pad(picture, ((0, 0), (step, 0), (0, 0)), "edge")[:, :width, ::-1].copy())
    video.release()
    crossing = sum(width / 2 - steps[-1] < (one["box"][0] + one["box"][2]) / 2 < width / 2 for one in sample.TRUTH)
    bundle = trtfit.convert(sample.MODEL, tmp_path / "bundle", target="jetpack-4.4")
    command = [
        sys.executable,
        ROOT / "examples/count_crossings.py",
        bundle,
        tmp_path / "slide.avi",
    ]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert crossing and printed == f"{crossing} to the right, 0 to the left\n"
