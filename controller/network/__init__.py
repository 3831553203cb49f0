"""The switches, without I/O: bytes and the time go in, and messages come out."""
