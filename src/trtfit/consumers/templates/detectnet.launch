{% set use = "arg" if ros == 1 else "var" %}
{# In Melodic, `pass_all_args` fails on any argument that the included file lacks. #}
{% set passed = {
  "input": "csi://0", "input_width": 0, "input_height": 0, "input_codec": "unknown", "input_loop": 0,
  "output": "display://0", "output_codec": "unknown", "output_bitrate": 0, "threshold": threshold,
} %}
<launch>
  <!-- Runs this bundle's model on a camera or a video. Keep this file in the bundle's folder. -->
{% for name, default in passed.items() %}
  <arg name="{{ name }}" default="{{ default }}"/>
{% endfor %}
  <!-- Taken here, since inside the include it would be the included file's folder. -->
  <{{ "arg" if ros == 1 else "let" }} name="trtfit_bundle" value="$(dirname)"/>

  <include file="$({{ 'find' if ros == 1 else 'find-pkg-share' }} ros_deep_learning)/launch/detectnet.ros{{ ros }}.launch">
{% for name in passed %}
    <arg name="{{ name }}" value="$({{ use }} {{ name }})"/>
{% endfor %}
    <arg name="model_path" value="$({{ use }} trtfit_bundle)/model.onnx"/>
    <arg name="class_labels_path" value="$({{ use }} trtfit_bundle)/{{ labels }}"/>
    <arg name="input_blob" value="input_0"/>
    <arg name="output_cvg" value="scores"/>
    <arg name="output_bbox" value="boxes"/>
  </include>
</launch>
