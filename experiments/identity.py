"""What decides a run's result beside its config: its data and the code."""

import functools
import hashlib
from pathlib import Path

import paravec_jax
from experiments.machine import SOURCE_ROOT

type Identity = dict[str, str]

# Launchers, reports and configs change no result of a given config.
_EXPERIMENT_SOURCE_PATTERNS = "data/*.py", "tasks/*.py", "probes.py", "runs.py"


@functools.cache
def describe_code_version() -> str:
    """The package's version and a checksum of the source files, which changes with every edit."""
    paths = sorted(Path(paravec_jax.__file__).parent.rglob("*.py"))
    for pattern in _EXPERIMENT_SOURCE_PATTERNS:
        paths += sorted((SOURCE_ROOT / "experiments").glob(pattern))
    digest = hashlib.sha256(b"\0".join(path.read_bytes() for path in paths))
    return f"{paravec_jax.__version__}+{digest.hexdigest()[:12]}"


@functools.cache
def _compute_file_checksum(path: Path, size: int, change_time: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_identity(data_checksum: str, word_vectors: str | Path | None) -> Identity:
    """The content of `identity.json`."""
    identity = {"data": data_checksum, "code": describe_code_version()}
    if word_vectors:
        status = (path := Path(word_vectors).resolve()).stat()
        identity["word_vectors"] = _compute_file_checksum(path, status.st_size, status.st_ctime_ns)
    return identity
