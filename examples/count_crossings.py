"""Tracks the objects in a video, and counts those that cross its middle from side to side.

pip install supervision trackers
python examples/count_crossings.py BUNDLE VIDEO [LABEL ...]
"""

import sys

import supervision as sv
from trackers import ByteTrackTracker

import trtfit


def main(bundle: str, video: str, *labels: str) -> None:
    info = sv.VideoInfo.from_video_path(video)
    middle = info.width // 2
    line = sv.LineZone(sv.Point(middle, 0), sv.Point(middle, info.height), triggering_anchors=[sv.Position.CENTER])
    tracker = ByteTrackTracker(frame_rate=info.fps)
    with trtfit.load(bundle) as detector:
        for frame in sv.get_video_frames_generator(video):
            found = detector.arrays(frame[..., ::-1], classes=labels or None)  # OpenCV gives BGR
            tracked = tracker.update(found.to_supervision())
            line.trigger(tracked[tracked.tracker_id >= 0])  # a track has no id until it has lasted a few frames
    print(f"{line.in_count} to the right, {line.out_count} to the left")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
