"""A spin-waiting thread pool, which runs each kernel call of a training step in parallel.

A kernel call lasts about 100 microseconds, too short to wake a sleeping thread for. So while the
pool is active its workers poll a task table in shared memory, one slot each. The caller posts a
task in every slot, runs its own, and then runs any task that no worker has started: a busy CPU
slows a call down but cannot stall it.
"""

import contextlib
import threading
from collections.abc import Iterator

import numpy as np
from llvmlite import binding
from numba import int64, types

from paravec_jax.runtime.native import njit
from paravec_jax.sparse.cpu.intrinsics import acquire, call, exchange, pointer, release, symbol

_SLOT_COUNT = 256
_SLOT_STRIDE = 16  # words between slots, so that no two share a cache line
_LOCK, _KERNEL, _FRAME, _THREAD_COUNT = range(4)
_IDLE, _PENDING, _RUNNING = range(3)
_POLLS_BEFORE_SLEEP = 20_000

_TASK_TABLE = np.zeros(_SLOT_STRIDE * _SLOT_COUNT, np.int64)
# A symbol, unlike an address, keeps the compiled code cacheable.
binding.add_symbol("paravec_task_table", _TASK_TABLE.ctypes.data)
_yield = types.ExternalFunction("sched_yield", types.int32())
_sleep = types.ExternalFunction("usleep", types.int32(types.uint32))


@njit()
def run_parallel(kernel: int, frame: int, thread_count: int) -> None:
    """Runs `kernel(frame, thread_index, thread_count)` for each index, on the pool."""
    tasks = symbol("paravec_task_table")
    if not 1 < thread_count <= _SLOT_COUNT or not exchange(tasks, _LOCK, 0, 1):
        for thread_index in range(thread_count):
            call(kernel, frame, thread_index, thread_count)
        return
    tasks[_KERNEL], tasks[_FRAME], tasks[_THREAD_COUNT] = kernel, frame, thread_count
    for thread_index in range(1, thread_count):
        release(tasks, thread_index * _SLOT_STRIDE, _PENDING)
    call(kernel, frame, 0, thread_count)
    for thread_index in range(1, thread_count):
        _try_run_task(tasks, thread_index)
    for thread_index in range(1, thread_count):
        while acquire(tasks, thread_index * _SLOT_STRIDE) != _IDLE:
            _yield()
    release(tasks, _LOCK, 0)


@njit()
def _try_run_task(tasks: np.ndarray, thread_index: int) -> bool:
    slot = thread_index * _SLOT_STRIDE
    if acquire(tasks, slot) != _PENDING or not exchange(tasks, slot, _PENDING, _RUNNING):
        return False
    call(tasks[_KERNEL], tasks[_FRAME], thread_index, tasks[_THREAD_COUNT])
    release(tasks, slot, _IDLE)
    return True


@njit(nogil=True)
def _poll_tasks(thread_index: int, stop: int) -> None:
    poll_count = 0
    while not acquire(pointer(stop, int64), 0):
        poll_count = (
            0 if _try_run_task(symbol("paravec_task_table"), thread_index) else poll_count + 1
        )
        if poll_count < _POLLS_BEFORE_SLEEP:
            _yield()
        else:
            _sleep(200)


@contextlib.contextmanager
def start_thread_pool(thread_count: int) -> Iterator[None]:
    """Runs the workers for kernel calls that use `thread_count` threads."""
    stop = np.zeros(1, np.int64)
    workers = [
        threading.Thread(target=_poll_tasks, args=(thread_index, stop.ctypes.data), daemon=True)
        for thread_index in range(1, min(thread_count, _SLOT_COUNT))
    ]
    try:
        for worker in workers:
            worker.start()
        yield
    finally:
        stop[0] = 1
        for worker in filter(threading.Thread.is_alive, workers):
            worker.join()
