"""What a user's name for a camera or a video means, and the ways to open it."""

import os
import re
from typing import List, NamedTuple, Union
from urllib.parse import quote

from ....core import opencv
from ....core.errors import BadInput
from ....core.files import as_unicode
from ...device import machine
from . import csi

_DEVICE = re.compile(r"\d{1,3}$|/dev/video\d+$|/dev/v4l/")
_URL = re.compile(r"(?i)(rtsps?|https?)://")
_URL_PARTS = re.compile(r"(?s)(\w+)://(?:([^/]*)@)?((?:[\w.-]+|\[[\w:.%]+\])(?::[0-9]{1,5})?(?:[/?][^\0]*)?)$")
_PIPELINE = re.compile(r"(?s).+!.*appsink")
_PIPELINE_THAT_ENDS = re.compile(r"filesrc\b|file://|num.buffers=")
# Up to the last @, since a password may hold any character.
_LOGIN = re.compile(r"(?s)(?<=://).*@|^(?!.*://)[^/]*:.*@")
_SECRET = re.compile(
    r"""(?i)((?:pas\w*|pwd?|token|key|secret|auth\w*)\s*=\s*)("(\\.|[^"])*"|'[^']*'|(&(?!\w+=)|[^&\s])*)"""
)

# OpenCV 4.1 takes no BGRx, and `nvvidconv` gives no BGR.
_TO_OPENCV = "nvvidconv ! video/x-raw,format=BGRx ! videoconvert ! video/x-raw,format=BGR ! appsink sync=false"
_CSI = "nvarguscamerasrc sensor-id={} ! video/x-raw(memory:NVMM),width=1280,height=720,framerate=30/1,format=NV12"
_RTSP = 'rtspsrc location="{}" protocols=tcp latency=200 ! application/x-rtp,media=video ! decodebin'
_MJPEG = 'souphttpsrc location="{}" is-live=true do-timestamp=true ! multipartdemux ! jpegparse ! nvv4l2decoder mjpeg=1'


class Way(NamedTuple):
    target: Union[int, str]
    backend: str  # as in OpenCV's CAP_ constants, or FILE
    remark: str = ""  # for the user, if this is the way that works


class Address(NamedTuple):
    name: str  # without its password
    live: bool
    ways: List[Way]  # the best first

    @property
    def is_file(self) -> bool:
        return self.ways[0].backend == "FILE"


def is_camera(source: str) -> bool:
    named = _DEVICE.match(source) or _URL.match(source) or _PIPELINE.match(source) or source.startswith("csi://")
    return bool(named) and not (os.path.isfile(source) or os.path.isdir(source))


def without_password(source: str) -> str:
    return _SECRET.sub(r"\1***", _LOGIN.sub("", source))


def resolve(source: str) -> Address:
    """Of a camera or a video file. `BadInput` if this machine can tell already that it will not open."""
    opencv.module()
    if not is_camera(source):
        return Address(source, False, [Way(source, "FILE")])
    name = without_password(source)
    if _URL.match(source):
        return Address(name, True, _network_ways(source, name))
    if _DEVICE.match(source):
        sensor = csi.sensor_behind(source)
        if sensor is None:
            return Address(name, True, [Way(int(source) if source.isdigit() else as_unicode(source), "ANY")])
        remark = "camera {} is a CSI camera, and is read as csi://{}.".format(name, sensor)
        return Address(name, True, [_csi_way(str(sensor), name)._replace(remark=remark)])
    if source.startswith("csi://"):
        return Address(name, True, [_csi_way(source[len("csi://") :], name)])
    _need_gstreamer("a GStreamer pipeline")
    return Address(name, not _PIPELINE_THAT_ENDS.search(source), [Way(as_unicode(source), "GSTREAMER")])


def _network_ways(source: str, name: str) -> List[Way]:
    parts = _URL_PARTS.match(as_unicode(source))
    if not parts:
        raise BadInput(
            "{} is no valid address. Write it as rtsp://USER:PASSWORD@HOST:PORT/PATH, "
            "with %2F for a slash in the password.".format(name)
        )
    scheme, login, place = parts.group(1).lower(), parts.group(2), parts.group(3)
    user, colon, password = (login or "").partition(":")
    login = "{}{}{}@".format(_escaped(user, ""), colon, _escaped(password, "")) if login else ""
    url = "{}://{}{}".format(scheme, login, _escaped(place, "/?:@&=+,;$!*'()[]"))
    if not (machine.jetson() and opencv.has_gstreamer()):
        return [Way(url, "FFMPEG")]
    decoded = (_RTSP if scheme.startswith("rtsp") else _MJPEG).format(url)
    remark = "warning: the Jetson's decoder gave no picture of {}, so the CPU decodes it.".format(name)
    return [Way(decoded + " ! " + _TO_OPENCV, "GSTREAMER"), Way(url, "FFMPEG", remark)]


def _escaped(text: str, safe: str) -> str:
    """Nothing is left that could end a pipeline's quoted string. What the user has escaped stays as it is."""
    return re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", quote(text, safe + "%"))


def _csi_way(sensor: str, name: str) -> Way:
    if not re.fullmatch(r"[0-9]{1,2}", sensor):
        raise BadInput("{} is no CSI camera. Give the sensor's number, as in csi://0.".format(name))
    if not machine.jetson():
        raise BadInput("{} is a Jetson's CSI camera, and this is no Jetson. A USB camera is given as 0.".format(name))
    _need_gstreamer("the CSI camera " + name)
    return Way(_CSI.format(sensor) + " ! " + _TO_OPENCV, "GSTREAMER")


def _need_gstreamer(what: str) -> None:
    if not opencv.has_gstreamer():
        raise BadInput(
            "{} needs an OpenCV with GStreamer, and the one in {} has none. JetPack's own and Debian's python3-opencv "
            "have it; pip's do not, and hide those until they are uninstalled.".format(
                what, os.path.dirname(opencv.module().__file__)
            )
        )
