"""The referee's jobs, and the file that carries them. Runs on Python 3.6.

A job has a `model`, and may have the `shapes` of its outputs, `inputs`, expected `outputs`, and a `build` rank (the
lowest first; absent: parse only). It may name the `seconds` for its build, and ask for a `timed` one.
"""

import base64
import gzip
import json
import os
import zlib

import numpy as np

FILE = "jobs.json.gz"


def pack(array):
    return [array.dtype.str, list(array.shape), base64.b64encode(array.tobytes()).decode()]


def unpack(packed):
    return np.frombuffer(base64.b64decode(packed[2]), packed[0]).reshape(packed[1])


def piece(data):
    """Only zeros are worth the time to compress."""
    return base64.b64encode(zlib.compress(data, int(2 * data.count(0) > len(data)))).decode()


def model_bytes(job):
    """A model is in pieces, so that graphs can share weights. Protobuf merges messages that follow each other."""
    return b"".join(zlib.decompress(base64.b64decode(text)) for text in job["model"])


def write(folder, courts):
    """`courts` holds, by target, its `jobs` by key and its `parser`. What several jobs have is written once."""
    shared = {}

    def place(value):
        return shared.setdefault(json.dumps(value), len(shared))

    def slim(job):
        data = {name: job[name] for name in ("inputs", "outputs") if name in job}
        rest = {name: value for name, value in job.items() if name not in data}
        return dict(rest, model=[place(text) for text in job["model"]], data=place(data))

    slimmed = {
        target: dict(court, jobs={key: slim(job) for key, job in court["jobs"].items()})
        for target, court in courts.items()
    }
    with gzip.open(os.path.join(str(folder), FILE), "wt", compresslevel=4) as file:
        file.write('{{"courts":{},"shared":[{}]}}'.format(json.dumps(slimmed), ",".join(shared)))


def read(folder):
    with gzip.open(os.path.join(str(folder), FILE), "rt") as file:
        content = json.load(file)
    shared = content["shared"]
    for court in content["courts"].values():
        for job in court["jobs"].values():
            job.update(shared[job.pop("data")], model=[shared[index] for index in job["model"]])
        if court.get("parser"):
            court["parser"]["library"] = os.path.abspath(os.path.join(str(folder), court["parser"]["library"]))
    return content["courts"]
