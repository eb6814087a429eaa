"""What becomes of keypoints, rotated boxes and masks where the user asks for something that cannot carry them."""

from dataclasses import replace

from ..core.bundle.manifest import Claim
from ..core.console import note
from ..core.errors import BadInput, Refused
from ..core.spec import ROTATED
from ..sources.lifted import Lifted
from .command import Command
from .options import Destination


def fit_to(lifted: Lifted, destination: Destination, command: Command) -> Lifted:
    """Keypoints and masks can be left out. A rotated box cannot, since its hull is suppressed otherwise."""
    layout, consumer = lifted.detector.extras, destination.consumer
    if layout and layout.kind == ROTATED and lifted.detector.input.fit == "stretch":
        raise BadInput("stretching a picture would skew its rotated boxes. Use --fit letterbox, or --fit corner.")
    if layout is None or (consumer is None and destination.nms in (None, "none")):
        return lifted
    obstacle = f"{consumer.name if consumer else f'--nms {destination.nms}'} cannot carry {layout.kind}"
    if layout.kind == ROTATED:
        own = command.changed(without=("--for", "--nms"))
        raise Refused(f"{obstacle}, which this model gives. trtfit's own runtime can:\n  {own}")
    flag = "--for" if consumer else "--nms"
    note(f"warning: {obstacle}, so the bundle gives boxes alone. Leave {flag} out to keep them.")
    left_out = Claim("approximate", f"the model also gives {layout.kind}, which the bundle leaves out: {obstacle}")
    return replace(lifted, detector=lifted.detector.with_boxes_alone(), claims=(*lifted.claims, left_out))
