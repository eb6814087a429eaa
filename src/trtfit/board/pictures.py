"""Released names: the Triton client in users' bundles imports them."""

from ..core.pictures import note_skipped, pictures_in, read_picture

__all__ = ["note_skipped", "pictures_in", "read_picture"]
