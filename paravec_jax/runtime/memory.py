"""How much memory is available, and the errors for a job that needs more."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import jax
import psutil

from paravec_jax.errors import ParavecError

_PROCESS_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _iterate_cgroup_limits() -> Iterator[int]:
    """The memory limits of this process's cgroup and of its ancestors, in cgroup v1 or v2."""
    with contextlib.suppress(OSError):
        for line in _PROCESS_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            group = Path(path.lstrip("/"))
            for directory in (group, *group.parents):
                with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                    yield int((_CGROUP_ROOT / controllers / directory / name).read_text())


def _iterate_limits() -> Iterator[tuple[int, int]]:
    """The bytes, and the used bytes, of the machine and of this process's cgroups and rlimits."""
    process, machine = psutil.Process(), psutil.virtual_memory()
    used = process.memory_info()
    yield machine.total, machine.total - machine.available
    yield from ((limit, used.rss - used.shared) for limit in _iterate_cgroup_limits())
    if psutil.LINUX:
        for resource, used_bytes in ((psutil.RLIMIT_DATA, used.data), (psutil.RLIMIT_AS, used.vms)):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield limit, used_bytes


def get_total_host_bytes() -> int:
    """The lowest limit on this process's memory. It is the same in every run."""
    return min(limit for limit, _ in _iterate_limits())


def get_available_host_bytes() -> int:
    """What this process can still allocate."""
    return min(limit - used_bytes for limit, used_bytes in _iterate_limits())


def get_device_bytes() -> int | None:
    """The memory of one accelerator, or None on a CPU."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


def check_memory(job: str, remedy: str, *, device_bytes: float, host_bytes: float = 0) -> None:
    """Raises `ParavecError` if `job` needs more than is available. A CPU's device is the host."""
    device_limit = get_device_bytes()
    host_bytes += 0 if device_limit else device_bytes
    needs = [("this process", host_bytes, get_available_host_bytes())]
    needs += [("each device", device_bytes, device_limit)] if device_limit else []
    for location, needed_bytes, available_bytes in needs:
        if needed_bytes > available_bytes:
            raise ParavecError(
                f"{job} needs about {needed_bytes / 1e9:.1f} GB in {location}, which has "
                f"{available_bytes / 1e9:.1f} GB available. {remedy}"
            )


@contextlib.contextmanager
def translate_memory_errors(job: str, remedy: str) -> Iterator[None]:
    """Turns XLA's out-of-memory error into a `ParavecError` that ends with `remedy`."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise ParavecError(f"{job} ran out of device memory. {remedy}") from error
