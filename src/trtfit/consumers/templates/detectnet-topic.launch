<launch>
  <!-- Runs this bundle's model on a topic of sensor_msgs/Image. Keep this file in the bundle's folder. -->
  <arg name="image_topic"/>
  <arg name="threshold" default="{{ threshold }}"/>

{% if ros == 1 %}
  <node pkg="ros_deep_learning" type="detectnet" name="detectnet" output="screen">
    <remap from="~image_in" to="$(arg image_topic)"/>
    <param name="threshold" value="$(arg threshold)"/>
{% else %}
  <node pkg="ros_deep_learning" exec="detectnet" output="screen">
    <remap from="image_in" to="$(var image_topic)"/>
    <param name="threshold" value="$(var threshold)"/>
{% endif %}
    <param name="model_path" value="$(dirname)/model.onnx"/>
    <param name="class_labels_path" value="$(dirname)/{{ labels }}"/>
    <param name="input_blob" value="input_0"/>
    <param name="output_cvg" value="scores"/>
    <param name="output_bbox" value="boxes"/>
  </node>
</launch>
