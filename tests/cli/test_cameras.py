"""`trtfit run` on cameras and several videos, against real servers, decoders and a real X server."""

import collections
import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageGrab
from support import camera_run, camera_servers
from support import toy_detector as toy
from support.camera_servers import COLOURS, INSTALLED, KEY_EVERY, Mjpeg, Rtsp, needs_install, number_of, wait_until
from support.sample import PICTURE

import trtfit
from trtfit.board import api
from trtfit.board.commands import COMMANDS, dispatch, status_line
from trtfit.board.runtime import video
from trtfit.board.runtime.cameras import decoding, handover, loop
from trtfit.cli import main
from trtfit.core import draw

pytest.importorskip("cv2")
OWN, OLD, GSTREAMER = "this OpenCV", "OpenCV 4.1.1 on Python 3.6", "GStreamer as on a Jetson"


class Process:
    """A run whose output can be watched."""

    def __init__(self, opencv, words, environment):
        paths = [Path(trtfit.__file__).parents[1], Path(camera_run.__file__).parents[1]]
        python = {OWN: sys.executable, OLD: os.environ.get("TRTFIT_TEST_BOARD_PYTHON"), GSTREAMER: "/usr/bin/python3"}
        if opencv != OWN:
            needs_install()
        if not python[opencv]:
            pytest.skip("needs Python 3.6, as $TRTFIT_TEST_BOARD_PYTHON")
        if opencv == OLD:
            paths.append(f"{INSTALLED}/opencv-4.1.1")
        command = [python[opencv], "-m", "support.camera_run", *["--jetson"] * (opencv == GSTREAMER), "--json"]
        environment = dict(os.environ, PYTHONPATH=os.pathsep.join(map(str, paths)), no_proxy="*", **environment)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen([*command, *map(str, words)], env=environment, **pipes)
        self.out, self.err = [], []
        pairs = (self.out, self.process.stdout), (self.err, self.process.stderr)
        self._readers = [threading.Thread(target=lines.extend, args=[pipe]) for lines, pipe in pairs]
        for reader in self._readers:
            reader.start()

    def lines(self, source):
        return [line for line in map(json.loads, self.out[:]) if line["source"] == source]

    def wait_for(self, condition):
        wait_until(lambda: condition() or self.process.poll() is not None)
        assert condition(), self.err

    def wait_for_frames(self, *sources):
        """Past a key frame, before which GStreamer's H.264 decoder gives grey."""
        seen = {source: len(self.lines(source)) for source in sources}
        self.wait_for(lambda: all(len(self.lines(source)) > seen[source] + KEY_EVERY for source in sources))

    def wait_for_notes(self, *notes):
        self.wait_for(lambda: all(note in "".join(self.err) for note in notes))

    def end(self, how=None):
        if how:
            self.process.send_signal(how)
        self.process.wait(60)
        for reader in self._readers:
            reader.join()
        return self.process.returncode


@pytest.fixture
def start():
    with contextlib.ExitStack() as started:

        def start(opencv, *words, **environment):
            run = Process(opencv, words, environment)
            started.callback(run.end, signal.SIGKILL)
            return run

        yield start


@pytest.fixture
def camera(tmp_path):
    with contextlib.ExitStack() as made:
        yield lambda kind, colour="red": made.enter_context(contextlib.closing(kind(colour, tmp_path))).start()


