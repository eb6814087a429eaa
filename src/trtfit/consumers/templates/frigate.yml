detectors:
  onnx:
    type: onnx

model:
  # Not a YOLO-NAS, but it gives its detections in the same rows.
  model_type: yolonas
  path: {{ folder }}/model.onnx
  labelmap_path: {{ folder }}/{{ labels }}
  width: {{ spec.width }}
  height: {{ spec.height }}
  input_tensor: nchw
  input_pixel_format: rgb
  input_dtype: float
