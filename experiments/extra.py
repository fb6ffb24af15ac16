"""Importing this module exits with a remedy unless the `experiments` extra is installed."""

import importlib.util
import sys

_MODULE_NAMES = "matplotlib", "ml_collections", "submitit", "tensorboardX"

if missing_names := [name for name in _MODULE_NAMES if importlib.util.find_spec(name) is None]:
    sys.exit(
        f"error: the experiments need {', '.join(missing_names)}. "
        'Install the experiments extra: pip install -e ".[experiments]"'
    )
