"""How a repair gives up."""


class Cannot(Exception):
    """A repair does not apply to this node. The text says why."""
