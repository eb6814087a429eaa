"""Recognises a Jetson's CSI camera among the video devices. Read as a USB camera is, it gives green frames."""

import fcntl
import os
import struct
from typing import Optional

from ...device import machine

_VIDIOC_ENUM_FMT = 0xC0405602
_FIRST_CAPTURE_FORMAT = struct.pack("=II56x", 0, 1)  # a v4l2_fmtdesc, whose description the driver fills in


def sensor_behind(device: str) -> Optional[int]:
    """Its number among the CSI cameras, if `device` is one whose raw data only NVIDIA's image processor can develop."""
    node = "video{}".format(int(device)) if device.isdigit() else os.path.basename(os.path.realpath(device))
    names = (machine.ROOT / "sys/class/video4linux").glob("video*/name")
    nodes = [name.parent.name for name in names if machine.read(name).startswith("vi-output")]
    if node not in nodes or not _is_raw(node):
        return None
    return sorted(nodes, key=lambda name: (len(name), name)).index(node)


def _is_raw(node: str) -> bool:
    """HDMI inputs and cameras with their own image processor use the same port."""
    try:
        with (machine.ROOT / "dev" / node).open("rb", buffering=0) as device:
            return b"Bayer" in fcntl.ioctl(device, _VIDIOC_ENUM_FMT, _FIRST_CAPTURE_FORMAT)
    except OSError:
        return True
