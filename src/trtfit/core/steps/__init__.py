"""What the steps around a network mean, in NumPy. Every graph and kernel is held to these."""
