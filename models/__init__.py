"""Networks, data sets, training and evaluation."""

import detector  # noqa: F401 (turns telemetry off before a module here loads ONNX Runtime)
