"""What is known of Jetsons and of TensorRT's versions, as tables."""
