"""Timing and memory measurement. It also runs in gensim's environment, which has no JAX."""

import contextlib
import multiprocessing
import os
import re
import resource
import statistics
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

Result = dict[str, float]


def get_peak_megabytes() -> float:
    """The peak resident memory of this process."""
    with contextlib.suppress(OSError):  # on Linux, getrusage would include the parent's peak
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def log_result(name: str, settings: object, result: Result) -> Result:
    """Prints `result` to standard error, and returns it."""
    rounded = {key: round(float(value), 4) for key, value in result.items()}
    print(name, settings, rounded, file=sys.stderr)
    return result


@contextlib.contextmanager
def use_empty_cache() -> Iterator[None]:
    """The processes that start in this block find no programs that earlier ones compiled."""
    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch.dict(os.environ, XDG_CACHE_HOME=directory),
    ):
        yield


def call_in_new_process[T](function: Callable[..., T], *args: object, **kwargs: object) -> T:
    """With an empty cache, so that the compilation and the memory of `function` are measured."""
    with use_empty_cache(), ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args, **kwargs).result()


def run_isolated(function: Callable[..., Result], *args: object, **kwargs: object) -> Result:
    """`call_in_new_process`, which also logs the result."""
    return log_result(function.__name__, kwargs, call_in_new_process(function, *args, **kwargs))


def use_one_core() -> None:
    """Confines this process, and the threads that it starts, to one core."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def print_tables[Settings](
    tables: Iterable[Callable[[Settings], Iterable[str]]], settings: Settings
) -> None:
    """Prints the docstring of each function, and then the lines that it gives."""
    for table in tables:
        print(f"\n{table.__doc__}\n")
        for line in table(settings):
            print(line, flush=True)


def compute_medians(runs: Iterable[Result]) -> Result:
    """Of each measurement."""
    results = list(runs)
    return {key: statistics.median(result[key] for result in results) for key in results[0]}


@contextlib.contextmanager
def record_seconds(
    result: Result, name: str, clock: Callable[[], float] = time.perf_counter
) -> Iterator[None]:
    """Stores the duration of the block as `result[name]`."""
    start_time = clock()
    yield
    result[name] = clock() - start_time


def measure_median_seconds[Item](
    function: Callable[[Item], object], items: Sequence[Item]
) -> float:
    """The median duration of `function(item)`."""
    remaining = iter(items)  # one timer, as making one compiles code and so empties the caches
    seconds = timeit.repeat(lambda: function(next(remaining)), number=1, repeat=len(items))
    return statistics.median(seconds)
