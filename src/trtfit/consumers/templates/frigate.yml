# For Frigate 0.15 and later. Merge these blocks into its config.yml.
detectors:
  onnx:
    type: onnx
{% if by_tensorrt %}
    device: Tensorrt # spelt just so, or the model runs on CUDA alone
{% endif %}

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
{% if attributes_off %}
  attributes_map: {} # or Frigate takes a face for a part of a person, and a license_plate for a part of a car
{% endif %}

objects:
  # Frigate ignores every label that is not listed. Delete those that you do not want.
  track:
{% for label in tracked %}
    - {{ label }}
{% endfor %}
