"""Benchmarks: Floodwall and a baseline side by side, in one run on one machine."""
