"""Measures the time of compilation and of XLA programs, and the work of the CPU kernels."""

import collections
import contextlib
import ctypes
import time
from collections.abc import Callable, Iterator
from unittest import mock

import jax
import numpy as np
from numba.core.ccallback import CFunc

from paravec_jax.runtime.compilation import Program
from paravec_jax.runtime.native import njit
from paravec_jax.sparse.cpu import ffi
from paravec_jax.sparse.cpu.ffi import get_ints, get_operand_count, get_size

type Totals = collections.defaultdict[str, float]

_KERNEL_TYPE = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


def _add_timer[**P, Result](
    totals: Totals, name: str, function: Callable[P, Result]
) -> Callable[P, Result]:
    def call(*args: P.args, **kwargs: P.kwargs) -> Result:
        start_time = time.perf_counter()
        result = function(*args, **kwargs)
        totals[name] += time.perf_counter() - start_time
        return result

    return call


@contextlib.contextmanager
def time_programs() -> Iterator[Totals]:
    """The seconds of "compilation", with tracing, and of "programs", in a job on one thread."""
    totals = collections.defaultdict[str, float](float)
    run_compiled = _add_timer(totals, "programs", lambda f, args: jax.block_until_ready(f(*args)))

    def run_program(program: Program[object], *args: object) -> object:
        return run_compiled(program._get_compiled(args), args)

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(Program, "__call__", run_program))
        for name in ("_load", "_compile_and_store", "get_output_shapes"):
            timed = _add_timer(totals, "compilation", getattr(Program, name))
            stack.enter_context(mock.patch.object(Program, name, timed))
        yield totals


@njit()
def _count_listed_work(frame: int, first_operand: int, stop_operand: int) -> tuple[int, int]:
    """Two operations for each element of a listed row, and the bytes of the distinct rows."""
    row_count, width = get_size(frame, 0, 0), get_size(frame, 0, 1)
    is_seen, entry_count, distinct_count = np.zeros(row_count, np.bool_), 0, 0
    for operand in range(first_operand, stop_operand, 2):
        ids = get_ints(frame, operand)
        for n in range(get_size(frame, operand, 0) * get_size(frame, operand, 1)):
            if 0 <= ids[n] < row_count:
                entry_count += 1
                distinct_count += not is_seen[ids[n]]
                is_seen[ids[n]] = True
    return 2 * entry_count * width, 4 * distinct_count * width


def _count_call_work(kernel_name: str, frame: int) -> tuple[int, int]:
    if kernel_name.startswith("make_shared_sum"):
        return 2 * get_size(frame, 1, 0) * get_size(frame, 1, 1) * get_size(frame, 0, 1), 0
    if kernel_name.startswith("make_group"):  # for `make_add`, which reads and writes those rows
        operation_count, byte_count = _count_listed_work(frame, 2, get_operand_count(frame))
        return operation_count, 2 * byte_count
    return (0, 0) if kernel_name.startswith("make_add") else _count_listed_work(frame, 1, 2)


def count_kernel_work(job: Callable[[], object]) -> Totals:
    """The "operations" and the table "bytes" of a `job` on one thread, which has run before."""
    totals = collections.defaultdict[str, float](float)

    def add_counter(compiled: CFunc) -> Callable[[int, int, int], None]:
        kernel, name = _KERNEL_TYPE(compiled.address), compiled.__qualname__

        def run_kernel(frame: int, thread_index: int, thread_count: int) -> None:
            kernel(frame, thread_index, thread_count)
            operation_count, byte_count = _count_call_work(name, frame)
            totals["operations"] += operation_count
            totals["bytes"] += byte_count

        return run_kernel

    callbacks = [_KERNEL_TYPE(add_counter(compiled)) for compiled in ffi._compiled.values()]
    addresses = ffi._REGISTRY[2::2][: len(callbacks)]
    original_addresses = addresses.copy()
    addresses[:] = [ctypes.cast(callback, ctypes.c_void_p).value or 0 for callback in callbacks]
    try:
        job()
    finally:
        addresses[:] = original_addresses
    return totals
