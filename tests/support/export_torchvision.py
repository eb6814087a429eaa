"""Run by a Python that has torchvision: exports one of its detectors with random weights, and its own answers.

    python export_torchvision.py NAME FOLDER PICTURE [--opset N]

FOLDER gets model.onnx, probe.png and reference.json. All but the `full` models are thinned.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torchvision.models import detection, resnet
from torchvision.models.detection import anchor_utils, backbone_utils, faster_rcnn, mask_rcnn
from torchvision.ops import MultiScaleRoIAlign
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

CLASSES, WIDTH = 6, 16
SMALL = {"min_size": 150, "max_size": 250}


def stages(*widths):
    def block(before, after):
        return nn.Sequential(nn.Conv2d(before, after, 3, 2, 1), nn.BatchNorm2d(after), nn.ReLU())

    return nn.Sequential(*map(block, (3, *widths), widths))


def pyramid(levels, extra=None, width=WIDTH):
    names = {str(5 - levels + level): str(level) for level in range(levels)}
    return backbone_utils.BackboneWithFPN(stages(8, 8, 16, 16, 16), names, [8, 16, 16, 16][-levels:], width, extra)


def box_head(size=7):
    head = faster_rcnn.TwoMLPHead(WIDTH * size * size, 24)
    return {"box_head": head, "box_predictor": faster_rcnn.FastRCNNPredictor(24, CLASSES)}


def one_level():
    backbone = stages(8, 8, 16, WIDTH)
    backbone.out_channels = WIDTH
    anchors = anchor_utils.AnchorGenerator(((32, 64, 128),), ((0.5, 1.0, 2.0),))
    pool = MultiScaleRoIAlign(["0"], 5, 1)
    return detection.FasterRCNN(backbone, rpn_anchor_generator=anchors, box_roi_pool=pool, **box_head(5), **SMALL)


def thin_resnet():
    """The usual Faster R-CNN's anchors and 1000 proposals, on a ResNet with one narrow block in each stage."""
    widths, body = (8, 16, 32, 64), resnet.resnet18()
    body.conv1, body.bn1, body.inplanes = nn.Conv2d(3, 8, 7, 2, 3, bias=False), nn.BatchNorm2d(8), 8
    for number, width in enumerate(widths, 1):
        setattr(body, f"layer{number}", body._make_layer(resnet.BasicBlock, width, 1, min(number, 2)))
    backbone = backbone_utils.BackboneWithFPN(body, {f"layer{n + 1}": str(n) for n in range(4)}, list(widths), 32)
    heads = {"box_head": faster_rcnn.TwoMLPHead(32 * 7 * 7, 64), "box_predictor": faster_rcnn.FastRCNNPredictor(64, 4)}
    return detection.FasterRCNN(backbone, **heads, min_size=320, max_size=320)


def masks():
    heads = {"mask_head": mask_rcnn.MaskRCNNHeads(WIDTH, (WIDTH,), 1)}
    heads["mask_predictor"] = mask_rcnn.MaskRCNNPredictor(WIDTH, WIDTH, CLASSES)
    caps = {"rpn_pre_nms_top_n_test": 200, "rpn_post_nms_top_n_test": 120, "box_detections_per_img": 30}
    return detection.MaskRCNN(pyramid(4), **box_head(), **heads, **caps, min_size=300, max_size=500)


def fcos():
    backbone = pyramid(3, LastLevelP6P7(32, 32), 32)
    head = detection.fcos.FCOSHead(32, 1, CLASSES, 1)  # its GroupNorm has 32 groups
    return detection.FCOS(backbone, CLASSES, head=head, topk_candidates=40, **SMALL)


def ssd():
    backbone = stages(8, 8, 16, WIDTH)
    anchors = anchor_utils.DefaultBoxGenerator([[2]], scales=[0.2, 0.5])
    head = detection.ssd.SSDHead([WIDTH], [4], CLASSES)
    return detection.ssd.SSD(backbone, anchors, (160, 128), CLASSES, head=head, topk_candidates=12)


def full(name, **options):
    return lambda: getattr(detection, name)(weights=None, weights_backbone=None, **options)


