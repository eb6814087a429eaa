"""Released names: the Triton client in users' bundles imports them, and stored pickles name this module."""

from ..core.spec import Detection, InputSpec

__all__ = ["Detection", "InputSpec"]
