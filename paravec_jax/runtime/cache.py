"""Keeps compiled programs in the user's cache directory, for other processes.

JAX's own cache is a global setting, and needs a program to be traced before it can find it.
"""

import contextlib
import functools
import hashlib
import importlib.util
import os
import pickle
import sys
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path

import jax
from jax.experimental import serialize_executable
from llvmlite import binding

from paravec_jax.runtime import startup

_MAX_BYTES = 2**28
_SUFFIX = ".program"
_TRACED_PACKAGES = "jax", "jaxlib", "flax", "optax"

prerequisites: list[Callable[[], object]] = []
"""Picklable calls that this process has made for its programs, and that another must repeat."""


def _get_directory() -> Path | None:
    if not jax.config.jax_enable_compilation_cache:
        return None
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "paravec")


@functools.cache
def _describe_installation() -> str:
    """The code that traces, compiles and runs a program, and the processor."""
    specs = map(importlib.util.find_spec, _TRACED_PACKAGES)
    paths = [Path(spec.origin) for spec in specs if spec and spec.origin]
    paths += sorted(Path(__file__).parents[1].rglob("*.py"))
    files = [(str(path), path.stat().st_mtime_ns) for path in paths]
    processor = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    device = jax.local_devices()[0]
    platform = device.device_kind, device.client.platform_version, os.environ.get("XLA_FLAGS")
    return repr([sys.version, files, processor, platform])


def compute_key(*parts: object) -> str:
    """The key of the program that the reprs of `parts` identify, under JAX's present settings."""
    description = repr([_describe_installation(), sorted(jax.config.values.items()), parts])
    return hashlib.sha256(description.encode()).hexdigest()


def load_program(key: str, device: jax.Device) -> jax.stages.Compiled | None:
    """None if the program is missing or damaged, or if another user could have written it."""
    if not (directory := _get_directory()):
        return None
    try:
        with (directory / f"{key}{_SUFFIX}").open("rb") as file:
            if hasattr(os, "getuid") and os.fstat(file.fileno()).st_uid not in (0, os.getuid()):
                return None
            calls, (executable, in_tree, out_tree) = pickle.loads(zlib.decompress(file.read()))
    except (OSError, zlib.error):  # zlib verifies a checksum
        return None
    for call in calls:
        call()
    return serialize_executable.deserialize_and_load(
        executable, in_tree, out_tree, device.client, [device]
    )


def _remove_oldest_programs(directory: Path) -> None:
    statuses = {path: path.stat() for path in directory.glob(f"*{_SUFFIX}*")}
    total_bytes = 0
    for path in sorted(statuses, key=lambda path: -statuses[path].st_mtime):
        if (total_bytes := total_bytes + statuses[path].st_size) > _MAX_BYTES:
            path.unlink()


def store_program(key: str, program: jax.stages.Compiled) -> None:
    """Stores it atomically, unless the cache is unwritable or the program is not serializable."""
    if not (directory := _get_directory()):
        return
    with contextlib.suppress(OSError, pickle.PicklingError, jax.errors.JaxRuntimeError):
        calls = prerequisites if startup.is_standalone else []  # tracing repeats them
        content = pickle.dumps((calls, serialize_executable.serialize(program)))
        directory.mkdir(0o700, parents=True, exist_ok=True)
        descriptor, temporary_path = tempfile.mkstemp(f"{_SUFFIX}-partial", dir=directory)
        with open(descriptor, "wb") as file:
            file.write(zlib.compress(content, 1))
        os.replace(temporary_path, directory / f"{key}{_SUFFIX}")
        _remove_oldest_programs(directory)
