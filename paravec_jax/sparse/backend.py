"""Which implementation the sparse products use while a function is traced.

Every implementation computes the same function of plain arrays, so the choice affects only speed
and rounding. Outside `use_backend` the products are plain JAX.
"""

import contextlib
import contextvars
import dataclasses
from collections.abc import Iterator

from paravec_jax.runtime import devices
from paravec_jax.sparse.cpu import ffi


@dataclasses.dataclass(frozen=True)
class Backend:
    """The default is plain JAX, to which every transformation applies."""

    use_cpu_kernels: bool = False
    thread_count: int = 1  # of one kernel call
    use_fixed_point: bool = False  # to make scatter-adds deterministic on an accelerator


_current_backend = contextvars.ContextVar("sparse_backend", default=Backend())  # noqa: B039
get_backend = _current_backend.get


def choose_backend(thread_count: int = 1) -> Backend:
    """The fastest deterministic backend for the default device."""
    if devices.is_accelerator():
        return Backend(use_fixed_point=True)
    return (
        Backend(use_cpu_kernels=True, thread_count=thread_count)
        if ffi.is_available()
        else Backend()
    )


@contextlib.contextmanager
def use_backend(backend: Backend) -> Iterator[None]:
    """Selects `backend` for what this thread traces."""
    token = _current_backend.set(backend)
    try:
        yield
    finally:
        _current_backend.reset(token)
