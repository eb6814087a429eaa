"""`trtfit run`: detects objects in pictures, folders, videos and cameras."""

import argparse
import collections
import contextlib
import itertools
import os
import re
from pathlib import Path
from typing import Any, Deque, Dict, FrozenSet, Iterable, Iterator, List, Optional, Sequence, Tuple

import numpy as np

from ...core import draw, opencv
from ...core.bundle.manifest import Manifest
from ...core.errors import BadInput
from ...core.files import as_unicode
from ...core.pictures import has_pillow, note_skipped, pictures_in, read_picture
from ...core.spec import Detection
from .. import api
from ..runtime import video, wishes
from ..runtime.cameras import addresses
from ..runtime.cameras.loop import Loop
from ..runtime.cameras.source import USUAL_PATIENCE, Frame, Source
from ..runtime.loaded import LoadedDetector
from . import arguments
from .printing import print_json, print_text
from .signals import ending_tidily
from .status_line import StatusLine
from .windows import Closed, Windows


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", help="a folder that `trtfit convert` wrote")
    parser.add_argument(
        "sources",
        metavar="PICTURE",
        nargs="+",
        help="pictures, folders, videos or cameras (0, csi://0, rtsp://..., http://..., a GStreamer pipeline)",
    )
    arguments.add_loading(parser)
    parser.add_argument("--classes", metavar="A,B", help="report only these, by label or class id")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each picture")
    parser.add_argument(
        "--draw", metavar="DIR", type=Path, help="save each picture or video there, with its detections"
    )
    parser.add_argument(
        "--frames", metavar="N", type=arguments.positive, help="stop each video or camera after N frames"
    )
    parser.add_argument("--show", action="store_true", help="show the detections in a window; Q ends the run")
    parser.add_argument(
        "--reconnect",
        metavar="SECONDS",
        type=_seconds,
        help="how long to try to open a lost camera again, or inf; default: {:.0f}".format(USUAL_PATIENCE),
    )


@ending_tidily()
def main(args: argparse.Namespace) -> int:
    if addresses.is_camera(args.bundle):  # any other message would quote its password
        raise BadInput("name the bundle first, and then the cameras.")
    manifest = api.open_detector_bundle(args.bundle).manifest
    args.classes = None if args.classes is None else _classes(manifest, args.classes)
    sources = [found for source in args.sources for found in _expand(source)]  # before a build that may take minutes
    pictures = [source for source in sources if not _is_moving(source)]
    moving = _named_apart([addresses.resolve(source) for source in sources if _is_moving(source)])
    windows = Windows() if args.show else None
    if args.draw:
        if args.draw.exists() and not args.draw.is_dir():
            raise BadInput("--draw takes a folder, and {} is a file.".format(args.draw))
        args.draw.mkdir(parents=True, exist_ok=True)
    if not has_pillow():
        opencv.load_early()
    with api.load(args.bundle, backend=args.backend, precision=args.precision, threshold=args.threshold) as detector:
        run = _Run(detector, args, sources, windows)
        with contextlib.suppress(Closed):
            if pictures:
                run.pictures(pictures)
            run.videos(moving)
    return BadInput.exit_code if run.unreadable else 0


