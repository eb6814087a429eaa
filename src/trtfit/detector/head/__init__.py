"""A head is data: its description, the binding of that to a network, and its two decoders."""
