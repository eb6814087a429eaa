"""Makes Darknet weights for any cfg: random, yet with sane activations and a few dozen detections.

Batch normalisation is measured on a picture while the layers run once, as training would have done. Everything here
is NumPy and shares no code with the product, so `forward` is also a second opinion on the layers that OpenCV lacks.

    python tests/support/darknet.py yolov4.cfg yolov4.weights [PICTURE]
"""

import struct
import sys
from pathlib import Path

import numpy as np
from PIL import Image

OBJECTS = 8  # boxes of each detection layer whose objectness is over one half


def conv(filters=8, size=3, activation="leaky", more=""):
    return f"[convolutional] batch_normalize=1 filters={filters} size={size} pad=1 activation={activation} {more} "


NET = "[net] batch=64 width=96 height=64 channels=3 " + conv(more="stride=2") + conv(more="stride=2")
LAST = "[convolutional] filters=14 size=1 activation=linear "
YOLO = LAST + "[yolo] mask=1,2 anchors=4,6,12,10,30,40 classes=2 num=3 ignore_thresh=.7 "


def write(folder, text, name="tiny", **options):
    """A cfg of these words, one a line, and its weights."""
    cfg = folder / f"{name}.cfg"
    cfg.write_text("\n".join(text.split()) + "\n")
    return cfg, write_weights(cfg, cfg.with_suffix(".weights"), **options)


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


ACTIVATIONS = {
    "linear": lambda x: x,
    "leaky": lambda x: np.maximum(x, 0.1 * x),
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "logistic": sigmoid,
    "swish": lambda x: x * sigmoid(x),
    "mish": lambda x: x * np.tanh(np.log1p(np.exp(np.minimum(x, 20)))),
}


def sections(text):
    found = []
    for line in (line.split("#")[0].replace(" ", "").strip() for line in text.splitlines()):
        if line.startswith("["):
            found.append({"kind": line[1:-1]})
        elif "=" in line:
            found[-1].setdefault(*line.split("=", 1))
    return found


