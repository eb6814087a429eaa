"""`trtfit run`: detects objects in pictures, folders, videos and cameras."""

import argparse
import collections
import contextlib
import itertools
import json
import os
from pathlib import Path
from typing import Any, Deque, Dict, FrozenSet, Iterable, Iterator, List, Sequence, Tuple

import numpy as np

from ...core import draw, opencv
from ...core.bundle.manifest import Manifest
from ...core.console import note, say
from ...core.errors import BadInput
from ...core.files import as_unicode
from ...core.pictures import has_pillow, note_skipped, pictures_in, read_picture
from ...core.results import as_json, bits_of
from ...core.spec import Detection
from .. import api
from ..runtime import video, wishes
from ..runtime.loaded import LoadedDetector
from . import arguments
from .signals import ending_tidily


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", help="a folder that `trtfit convert` wrote")
    parser.add_argument(
        "sources",
        metavar="PICTURE",
        nargs="+",
        help="a picture, a folder of them, a video file, or a camera (0, /dev/video0, rtsp://..., GStreamer pipeline)",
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


@ending_tidily()
def main(args: argparse.Namespace) -> int:
    manifest = api.open_detector_bundle(args.bundle).manifest
    args.classes = None if args.classes is None else _classes(manifest, args.classes)
    sources = [found for source in args.sources for found in _expand(source)]  # before a build that may take minutes
    if args.draw:
        if args.draw.exists() and not args.draw.is_dir():
            raise BadInput("--draw takes a folder, and {} is a file.".format(args.draw))
        args.draw.mkdir(parents=True, exist_ok=True)
    if all(map(_is_moving, sources)):
        opencv.module()
    elif any(map(_is_moving, sources)) or not has_pillow():
        opencv.load_early()
    with api.load(args.bundle, backend=args.backend, precision=args.precision, threshold=args.threshold) as detector:
        run = _Run(detector, args, sources)
        for moving, group in itertools.groupby(sources, _is_moving):
            if moving:
                for source in group:
                    run.video(source)
            else:
                run.pictures(group)
    return BadInput.exit_code if run.unreadable else 0


class _Run:
    """One unreadable source is reported, and does not cost the others their answers."""

    def __init__(self, detector: LoadedDetector, args: argparse.Namespace, sources: Sequence[str]) -> None:
        self._detector, self._args = detector, args
        self._taken = {os.path.realpath(source) for source in sources}
        self.unreadable = 0

    def pictures(self, sources: Iterable[str]) -> None:
        for source, picture, detections in self._detect(self._read(sources)):
            self._print({"image": source}, detections)
            if self._args.draw:
                path = Path(source)
                suffix = path.suffix if path.suffix.lower() in (".jpg", ".jpeg", ".png") else ".png"
                draw.save(draw.draw(picture, detections), self._output(path.stem, suffix))

    def video(self, source: str) -> None:
        live = video.is_camera(source)
        with self._reporting(), contextlib.ExitStack() as parts:  # Ctrl-C is how a recording ends
            reader = parts.enter_context(contextlib.closing(video.Reader(source)))
            writer = None
            if self._args.draw:
                output = self._output("camera" if live else Path(source).stem, ".mp4")
                writer = parts.enter_context(contextlib.closing(video.Writer(output, reader.rate)))
            frames = enumerate(itertools.islice(reader, self._args.frames))
            # A camera's frame is answered at once: overlapping would hold its answer back until the next one.
            at_once = ((n, frame, self._detector(frame, classes=self._args.classes)) for n, frame in frames)
            answers = at_once if live else self._detect(frames)
            with self._reporting():  # on its own, as the drawing may fail too
                for number, frame, detections in answers:
                    self._print({"image": video.without_password(source), "frame": number}, detections)
                    if writer:
                        writer.write(draw.draw(frame, detections))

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
            note("error: {}".format(error))
            self.unreadable += 1

    def _output(self, stem: str, suffix: str) -> Path:
        """The source's own name in the --draw folder, numbered where that would overwrite a source or a drawing."""
        names = (stem + ("-{}".format(number) if number > 1 else "") + suffix for number in itertools.count(1))
        path: Path = next(
            self._args.draw / name for name in names if os.path.realpath(str(self._args.draw / name)) not in self._taken
        )
        self._taken.add(os.path.realpath(str(path)))
        return path

    def _print(self, origin: Dict[str, Any], detections: Sequence[Detection]) -> None:
        origin = dict(origin, image=as_unicode(origin["image"]))
        if self._args.json:
            say(json.dumps(dict(origin, detections=list(map(as_json, detections)))))
            return
        where = origin["image"] + (", frame {}".format(origin["frame"]) if "frame" in origin else "")
        lines = ["{}: {} detection{}".format(where, len(detections) or "no", "" if len(detections) == 1 else "s")]
        width = max((len(detection.label) for detection in detections), default=0)
        for one in detections:
            line = "  {}  {:.3f}  [{:.0f}, {:.0f}, {:.0f}, {:.0f}]".format(one.label.ljust(width), one.score, *one.box)
            lines.append(line + _about_extras(one))
        say("\n".join(lines))


def _about_extras(detection: Detection) -> str:
    if detection.keypoints is not None:
        return "  {} keypoints".format(len(detection.keypoints))
    if detection.rotated_box is not None:
        width, height, angle = detection.rotated_box[2:]
        return "  {:.0f}x{:.0f} at {:.0f} degrees".format(width, height, np.degrees(angle))
    mask = bits_of(detection)
    return "  mask of {} pixels".format(np.count_nonzero(mask.inside())) if mask else ""


def _classes(manifest: Manifest, text: str) -> FrozenSet[int]:
    """A label may hold a comma itself."""
    assert manifest.classes
    whole = text in manifest.classes.names
    return wishes.class_ids(manifest.classes, [text] if whole else text.strip(", ").split(","))


def _is_moving(source: str) -> bool:
    return video.is_camera(source) or video.is_video(source)


def _expand(source: str) -> List[str]:
    if os.path.isdir(source):
        note_skipped(Path(source))
        return [str(path) for path in pictures_in(Path(source))]
    if not (os.path.isfile(source) or video.is_camera(source)):
        raise BadInput("{}: no such picture, folder or video.".format(video.without_password(source)))
    return [source]
