"""Captures and frames: bytes to packet rows, and back."""
