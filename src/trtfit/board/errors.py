"""Released names: the Triton client in users' bundles imports them, and stored pickles of errors name this module."""

from ..core.errors import BadInput, Refused, TrtfitError

__all__ = ["BadInput", "Refused", "TrtfitError"]