def texture(width, height, seed=0):
    """An RGB picture with detail at every scale."""
    random, total = np.random.default_rng(seed), np.zeros((height, width, 3))
    for cell in (64, 16, 4):
        noise = random.integers(0, 256, (height // cell + 2, width // cell + 2, 3), np.uint8)
        total += np.asarray(Image.fromarray(noise).resize((width, height), Image.Resampling.BILINEAR)) - 128.0
    return (128 + 0.7 * total).clip(0, 255).astype(np.uint8)


def write_weights(cfg, path, picture=None, size=None, old_header=False, seed=0):
    """Returns each detection layer's input for `picture`, which is stretched to `size` or else the cfg's."""
    net, *layers = sections(Path(cfg).read_text("utf-8-sig"))
    size = size or (int(net["width"]), int(net["height"]))
    picture = texture(*size) if picture is None else Image.fromarray(picture).resize(size, Image.Resampling.BILINEAR)
    planes = np.asarray(picture, np.float32).transpose(2, 0, 1) / 255
    if net["channels"] == "1":
        planes = (0.299 * planes[0] + 0.587 * planes[1] + 0.114 * planes[2])[None]
    with Path(path).open("wb") as file:
        file.write(struct.pack("<iiii", 0, 1, 0, 1000) if old_header else struct.pack("<iiiq", 0, 2, 5, 1000))
        return forward(layers, planes, np.random.default_rng(seed), file)


def forward(layers, x, random, file):
    outputs, detections = [], []
    for layer, after in zip(layers, [*layers[1:], {"kind": "end"}], strict=True):
        kind, stride = layer["kind"], int(layer.get("stride", 2))
        others = [outputs[int(number)] for number in layer.get("layers", layer.get("from", "")).split(",") if number]
        if kind == "convolutional":
            x = convolution(layer, after, x, random, file)
        elif kind in ("maxpool", "local_avgpool"):
            size = int(layer["size"])
            patches = windows(x, layer, size, (size - 1) // 2, size // 2, np.nan)
            x = (np.nanmax if kind == "maxpool" else np.nanmean)(patches, axis=(1, 2))
        elif kind == "avgpool":
            x = x.mean(axis=(1, 2), keepdims=True)
        elif kind == "route":
            groups, group = int(layer.get("groups", 1)), int(layer.get("group_id", 0))
            x = np.concatenate([np.split(other, groups)[group] for other in others])
        elif kind == "shortcut":
            x = x.copy()
            for other in others:
                x[: len(other)] += other[: len(x)]
        elif kind in ("scale_channels", "sam"):
            x = x * others[0]
        elif kind == "upsample":
            x = x.repeat(stride, 1).repeat(stride, 2) * float(layer.get("scale", 1))
        elif kind in ("reorg", "reorg3d"):
            channels, height, width = x.shape
            seen = x.reshape(-1, height * stride, width * stride) if kind == "reorg" else x
            phases = [seen[:, row::stride, column::stride] for row in range(stride) for column in range(stride)]
            x = np.concatenate(phases).reshape(channels * stride**2, height // stride, width // stride)
        elif kind in ("yolo", "region"):
            detections.append(x)
        x = ACTIVATIONS[layer.get("activation", "linear")](x)
        outputs.append(x)
    return detections


def windows(x, layer, size, before, after, fill, dilation=1):
    """[channels, size, size, rows, columns]"""
    reach, stride = dilation * (size - 1) + 1, layer.get("stride", 1)
    padded = np.pad(x, ((0, 0), (before, after), (before, after)), constant_values=fill)
    view = np.lib.stride_tricks.sliding_window_view(padded, (reach, reach), axis=(1, 2))
    down, across = int(layer.get("stride_y", stride)), int(layer.get("stride_x", stride))
    return view[:, ::down, ::across, ::dilation, ::dilation].transpose(0, 3, 4, 1, 2)


def convolution(layer, after, x, random, file):
    filters, size, groups, dilation = (int(layer.get(key, 1)) for key in ("filters", "size", "groups", "dilation"))
    padding = (size // 2 if layer.get("pad") == "1" else int(layer.get("padding", 0))) * dilation
    patches = windows(x, layer, size, padding, padding, 0, dilation)
    fan_in = len(x) // groups * size * size
    weights = (random.random((groups, filters // groups, fan_in), np.float32) - 0.5) * np.float32(3.5 / fan_in**0.5)
    y = (weights @ patches.reshape(groups, fan_in, -1)).reshape(filters, -1)
    weights, mean, variance = weights.reshape(filters, -1), y.mean(axis=1), y.var(axis=1)
    if layer.get("batch_normalize") == "1":
        # Biases above zero keep most units linear. Without them a deep random network is chaotic, and turns rounding
        # into different detections.
        biases, scales = random.uniform(0.5, 1.5, filters), random.uniform(0.4, 0.8, filters)
        variance = variance + 0.1 * variance.mean() + 1e-3
        gains = scales / np.sqrt(variance + 1e-5)
        vectors, shifts = [biases, scales, mean, variance], biases - mean * gains
    else:
        spread, centre = np.ones(filters), np.zeros(filters)
        if after["kind"] in ("yolo", "region"):
            spread, centre = head_statistics(after, (y - mean[:, None]) / np.sqrt(variance + 1e-3)[:, None])
        gains = spread / np.sqrt(variance + 1e-3)
        shifts = centre - mean * gains
        weights, vectors = weights * gains[:, None], [shifts]
    for array in (*vectors, weights):
        file.write(array.astype("<f4").tobytes())
    y = y * gains[:, None].astype(np.float32) + shifts[:, None].astype(np.float32)
    return y.reshape(filters, *patches.shape[3:])


def head_statistics(layer, standard):
    """The spread and the centre of each channel: boxes near their anchors, few objects, a class or two for each."""
    classes = int(layer["classes"])
    objectness = 2 * standard.reshape(-1, 5 + classes, standard.shape[1])[:, 4]
    level = np.sort(objectness, axis=None)[-min(OBJECTS, objectness.size // 4)]
    spread = [1, 1, 0.3, 0.3, 2, *[4] * classes]
    centre = [0, 0, 0, 0, -level, *[1 - 2.5 * np.log(classes)] * classes]
    return np.resize(spread, len(standard)), np.resize(centre, len(standard))


if __name__ == "__main__":
    cfg_path, weights_path, *photo = sys.argv[1:]
    write_weights(cfg_path, weights_path, np.asarray(Image.open(photo[0]).convert("RGB")) if photo else None)
