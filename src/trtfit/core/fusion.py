"""What a fused engine's runtime must know to decode the last convolutions' outputs by itself."""

from typing import NamedTuple, Optional, Tuple

from .spec import ROTATED

CENTRES = ("none", "sigmoid", "tanh")
SIZES = ("none", "sigmoid", "exp", "square", "sigmoid_square")
ACTIVATIONS = ("none", "sigmoid", "softmax")
# The least number that a root is taken of. Near 0 a runtime's sigmoid errs by 1e-7, which a root would make a score.
ROOT_FLOOR = 4e-6


class BoxCoding(NamedTuple):
    """Each row has a start, a span and a size, for x and for y. `first` and `second` are its two pairs of numbers.

    With `edges`, the box reaches from start + span * first to start + size * second. Otherwise its centre is
    start + span * centre(first), and its sides are size * size(growth * second).
    """

    edges: bool = False
    bins: int = 1  # above 1, each number is the mean of a softmax over so many
    swapped: bool = False  # y comes before x
    centre: str = "none"
    size: str = "none"
    growth: Tuple[float, float] = (1.0, 1.0)
    most: Optional[float] = None  # of growth * second
    clip: bool = False


class Scoring(NamedTuple):
    """A score is activation(number / temperature) ** power."""

    activation: str = "none"
    power: float = 1.0
    temperature: float = 1.0
    columns: int = 1  # with any background
    first: int = 0  # the first class's column


class ExtraCoding(NamedTuple):
    """A mask's weights are the numbers themselves. A keypoint lies at start + size * (scale * number + offset).

    An angle is scale * activation(number) + offset, and the box's centre turns by it about the row's start.
    """

    kind: str
    width: int  # in channels
    point_size: int = 0
    activation: str = "none"  # of an angle, or of a keypoint's confidence
    scale: float = 1.0
    offset: float = 0.0
    input: Tuple[int, int] = (1, 1)  # its width and height, since a box turns in pixels

    @property
    def given(self) -> int:
        """How many numbers it gives for each row."""
        return 5 if self.kind == ROTATED else self.width


class Fusion(NamedTuple):
    maps: Tuple[str, ...]  # inner tensors of each graph without NMS, which a fused engine gives for what is `decoded`
    shapes: Tuple[Tuple[int, int, int], ...]  # their channels, rows and columns
    boxes: BoxCoding
    scores: Scoring
    objectness: Optional[Scoring] = None
    extras: Optional[ExtraCoding] = None  # without it, the engine gives a model's extras by itself

    @property
    def widths(self) -> Tuple[int, ...]:
        """How many channels a row's box, its scores, any objectness and any extras take."""
        more = ((1,) if self.objectness else ()) + ((self.extras.width,) if self.extras else ())
        return (4 * self.boxes.bins, self.scores.columns) + more

    @property
    def decoded(self) -> Tuple[str, ...]:
        """The roles of the outputs that a fused engine lacks."""
        return ("boxes", "scores") + (("extras",) if self.extras else ())