MODELS = {
    "one-level": one_level,
    "masks": masks,
    "faster": thin_resnet,
    "fcos": fcos,
    "ssd": ssd,
    "full-faster": full("fasterrcnn_resnet50_fpn"),
    "full-faster-v2": full("fasterrcnn_resnet50_fpn_v2", min_size=320),
    "full-faster-mobile": full("fasterrcnn_mobilenet_v3_large_320_fpn"),
    "full-masks": full("maskrcnn_resnet50_fpn", min_size=320),
    "full-keypoints": full("keypointrcnn_resnet50_fpn", min_size=320),
    "full-retinanet": full("retinanet_resnet50_fpn_v2", min_size=320),
    "full-fcos": full("fcos_resnet50_fpn", min_size=320),
    "full-ssd": full("ssd300_vgg16"),
}
# By the end of a last layer's name, the mean and the deviation that its outputs are brought to.
LAST_LAYERS = {
    "rpn.head.cls_logits": (-1, 1.5),
    "cls_logits": (-4.5, 1.2),
    "cls_score": (0, 1.3),
    "bbox_ctrness": (0, 1),
    "rpn.head.bbox_pred": (0, 0.3),
    "bbox_pred": (0, 1),
    "bbox_reg": (0.8, 0.5),
    "mask_fcn_logits": (0.5, 2),
}


def make(name, picture):
    """The model, with its layers scaled on the picture [3, height, width] so that it detects things."""
    torch.manual_seed(0)
    model = MODELS[name]().eval()
    hooks = []
    for path, layer in model.named_modules():
        if isinstance(layer, nn.Conv2d | nn.Linear | nn.ConvTranspose2d):
            aim = next((aim for end, aim in LAST_LAYERS.items() if path.endswith(end)), (0, 1))
            hooks.append(layer.register_forward_hook(scaler(*aim, "cls_score" in path, set())))
    with torch.no_grad():
        model([picture])
    for hook in hooks:
        hook.remove()
    return model


def scaler(mean, deviation, has_background, done):
    def hook(layer, inputs, output):
        if done or not output.numel():
            return None
        done.add(layer)
        factor = deviation / output.std() * (1.5 if has_background and output.shape[1] > CLASSES else 1)
        layer.weight *= factor
        if layer.bias is not None:
            by_channel = output.transpose(0, 1).flatten(1)  # a map of a few cells would be left with only rounding
            layer.bias.copy_((layer.bias - by_channel.mean(1) * (by_channel.shape[1] > 30)) * factor + mean)
            layer.bias[0] += 3 * has_background
        return layer.forward(*inputs)

    return hook


def answers(model, picture):
    with torch.no_grad():
        (found,) = model([picture])
    records = []
    for index in np.flatnonzero(found["scores"].numpy() > 0.3):
        box, score, label = (found[key][index].tolist() for key in ("boxes", "scores", "labels"))
        records.append({"box": [round(edge, 3) for edge in box], "score": round(score, 6), "class_id": label})
        if "masks" in found:
            records[-1]["mask"] = {
                "size": list(picture.shape[1:]),
                "counts": run_lengths(found["masks"][index, 0] > 0.5),
            }
    return records


def run_lengths(mask):
    from pycocotools.mask import encode

    return encode(np.asfortranarray(mask.numpy().astype(np.uint8)))["counts"].decode()


def as_tensor(image):
    return torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255


def export(model, picture, path, opset=11):
    torch.onnx.export(model, ([picture],), str(path), opset_version=opset, dynamo=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", choices=MODELS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("picture")
    parser.add_argument("--opset", type=int, default=11)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    image = Image.open(args.picture).convert("RGB")
    image.save(args.folder / "probe.png")
    model = make(args.name, as_tensor(image))
    reference = {"score_threshold": 0.3, "images": {"probe.png": answers(model, as_tensor(image))}}
    (args.folder / "reference.json").write_text(json.dumps(reference) + "\n")
    export(model, as_tensor(image), args.folder / "model.onnx", args.opset)


if __name__ == "__main__":
    main()
