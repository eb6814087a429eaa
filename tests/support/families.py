"""A real model of each family that has a reference, by the name of its bundle in the GPU tests."""

import os

FAMILIES = {
    "mobilenet3": "tf1_ssdlite_mobilenet_v3_small/model_opset13.onnx",
    "mobilenet2": "tf2_ssd_mobilenet_v2_320/model_opset13.onnx",
    "resnet": "tf2_ssd_resnet50_v1_fpn_640/model_opset11.onnx",
    "efficientdet": "tf2_efficientdet_d0/model_opset13.onnx",
    "yolov3": "tf1_yolov3_frozen/frozen_darknet_yolov3_model.pb",
    "yolov4": "torch_yolov4_dynamic/yolov4_-1_3_416_416_dynamic.onnx",
    "yolov5": "onnx_yolov5n/yolov5n.onnx",
    "yolov8": "onnx_yolov8/yolov8n-thin.onnx",
    "yolov10": "onnx_yolov10/yolov10n-thin.onnx",
    "dfine": "dfine_two_input/dfine-thin.onnx",
    "slim": "onnx_ultraface_slim_raw/version-slim-320_without_postprocessing.onnx",
    "yunet": "onnx_yunet/yunet_n_320_320.onnx",
    "nanodet": "onnx_nanodet_m/nanodet.onnx",
    "scrfd": "onnx_scrfd_500m/scrfd_500m_kps.onnx",
    "rfdetr": "rf_detr/rfdetr-nano.onnx",
    "ownnms": "ultralytics_nms/yolo11n-thin-nms.onnx",
    "seg": "ultralytics_seg/yolo11n-thin-seg.onnx",
    "pose": "ultralytics_pose/yolo11n-thin-pose.onnx",
    "obb": "ultralytics_obb/yolo11n-thin-obb.onnx",
    "ssdlite": "torchvision_ssdlite/ssdlite-thin.onnx",
    "retinanet": "torchvision_retinanet/retinanet-thin.onnx",
    "centernet": "tf2_centernet_mobilenet_v2_fpn/model_opset13.onnx",
    "fasterrcnn": "torchvision_faster_rcnn/faster_rcnn-thin.onnx",
    "inception": "tf1_faster_rcnn_inception_v2/model_opset11.onnx",
    "maskrcnn": "torchvision_mask_rcnn/mask_rcnn-thin.onnx",
}
WITH_EXTRAS = ("seg", "pose", "obb", "yunet", "maskrcnn")
OWN_EXPORTS = ("tensorflow-masks", "tensorflow-pose", "torchvision-fcos")  # in tests/data/zoo


def taking_turns(models, targets):
    """Each model with one of the targets; with every one, if TRTFIT_TEST_ALL_TARGETS is set."""
    if os.environ.get("TRTFIT_TEST_ALL_TARGETS"):
        return [(model, target) for model in models for target in targets]
    return [(model, targets[number % len(targets)]) for number, model in enumerate(models)]
