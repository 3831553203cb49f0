"""The network that judges windows, its data and its training."""
