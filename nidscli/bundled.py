"""Where the shipped models and samples lie: inside the package in a wheel, beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE.parent if (_PACKAGE.parent / "pyproject.toml").is_file() else _PACKAGE / "data"
MODELS = _ROOT / "models"
SAMPLES = _ROOT / "samples"
