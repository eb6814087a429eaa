"""Released names: the Triton client in users' bundles imports them."""

from ..core.steps.preprocess import prepare, to_picture

__all__ = ["prepare", "to_picture"]