class _Run:
    """One unreadable source is reported, and does not cost the others their answers."""

    def __init__(
        self, detector: LoadedDetector, args: argparse.Namespace, sources: Sequence[str], windows: Optional[Windows]
    ) -> None:
        self._detector, self._args, self._windows = detector, args, windows
        self._taken = {os.path.realpath(source) for source in sources}
        self._status = StatusLine()
        self._print = print_json if args.json else print_text
        self._writers: Dict[Source, video.Writer] = {}
        self.unreadable = 0

    def pictures(self, sources: Iterable[str]) -> None:
        for source, picture, detections in self._detect(self._read(sources)):
            self._print({"image": as_unicode(source)}, detections)
            drawn = draw.draw(picture, detections) if self._args.draw or self._windows else picture
            if self._args.draw:
                path = Path(source)
                suffix = path.suffix if path.suffix.lower() in (".jpg", ".jpeg", ".png") else ".png"
                draw.save(drawn, self._output(path.stem, suffix))
            if self._windows:
                self._windows.show(source, drawn)
                self._windows.wait_for_key()
                self._windows.remove(source)

    def videos(self, moving: Sequence[Tuple[str, addresses.Address]]) -> None:
        args = self._args
        sources = [Source(name, address, self._status.note, args.frames, args.reconnect) for name, address in moving]
        for source in sources if args.draw else ():
            stem = Path(source.address.name).stem if source.address.is_file else "camera"
            self._writers[source] = video.Writer(self._output(stem, ".mp4"))

        def tick() -> None:
            self._status.update(sources)
            if self._windows:
                self._windows.refresh()

        loop = Loop(sources, tick, self._ended, keep_pixels=bool(args.draw or args.show))
        with contextlib.ExitStack() as at_the_end:  # Ctrl-C is how a recording ends
            at_the_end.callback(loop.close)
            at_the_end.callback(self._status.finish, sources)
            for source in sources:
                at_the_end.callback(self._stop_recording, source)
            for frame, detections in loop.answers(self._detector, args.classes):
                self._answer(frame, detections)

    def _answer(self, frame: Frame, detections: List[Detection]) -> None:
        source = frame.source
        origin = {
            "image": as_unicode(source.address.name),
            "frame": frame.number,
            "source": source.name,
            "time": round(frame.ticket.time, 3),
            "dropped": frame.dropped,
        }
        self._status.count(frame)
        self._print(origin, detections)
        if source in self._writers or self._windows:
            drawn = draw.draw(_rgb(frame.pixels), detections)
            if source in self._writers:
                self._record(frame, drawn)
            if self._windows:
                self._windows.show(source.name, drawn)

    def _record(self, frame: Frame, drawn: np.ndarray) -> None:
        writer = self._writers[frame.source]
        writer.rate = frame.ticket.rate
        try:
            writer.write(drawn)
        except BadInput as error:
            del self._writers[frame.source]
            self._report(str(error))

    def _stop_recording(self, source: Source) -> None:
        if source in self._writers:
            with self._reporting():
                self._writers.pop(source).close()

    def _ended(self, source: Source) -> None:
        if source.failure:
            self._report(source.failure)
        self._stop_recording(source)
        if self._windows:
            self._windows.remove(source.name)

    def _read(self, sources: Iterable[str]) -> Iterator[Tuple[str, np.ndarray]]:
        for source in sources:
            with self._reporting():
                yield source, read_picture(Path(source))

    def _detect(self, named: Iterable[Tuple[Any, np.ndarray]]) -> Iterator[Tuple[Any, np.ndarray, List[Detection]]]:
        waiting: Deque[Tuple[Any, np.ndarray]] = collections.deque()

        def pictures() -> Iterator[np.ndarray]:
            for pair in named:
                waiting.append(pair)
                yield pair[1]

        for detections in self._detector.stream(pictures(), classes=self._args.classes):
            name, picture = waiting.popleft()
            yield name, picture, detections

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            self._report(str(error))

    def _report(self, failure: str) -> None:
        self.unreadable += 1
        self._status.note("error: " + failure)

    def _output(self, stem: str, suffix: str) -> Path:
        """The source's own name in the --draw folder, numbered where that would overwrite a source or a drawing."""
        names = (stem + ("-{}".format(number) if number > 1 else "") + suffix for number in itertools.count(1))
        path: Path = next(
            self._args.draw / name for name in names if os.path.realpath(str(self._args.draw / name)) not in self._taken
        )
        self._taken.add(os.path.realpath(str(path)))
        return path


def _classes(manifest: Manifest, text: str) -> FrozenSet[int]:
    """A label may hold a comma itself."""
    assert manifest.classes
    whole = text in manifest.classes.names
    return wishes.class_ids(manifest.classes, [text] if whole else text.strip(", ").split(","))


def _seconds(text: str) -> float:
    if not re.fullmatch(r"inf|[0-9]+(\.[0-9]*)?", text):
        raise argparse.ArgumentTypeError("expected seconds, or inf, not {!r}".format(text))
    return float(text)


def _rgb(bgr: np.ndarray) -> np.ndarray:
    """NumPy would copy `bgr[..., ::-1]` byte by byte."""
    cv2 = opencv.module()
    return np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB))


def _named_apart(moving: Sequence[addresses.Address]) -> List[Tuple[str, addresses.Address]]:
    """Two cameras may differ only in what is hidden of their addresses."""
    seen: Dict[str, int] = collections.Counter()
    named = []
    for address in moving:
        seen[address.name] += 1
        number = seen[address.name]
        named.append((as_unicode(address.name) + (" #{}".format(number) if number > 1 else ""), address))
    return named


def _is_moving(source: str) -> bool:
    return addresses.is_camera(source) or video.is_video(source)


def _expand(source: str) -> List[str]:
    if os.path.isdir(source):
        note_skipped(Path(source))
        return [str(path) for path in pictures_in(Path(source))]
    if not (os.path.isfile(source) or addresses.is_camera(source)):
        raise BadInput("{}: no such picture, folder or video.".format(addresses.without_password(source)))
    return [source]