@pytest.fixture
def command(capfd, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")

    def command(*words, detector=camera_run.detector):
        monkeypatch.setattr(api, "load", lambda *_, **__: detector())
        code = main(["run", str(camera_run.BUNDLE), "--json", *map(str, words)])
        out, err = capfd.readouterr()
        assert "hunter" not in out + err
        return code, list(map(json.loads, out.splitlines())), err

    return command


def colours(lines):
    return {line["detections"][0]["label"] for line in lines}


def pixels_of(picture, colour):
    return (np.abs(np.asarray(picture, int) - colour).max(axis=2) < 20).sum()


def write_clip(path, colour, frames):
    path.parent.mkdir(exist_ok=True)
    with contextlib.closing(video.Writer(path, 20)) as writer:
        for number in range(frames):
            writer.write(camera_servers.picture(colour, number))
    return path


def decoders(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [int(child) for child in children if b"cameras.decoder" in Path(f"/proc/{child}/cmdline").read_bytes()]


@pytest.mark.parametrize(
    "opencv, kind, ending",
    [(OWN, Mjpeg, signal.SIGINT), *((opencv, Rtsp, signal.SIGTERM) for opencv in (OWN, OLD, GSTREAMER))],
)
def test_cameras_that_stop_are_opened_again_and_their_recordings_play(opencv, kind, ending, camera, start, tmp_path):
    began, cameras = time.time(), [camera(kind, "red"), camera(Mjpeg, "blue")]
    run = start(opencv, *(one.url for one in cameras), "--draw", tmp_path / "out")
    run.wait_for_frames(*(one.name for one in cameras))
    cameras[0].stop()
    run.wait_for_notes(f"camera {cameras[0].name} is lost")
    run.wait_for_frames(cameras[1].name)
    cameras[1].stop()
    run.wait_for_notes(f"camera {cameras[1].name} is lost")
    run.wait_for_notes(*[f"camera {one.start().name} is back" for one in cameras])
    run.wait_for_frames(*(one.name for one in cameras))
    children = decoders(run.process.pid)
    assert run.end(ending) == 128 + ending
    assert len(children) == 2 and not any(os.path.exists(f"/proc/{pid}") for pid in children)
    assert "hunter" not in "".join(run.out + run.err) and "the CPU decodes" not in "".join(run.err)
    assert sorted(os.listdir(tmp_path / "out")) == ["camera-2.mp4", "camera.mp4"]
    for one, name in zip(cameras, ["camera.mp4", "camera-2.mp4"], strict=True):
        lines, recorded = run.lines(one.name), list(video.Reader(str(tmp_path / "out" / name)))
        times = [began - 1, *(line["time"] for line in lines), time.time()]
        assert colours(lines) == {one.colour} and times == sorted(times)
        assert [line["frame"] for line in lines] == list(range(len(lines)))
        assert len(lines) - 1 <= len(recorded) <= len(lines)
        assert pixels_of(recorded[-1][..., ::-1], COLOURS[one.colour]) > 1000


@pytest.mark.parametrize("kind", [Mjpeg, Rtsp])
def test_a_slow_detector_gets_the_newest_frame_and_none_pile_up(kind, camera, command):
    live, slowness, numbers, behind, memories = camera(kind), 12, [], [], set()

    def slow_detector():
        detector = camera_run.detector()
        start = detector._pipeline.start

        def slow_start(pictures, detach=False):
            numbers.append(number_of(pictures[0]))
            behind.append(live.filmed - numbers[-1])
            memories.add(pictures[0].ctypes.data)
            due = live.filmed + slowness
            wait_until(lambda: live.filmed >= due)
            assert number_of(pictures[0]) == numbers[-1], "the frame was overwritten while it was in use"
            start(pictures)

        detector._pipeline.start = slow_start
        return detector

    code, lines, err = command(live.url, "--frames", 10, detector=slow_detector)
    assert code == 0 and min(behind[-4:]) < 2 * slowness, behind  # a queue would be 66 frames long by then
    assert len(memories) <= handover.SLOTS
    assert [line["dropped"] for line in lines[1:]] == list(np.diff(numbers) - 1)
    assert f"{sum(line['dropped'] for line in lines)} dropped" in err and "delay" in err


def test_a_cameras_answer_does_not_wait_for_a_full_batch(camera, command):
    live, batches = camera(Mjpeg), []

    def network(inputs):
        batches.append(len(inputs["picture"]))
        return toy.network(inputs)

    code, lines, _ = command(live.url, live.url, "--frames", 10, detector=lambda: camera_run.detector(32, network))
    assert code == 0 and sum(batches) == 20 and len(batches) > 2
    assert {(line["image"], line["source"]) for line in lines} == {(live.name, live.name + end) for end in ("", " #2")}


def test_a_camera_that_freezes_is_given_up_and_the_other_sources_are_not(camera, command, monkeypatch, tmp_path):
    monkeypatch.setattr(decoding, "SECONDS_OF_SILENCE", 1)
    monkeypatch.setattr(decoding, "SECONDS_TO_OPEN", 1000)
    monkeypatch.setattr(status_line, "PLAIN_PERIOD", 0.1)
    live = camera(Mjpeg)

    def network(inputs):
        live.frozen |= bool(inputs["picture"][0, 0, 1, 1] > 127)
        return toy.network(inputs)

    def stop_after_a_note(text, note=status_line.note):
        note(text)
        if "is lost" in text:
            live.stop()

    monkeypatch.setattr(status_line, "note", stop_after_a_note)
    clip = write_clip(tmp_path / "a.mp4", "blue", 5)
    code, lines, err = command(live.url, clip, "--reconnect", 0.2, detector=lambda: camera_run.detector(1, network))
    assert code == 2 and sum(line["source"] == str(clip) for line in lines) == 5
    assert "is lost: it sent no frame for 1 s. Trying" in err and "dropped, waiting for 1 camera\n" in err
    assert "is lost: nothing listens at its address and port. Gave up after" in err


@pytest.mark.parametrize(
    "opencv, kind, mistake, cause",
    [
        (OWN, Mjpeg, ("hunter", "hunter3"), ": it refuses the user name or the password"),
        (OWN, Rtsp, ("/live", "/lives"), ": it has no stream at this path"),
        (OLD, Mjpeg, ("hunter", "hunter3"), ""),
    ],
)
def test_a_camera_that_never_opens_gets_one_message_without_its_password(opencv, kind, mistake, cause, camera, start):
    live = camera(kind)
    run = start(opencv, live.url.replace(*mistake))
    assert (run.end(), run.out) == (2, [])
    cure = "Check its address, its password and its connection."
    assert run.err == [f"error: camera {live.name.replace(*mistake)} gives no picture{cause}. {cure}\n"]


def test_mistakes_on_the_command_line_show_no_password(command, capfd):
    code, _, err = command("rtps://me:hunter2@127.0.0.1/live")
    assert code == 2 and "rtps://127.0.0.1/live: no such" in err
    assert main(["run", "rtsp://me:hunter2@127.0.0.1/a", "rtsp://127.0.0.1/b"]) == 2
    assert capfd.readouterr().err == "error: name the bundle first, and then the cameras.\n"


def test_reconnect_waits_for_a_camera_that_starts_late(camera, start):
    live = camera(Mjpeg)
    live.stop()
    run = start(OWN, live.url, "--reconnect", "inf", "--frames", 2)
    run.wait_for_notes("gives no picture: nothing listens at its address and port. Trying")
    live.start()
    assert run.end() == 0 and len(run.lines(live.name)) == 2


def test_files_give_every_frame_in_order_and_share_batches(command, monkeypatch, tmp_path):
    monkeypatch.setattr(loop, "FILES_AT_ONCE", 2)
    lengths, batches = {"red": 30, "green": 7, "blue": 12}, []
    clips = {colour: write_clip(tmp_path / colour / "a.mp4", colour, frames) for colour, frames in lengths.items()}

    def network(inputs):
        batches.append(set(inputs["picture"][:, :, 1, 1].argmax(axis=1)))
        if len(batches) == 1:  # until both decoders have a frame to give
            wait_until(
                lambda: all(b"trtfit-frame" in Path(f"/proc/{p}/maps").read_bytes() for p in decoders(os.getpid()))
            )
        return toy.network(inputs)

    code, lines, _ = command(*clips.values(), "--draw", tmp_path, detector=lambda: camera_run.detector(2, network))
    assert code == 0 and max(map(len, batches)) == 2
    for (colour, frames), name in zip(lengths.items(), ["a.mp4", "a-2.mp4", "a-3.mp4"], strict=True):
        own = [line for line in lines if line["source"] == line["image"] == str(clips[colour])]
        assert [(one["frame"], one["time"], one["dropped"]) for one in own] == [(n, n / 20, 0) for n in range(frames)]
        assert colours(own) == {colour}
        assert list(map(number_of, video.Reader(str(tmp_path / name)))) == list(range(frames))


def test_a_file_whose_decoder_dies_is_no_success(command, tmp_path):
    def network(inputs):
        for pid in decoders(os.getpid()):
            os.kill(pid, signal.SIGKILL)
        return toy.network(inputs)

    code, _, err = command(write_clip(tmp_path / "a.mp4", "red", 9), detector=lambda: camera_run.detector(1, network))
    assert code == 2 and "cannot be read to its end: its decoder ended with signal SIGKILL" in err


def test_csi_cameras_and_pipelines(start):
    finite = "videotestsrc pattern=green num-buffers=2 ! video/x-raw,format=BGR,width=8,height=8"
    finite += " ! identity dump=true ! appsink"  # which prints, as NVIDIA's elements do
    packed = "videotestsrc ! video/x-raw,format=YUY2 ! appsink"
    run = start(GSTREAMER, "csi://4", "csi://6", finite, packed, "nosuchsrc ! appsink", "--frames", 3)
    assert run.end() == 2
    found = collections.Counter((line["source"], *colours([line])) for line in map(json.loads, run.out))
    assert found == {("csi://4", "red"): 3, ("csi://6", "blue"): 3, (finite, "green"): 2}
    assert "its frames are not BGR" in "".join(run.err) and "GStreamer has no element nosuchsrc" in "".join(run.err)


def test_the_cpu_decodes_what_the_jetsons_decoder_cannot(camera, start):
    live = camera(Mjpeg)
    run = start(GSTREAMER, live.url, "--frames", 2, MISSING_ELEMENT="nvvidconv")
    assert run.end() == 0 and colours(run.lines(live.name)) == {"red"} and "the CPU decodes it" in run.err[0]


@pytest.fixture
def display():
    needs_install()
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "640x480x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield ":" + server.stdout.readline().strip()
        server.terminate()


def test_show_draws_the_boxes_in_a_window_until_q_is_pressed(camera, display, start):
    live = camera(Mjpeg, "blue")
    run = start(GSTREAMER, live.url, "--show", DISPLAY=display)

    def on_screen(colour):
        return pixels_of(ImageGrab.grab(xdisplay=display), colour)

    run.wait_for(lambda: on_screen(COLOURS["blue"]) > 10000 and on_screen(draw._colour(5)) > 100)
    press = [
        "xdotool",
        "search",
        "--name",
        f"^trtfit: {live.name}$",
        "windowfocus",
        "--sync",
        "key",
        "--window",
        "0",
        "q",
    ]
    subprocess.run(press, env=dict(os.environ, DISPLAY=display), check=True, timeout=60)
    assert run.end() == 0


@pytest.mark.parametrize(
    "display, words",
    [("", "--show needs a display, and there is none"), ("no display's name", "--show cannot open a window")],
)
def test_show_says_that_there_is_no_display(display, words, start):
    run = start(GSTREAMER if display else OWN, PICTURE, "--show", DISPLAY=display, WAYLAND_DISPLAY="")
    assert (run.end(), len(run.err)) == (2, 1) and words in run.err[0]


def test_a_usage_error_does_not_quote_a_password(capsys):
    with pytest.raises(SystemExit):
        dispatch("trtfit", COMMANDS, ["run", "bundle", "first.mp4", "--json", "--wrong=rtsp://me:hunter2@127.0.0.1/x"])
    message = capsys.readouterr().err
    assert "unrecognized" in message and "hunter2" not in message
