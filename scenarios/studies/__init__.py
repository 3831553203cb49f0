"""Measurements in the lab that are too long for tests: `python -m scenarios.studies`."""
