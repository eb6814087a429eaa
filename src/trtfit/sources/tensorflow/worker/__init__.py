"""The child process. Only the modules of this package import TensorFlow."""

import os
import pickle
import sys

from ....core.errors import Refused, TrtfitError
from ..messages import Convert, Stage


def serve() -> None:
    """Answers requests until standard input ends."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # libraries print, and would garble the replies
    doing = ""

    def send(reply: object) -> None:
        pickle.dump(reply, replies)
        replies.flush()

    def stage(text: str) -> None:
        nonlocal doing
        doing = text
        send(Stage(text))

    stage("starting")
    from .model import Model

    model = None
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        request = pickle.load(sys.stdin.buffer)
        try:
            if isinstance(request, Convert):
                model = Model(request, stage)
                send(model.converted)
            else:
                assert model is not None
                doing = "running the model"
                send(model.run(request))
        except TrtfitError as error:
            send(error)
        except Exception as error:  # TensorFlow and tf2onnx raise every kind there is
            send(Refused(f"TensorFlow failed while {doing}: {gist(error)}. Export the model again."))


def gist(error: Exception | str) -> str:
    """The start of a message that may go on for pages."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    return " ".join(lines[:3])[:400].rstrip(".")
