"""`trtfit run` with a detector of colours, for any Python with NumPy and OpenCV.

    python -m support.camera_run [--jetson] SOURCE...

With --jetson, GStreamer's own elements stand in for NVIDIA's, and the rest of each pipeline is as on the board.
"""

import os
import sys
from pathlib import Path

from support import toy_detector as toy
from trtfit.board import api
from trtfit.board.commands import COMMANDS, dispatch
from trtfit.board.device import machine
from trtfit.board.runtime.cameras import addresses
from trtfit.board.runtime.loaded import LoadedDetector
from trtfit.board.runtime.pipeline import HostPipeline
from trtfit.core.bundle.manifest import Batch

BUNDLE = Path(__file__).parents[1] / "data" / "format-1"
STAND_INS = {
    "nvarguscamerasrc sensor-id={}": "videotestsrc is-live=true pattern={}",  # 4 is red, 5 green and 6 blue
    "(memory:NVMM)": "",
    "jpegparse ! nvv4l2decoder mjpeg=1": "jpegdec",
    "nvvidconv": "videoconvert",
}


def detector(batch=1, network=toy.network):
    pipeline = HostPipeline(network, toy.MANIFEST, toy.variant("none", Batch(1, batch, batch)), toy.SELECTION)
    return LoadedDetector(pipeline, "numpy", "fp32")


def play_jetson():
    STAND_INS.pop(os.environ.get("MISSING_ELEMENT"), None)
    machine.jetson = lambda: machine.Jetson("", None, None)
    for name in ("_CSI", "_RTSP", "_MJPEG", "_TO_OPENCV"):
        for theirs, stand_in in STAND_INS.items():
            setattr(addresses, name, getattr(addresses, name).replace(theirs, stand_in))


if __name__ == "__main__":
    words = sys.argv[1:]
    if words[0] == "--jetson":
        play_jetson()
        del words[0]
    api.load = lambda *_, **__: detector()
    sys.exit(dispatch("trtfit", COMMANDS, ["run", str(BUNDLE), *words]))
