"""The errors that users see. Each message names the cause and the way out."""


class TrtfitError(Exception):
    """Base of every error that trtfit raises on purpose."""

    exit_code = 1


class Refused(TrtfitError):
    """The model, its verification or its build does not pass."""


class BadInput(TrtfitError):
    """Bad usage, or a file that cannot be read."""

    exit_code = 2


def in_words(error: OSError) -> str:
    """Its cause and its file, without the number."""
    return "{}{}".format(error.strerror or error, ": {}".format(error.filename) if error.filename else "")
