"""What a fused engine's runtime must know to decode the last convolutions' outputs by itself."""

from typing import NamedTuple, Optional, Tuple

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


class Fusion(NamedTuple):
    maps: Tuple[str, ...]  # inner tensors of each graph without NMS, which a fused engine gives for boxes and scores
    shapes: Tuple[Tuple[int, int, int], ...]  # their channels, rows and columns
    boxes: BoxCoding
    scores: Scoring
    objectness: Optional[Scoring] = None

    @property
    def widths(self) -> Tuple[int, ...]:
        """How many channels a row's box, its scores and any objectness take."""
        return (4 * self.boxes.bins, self.scores.columns) + ((1,) if self.objectness else ())
