"""Network forensics: files -> flows -> features -> graph windows -> scores -> findings -> report."""

import os

__version__ = "0.2.0"

# ONNX Runtime reads this when it is imported, and otherwise phones home. Child processes inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
