"""Network cameras on the loopback address. Each films one colour, and writes the frame's number along the bottom."""

import base64
import contextlib
import http.server
import io
import itertools
import json
import os
import socket
import subprocess
import threading
import time

import numpy as np
import pytest
from PIL import Image

SIDE, RATE, BITS, KEY_EVERY = 256, 50, 16, 10
COLOURS = {"red": (230, 20, 20), "green": (20, 230, 20), "blue": (20, 20, 230)}
PASSWORD = "hunter!2@#$&"
INSTALLED = os.environ.get("TRTFIT_TEST_CAMERAS")


def needs_install():
    if not INSTALLED:
        pytest.skip("needs what .ci/cameras installs, in the folder that $TRTFIT_TEST_CAMERAS names")


def picture(colour, number):
    pixels = np.full((SIDE, SIDE, 3), COLOURS[colour], np.uint8)
    pixels[-BITS:] = 255 * (number >> np.arange(BITS) & 1).repeat(SIDE // BITS)[:, None]
    return pixels


def number_of(pixels):
    return int((pixels[-BITS // 2, BITS // 2 :: SIDE // BITS, 1] > 127) @ (1 << np.arange(BITS)))


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


class _Camera:
    def __init__(self, colour, folder):
        self.colour, self._folder = colour, folder
        self.filmed, self.frozen = 0, False
        self._reserved = socket.socket()  # so that nothing else gets the port while the server is down
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self.port = self._reserved.getsockname()[1]
        self.name = f"{self.scheme}://127.0.0.1:{self.port}/live"
        self.url = self.name.replace("//", f"//me:{PASSWORD}@")
        self._stopped, self._parts = threading.Event(), contextlib.ExitStack()

    def start(self):
        self._stopped = threading.Event()
        self._serve()
        return self

    def stop(self):
        self._stopped.set()
        self._parts.close()

    def close(self):
        self.stop()
        self._reserved.close()

    def film(self, send):
        stopped = self._stopped
        with contextlib.suppress(OSError, ValueError):  # the other end has gone
            while not stopped.wait(1 / RATE):
                if not self.frozen:
                    self.filmed += 1
                    send(picture(self.colour, self.filmed))


class Mjpeg(_Camera):
    scheme = "http"

    def _serve(self):
        server = http.server.ThreadingHTTPServer(("127.0.0.1", self.port), _MjpegHandler)
        server.camera = self
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self._parts.callback(server.server_close)
        self._parts.callback(server.shutdown)


class _MjpegHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] != "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode():
            return self._head(401, "WWW-Authenticate", 'Basic realm="camera"')
        if self.path != "/live":
            return self._head(404, "Content-Length", "0")
        self._head(200, "Content-Type", "multipart/x-mixed-replace; boundary=frame")
        return self.server.camera.film(self._send)

    def _head(self, status, *header):
        self.send_response(status)
        self.send_header(*header)
        self.end_headers()

    def _send(self, pixels):
        Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG")
        head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % jpeg.tell()
        self.wfile.write(head + jpeg.getvalue() + b"\r\n")

    def log_message(self, *_):
        pass


class Rtsp(_Camera):
    """MediaMTX, with H.264 from FFmpeg."""

    scheme = "rtsp"

    def _serve(self):
        needs_install()
        users = [{"user": "me", "pass": PASSWORD, "permissions": [{"action": "read"}]}]
        users += [{"user": "any", "permissions": [{"action": "publish"}]}]
        settings = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False)
        settings.update(rtspAddress=f"127.0.0.1:{self.port}", rtspTransports=["tcp"], authInternalUsers=users)
        config = self._folder / f"{self.port}.yml"
        config.write_text(json.dumps(dict(settings, paths={"all_others": None})))
        server = self._run([f"{INSTALLED}/bin/mediamtx", config], stdout=subprocess.PIPE, cwd=self._folder)
        _read_until(server, b"listener opened")
        encode = f"-f rawvideo -pix_fmt rgb24 -s {SIDE}x{SIDE} -r {RATE} -probesize 32 -i - -pix_fmt yuv420p"
        encode += f" -c:v libx264 -preset ultrafast -tune zerolatency -g {KEY_EVERY} -threads 1"
        encode += " -f rtsp -rtsp_transport tcp"
        publisher = self._run(["ffmpeg", "-v", "quiet", *encode.split(), self.name], stdin=subprocess.PIPE, bufsize=0)
        threading.Thread(target=self.film, args=[publisher.stdin.write], daemon=True).start()
        _read_until(server, b"is publishing")

    def _run(self, command, **options):
        process = self._parts.enter_context(subprocess.Popen(command, **options))
        self._parts.callback(process.kill)
        return process


def _read_until(process, words):
    before = list(itertools.takewhile(lambda line: words not in line, process.stdout))
    assert process.poll() is None, before
