"""For the referee's own tests. It is apart from them so that a worker starts without importing ONNX."""

import os
import time
from types import SimpleNamespace


class ScriptedJudge:
    """Stands in for a TensorRT that goes wrong where a job says so."""

    trt = SimpleNamespace(__version__="scripted")

    def __init__(self, parser, timings):
        if parser:
            raise RuntimeError("another parser is in use")
        self.harmed = False

    def _act(self, how):
        if how == "crash" or self.harmed:
            os.abort()
        if how == "hang":
            time.sleep(60)
        self.harmed = how == "harm"
        return how != "refuse"

    def parse(self, job):
        return None, {"parses": self._act(job.get("parse"))}

    def build(self, job, hasty):
        return {"builds": self._act(job.get("hasty" if hasty else "timed"))}
