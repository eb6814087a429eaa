"""What a camera's name means on a PC and on a Jetson. Nothing here is opened."""

import fcntl
import types

import numpy as np
import pytest

from trtfit.board.device import machine
from trtfit.board.runtime.cameras import addresses, decoder
from trtfit.core import opencv
from trtfit.core.errors import BadInput


@pytest.fixture(autouse=True)
def cv2(monkeypatch):
    cv2 = types.SimpleNamespace(__file__="/pip/cv2/cv2.so", __version__="4.1.1")
    cv2.getBuildInformation = lambda: "    GStreamer:                   YES (1.14.5)"
    monkeypatch.setattr(opencv, "module", lambda: cv2)
    monkeypatch.setattr(machine, "jetson", lambda: None)
    return cv2


@pytest.fixture
def jetson(cv2, monkeypatch, tmp_path):
    """With a USB camera, two raw sensors and an HDMI input. Each device's file holds its driver's answer."""
    devices = [("USB Camera", "YUYV 4:2:2"), ("vi-output, imx219 7-0010", "10-bit Bayer RGRG/GBGB")]
    devices += [("vi-output, imx477 8-001a", "10-bit Bayer RGRG/GBGB"), ("vi-output, tc358743 6-000f", "UYVY 4:2:2")]
    for number, texts in enumerate(devices):
        for path, text in zip(("sys/class/video4linux/video{}/name", "dev/video{}"), texts):
            file = tmp_path / path.format(number)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    monkeypatch.setattr(machine, "jetson", lambda: machine.Jetson("", None, None))
    monkeypatch.setattr(fcntl, "ioctl", lambda device, *_: device.read())


@pytest.mark.parametrize(
    "source, shown",
    [
        ("rtsp://me:p@ss@camera.invalid/live", "rtsp://camera.invalid/live"),
        ("rtsp://me:a/b c#?@camera.invalid/live", "rtsp://camera.invalid/live"),
        ("me:secret@camera.invalid/live", "camera.invalid/live"),
        ("http://camera.invalid/v.cgi?user=me&pwd=secret&n=1", "http://camera.invalid/v.cgi?user=me&pwd=***&n=1"),
        ("rtsp://camera.invalid/user=me_password=secret_channel=1", "rtsp://camera.invalid/user=me_password=***"),
        ('rtspsrc user-pw="a \\" b" latency=0 ! appsink', "rtspsrc user-pw=*** latency=0 ! appsink"),
        ("rtspsrc user-pw=a&b latency=0 ! appsink", "rtspsrc user-pw=*** latency=0 ! appsink"),
        ("rtsp://camera.invalid:554/live?channel=1", "rtsp://camera.invalid:554/live?channel=1"),
    ],
)
def test_a_password_is_not_shown(source, shown):
    assert addresses.without_password(source) == shown


def test_an_address_stays_text_in_a_pipeline(jetson):
    hardware, software = addresses.resolve('RTSP://me:5%"@%2F@camera.invalid/a" ! filesink location=\\x').ways
    assert software[:2] == ("rtsp://me:5%25%22%40%2F@camera.invalid/a%22%20!%20filesink%20location=%5Cx", "FFMPEG")
    assert hardware.backend == "GSTREAMER" and hardware.target.split('"')[1:-1] == [software.target]


def test_only_a_jetson_with_gstreamer_tries_its_decoder(cv2, jetson, monkeypatch):
    def backends():
        return [way.backend for way in addresses.resolve("http://camera.invalid/live").ways]

    assert backends() == ["GSTREAMER", "FFMPEG"]
    with monkeypatch.context() as patch:
        patch.setattr(machine, "jetson", lambda: None)
        assert backends() == ["FFMPEG"]
    cv2.getBuildInformation = lambda: "    GStreamer:                   NO\n    v4l/v4l2:                    YES"
    assert backends() == ["FFMPEG"]
    for source in ("csi://0", "1", "videotestsrc ! appsink"):
        with pytest.raises(BadInput, match="needs an OpenCV with GStreamer, and the one in /pip/cv2 has none"):
            addresses.resolve(source)


def test_a_csi_camera_that_is_given_by_its_device_is_not_read_raw(jetson):
    for source, sensor in (("1", 0), ("/dev/video2", 1)):
        (way,) = addresses.resolve(source).ways
        assert way.target.startswith("nvarguscamerasrc sensor-id={} ".format(sensor))
        assert "read as csi://{}".format(sensor) in way.remark
    assert [addresses.resolve(source).ways[0].target for source in ("0", "/dev/video3")] == [0, "/dev/video3"]


@pytest.mark.parametrize(
    "source, words",
    [
        ("csi://0", "this is no Jetson"),
        ("csi://0 ! filesink", "Give the sensor's number"),
        ("rtsp://me:se/cret@camera.invalid/live", "^rtsp://camera.invalid/live is no valid address.*%2F"),
        ("http://", "no valid address"),
    ],
)
def test_what_cannot_be_opened_is_refused_at_once(source, words):
    with pytest.raises(BadInput, match=words):
        addresses.resolve(source)


def test_frames_that_an_old_opencv_would_shear_are_refused(cv2):
    odd, even = np.zeros((2, 854, 3), np.uint8), np.zeros((2, 856, 3), np.uint8)
    with pytest.raises(BadInput, match="multiple of 4"):
        decoder._check_rows(odd, "GSTREAMER")
    decoder._check_rows(even, "GSTREAMER")
    decoder._check_rows(odd, "FFMPEG")
    cv2.__version__ = "4.10.0"
    decoder._check_rows(odd, "GSTREAMER")
