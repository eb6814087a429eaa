"""Exports facebook/detr-resnet-50 three ways, and records what Transformers itself finds in a picture.

python export_detr.py PICTURE FOLDER    # needs torch, transformers, timm and onnxscript
"""

import json
import sys
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoImageProcessor, DetrForObjectDetection

NAME = "facebook/detr-resnet-50"


class Outputs(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, pixel_values, pixel_mask=None):
        outputs = self.model(pixel_values, pixel_mask)
        return outputs.logits, outputs.pred_boxes, outputs.last_hidden_state


def main(picture_path, folder):
    model, processor = DetrForObjectDetection.from_pretrained(NAME).eval(), AutoImageProcessor.from_pretrained(NAME)
    model.config.save_pretrained(folder)
    picture = Image.open(picture_path)
    inputs = processor(images=picture, do_resize=False, return_tensors="pt")
    with torch.no_grad():
        (found,) = processor.post_process_object_detection(model(**inputs), target_sizes=[picture.size[::-1]])
    detections = [
        {"box": box, "score": score, "label": model.config.id2label[label]}
        for box, score, label in zip(*(found[key].tolist() for key in ("boxes", "scores", "labels")), strict=True)
    ]
    (folder / "found.json").write_text(json.dumps(sorted(detections, key=lambda each: -each["score"])))

    pixels, mask, wrapped = inputs["pixel_values"], inputs["pixel_mask"], Outputs(model).eval()
    torch.onnx.export(wrapped, (pixels,), folder / "static.onnx", opset_version=17, dynamo=False)
    torch.onnx.export(wrapped, (pixels,), folder / "dynamo.onnx")
    free = {"pixel_values": dict(enumerate("nchw")), "pixel_mask": dict(enumerate("nhw"))}
    options = {"input_names": list(free), "dynamic_axes": free, "opset_version": 14, "dynamo": False}
    torch.onnx.export(wrapped, (pixels, mask), folder / "dynamic.onnx", **options)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
