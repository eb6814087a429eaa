"""Starts `worker.py` in the Python that has Ultralytics."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from ...core.errors import BadInput, Refused
from .worker import NOT_INSTALLED

PYTHON_VARIABLE = "TRTFIT_ULTRALYTICS_PYTHON"
MAX_SECONDS = 1800
_ENVIRONMENT = {"CUDA_VISIBLE_DEVICES": "", "YOLO_AUTOINSTALL": "false", "YOLO_OFFLINE": "true", "NO_COLOR": "1"}


def run_worker(checkpoint: Path, folder: Path, job: str, **arguments: Any) -> None:
    """The folder holds the checkpoint as model.pt, and gets the results."""
    python = os.environ.get(PYTHON_VARIABLE) or sys.executable
    python = os.path.abspath(python) if os.sep in python else python
    command = [python, str(Path(__file__).with_name("worker.py")), job, json.dumps(arguments)]
    try:
        result = subprocess.run(
            command,
            cwd=folder,
            env=os.environ | _ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=MAX_SECONDS,
        )
    except OSError as error:
        raise BadInput(f"{PYTHON_VARIABLE} is {python!r}, which cannot be run: {error.strerror}.") from None
    except subprocess.TimeoutExpired:
        raise Refused(f"Ultralytics was still at work after {MAX_SECONDS // 60} minutes, and was stopped.") from None
    if result.returncode == NOT_INSTALLED:
        raise BadInput(
            f"reading {checkpoint} needs the packages ultralytics and onnx, and {python} lacks one. Install them with "
            f"`pip install ultralytics onnx`, or set {PYTHON_VARIABLE} to the Python that you trained with."
        )
    if result.returncode == -9:
        raise Refused("Ultralytics was killed, most likely for lack of memory. Convert on a machine with more.")
    if result.returncode:
        said = (result.stderr.decode(errors="replace").strip().splitlines() or ["no message"])[-1][:400]
        raise Refused(
            f"Ultralytics cannot {'export' if job == 'export' else 'run'} {checkpoint}: {said}\nIf the file is whole, "
            "use the version that trained it; or export it to ONNX with its own code, and give that."
        )
