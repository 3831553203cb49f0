"""One switch: what it can do, what its tables should hold, and its rules."""
