"""Detects as a user's own program would, knowing only model.engine and model.engine.json, and prints JSON.

    python outside_program.py BUNDLE PICTURE

Of trtfit it takes only the calls into TensorRT. It serves a stretched picture and the `none` NMS form.
"""

import hashlib
import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image


def overlap(one, other):
    common = np.prod(np.maximum(np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2]), 0))
    return common / (np.prod(one[2:] - one[:2]) + np.prod(other[2:] - other[:2]) - common)


def main(bundle, path):
    sys.path.insert(0, str(bundle / "trtfit.pyz"))
    from trtfit.board.device import cuda
    from trtfit.board.device.adapter.running import Engine
    from trtfit.board.runtime.session import Session

    plan, told = (bundle / "model.engine").read_bytes(), json.loads((bundle / "model.engine.json").read_text())
    with cuda.Current():
        session = Session(Engine(plan))
    assert hashlib.sha256(plan).hexdigest() == told["sha256"]
    stated = {each["name"]: (each["dtype"], tuple(each["shape"])) for each in told["inputs"] + told["outputs"]}
    assert stated == {name: (port.dtype.name, port.shape) for name, port in session.ports.items()}

    picture, resize, selection = Image.open(path).convert("RGB"), told["preprocessing"], told["selection"]
    assert (resize["fit"], told["nms"], told["inputs"][0]["units"]) == ("stretch", "none", "0..255")
    pixels = np.float32(picture.resize((resize["width"], resize["height"]), Image.BILINEAR))
    outputs = session({told["inputs"][0]["name"]: pixels.transpose(2, 0, 1)[None]})
    by_role = {each["role"]: outputs[each["name"]][0] for each in told["outputs"]}
    found = []
    for scores, class_id, label in zip(by_role["scores"].T, told["classes"]["ids"], told["classes"]["names"]):  # noqa: B905
        kept = []
        for row in np.argsort(-scores)[: np.sum(scores > selection["score_threshold"])]:
            box = by_role["boxes"][row] * (picture.size * 2)
            if all(overlap(box, other) <= selection["iou_threshold"] for other in kept):
                kept.append(box)
                found.append({"box": box.tolist(), "score": float(scores[row]), "class_id": class_id, "label": label})
    print(json.dumps(found))


if __name__ == "__main__":
    del sys.path[0]  # this folder's modules would hide others
    main(Path(sys.argv[1]), sys.argv[2])
