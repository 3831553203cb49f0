"""Captures, flows, images and inference."""

import os

# ONNX Runtime reports to its maker unless it finds this as it loads. Children inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
