"""The machine that a measurement is made on."""

import contextlib
import platform
import re
from pathlib import Path

import joblib

CORE_COUNT = joblib.cpu_count()
SOURCE_ROOT = Path(__file__).parents[1]
"""The directory that has `experiments` and `configs`: the checkout, or site-packages."""


def describe_hardware() -> str:
    """The core count and the processor model."""
    names = [platform.machine()]
    with contextlib.suppress(OSError):
        names += re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{CORE_COUNT} core{'s' * (CORE_COUNT > 1)} of {names[-1]}"
