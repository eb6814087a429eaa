<launch>
  <!-- Runs this bundle's model in ros_deep_learning's detectnet node. Keep this file in the bundle's folder. -->
  <arg name="input" default="csi://0"/>
  <arg name="output" default="display://0"/>
  <arg name="threshold" default="{{ threshold }}"/>

  <include file="$({{ 'find' if ros == 1 else 'find-pkg-share' }} ros_deep_learning)/launch/detectnet.ros{{ ros }}.launch">
{% for name in ("input", "output", "threshold") %}
    <arg name="{{ name }}" value="$({{ 'arg' if ros == 1 else 'var' }} {{ name }})"/>
{% endfor %}
    <arg name="model_path" value="$(dirname)/model.onnx"/>
    <arg name="class_labels_path" value="$(dirname)/{{ labels }}"/>
    <arg name="input_blob" value="input_0"/>
    <arg name="output_cvg" value="scores"/>
    <arg name="output_bbox" value="boxes"/>
  </include>
</launch>
