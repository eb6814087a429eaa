"""FP16 and INT8. Nodes whose names begin with `FP32_PREFIX` are left in FP32 by all of it."""
