"""Where each job spends its time on one core, and how far that is from the core's limits."""

import functools
import statistics
import timeit
import warnings
from collections.abc import Callable, Iterator

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from experiments.benchmarks.classifier_tasks import load_data
from experiments.benchmarks.harness import call_in_new_process, use_one_core
from experiments.benchmarks.instrumentation import count_kernel_work, time_programs
from experiments.benchmarks.jobs import Settings
from experiments.benchmarks.modes import MAIN_MODE, MODES
from experiments.markdown import format_table_header, format_table_row
from paravec_jax import DANClassifier, ParagraphVectors
from paravec_jax.errors import UnknownTextWarning

_MODE_TEXT_COUNT, _SINGLE_TEXT_COUNT = 10_000, 300

type Operations = Iterator[tuple[str, Callable[[], object], int]]
"""Each description, with a function and the number of calls that it makes. They run in order."""


def _time_call(function: Callable[[], object], count: int) -> float:
    return statistics.median(timeit.repeat(function, number=1, repeat=count))


def _compute_limits(operation: Callable[[], object], call_count: int) -> dict[str, float]:
    """The seconds that the work of `operation` takes at each of the core's present rates."""
    matrix, table = np.ones((1024, 1024), np.float32), np.ones((2**17, 1024), np.float32)
    operation_rate = 2 * len(matrix) ** 3 / _time_call(lambda: matrix @ matrix, 15)
    byte_rate = table.nbytes / _time_call(lambda: table @ matrix[0], 9)
    add_one = jax.jit(lambda x: x + 1)
    call_seconds = _time_call(lambda: np.asarray(add_one(matrix[0, :4])), 999)
    totals = count_kernel_work(operation)
    return {
        "arithmetic": totals["operations"] / operation_rate,
        "memory": totals["bytes"] / byte_rate,
        "an XLA call": call_count * call_seconds,
    }


def _iterate_main_operations(settings: Settings) -> Operations:
    job, model = settings.load_job(), ParagraphVectors(n_jobs=1)
    singles = [[text] for text in job.test.texts[:_SINGLE_TEXT_COUNT]]
    yield "PV-DBOW: `fit`", lambda: model.fit(job.corpus), 1
    yield "PV-DBOW: `transform`", lambda: model.transform(job.test.texts), 1
    list(map(model.transform, singles))
    yield "PV-DBOW: one text", lambda: [*map(model.transform, singles)], len(singles)


def _iterate_mode_operations(mode: str, settings: Settings) -> Operations:
    model = ParagraphVectors(n_jobs=1, epochs=1).set_params(**MODES[mode].paravec)
    corpus = settings.load_job(_MODE_TEXT_COUNT).corpus
    yield f"{mode}: `fit`", lambda: model.fit(corpus), 1


def _iterate_classifier_operations(name: str, settings: Settings) -> Operations:
    (train, _, test, _), model = load_data(name, settings.data_dir), DANClassifier(n_jobs=1)
    singles = [[text] for text in test.texts[:_SINGLE_TEXT_COUNT]]
    yield f"classifier, {name}: `fit`", lambda: model.fit(train.texts, train.labels), 1
    list(map(model.predict, [test.texts, *singles]))
    yield f"classifier, {name}: `predict`", lambda: model.predict(test.texts), 1
    yield f"classifier, {name}: one text", lambda: [*map(model.predict, singles)], len(singles)


def _list_profile_rows(iterate: Callable[[Settings], Operations], settings: Settings) -> list[str]:
    warnings.simplefilter("ignore", UnknownTextWarning)
    use_one_core()
    rows = []
    with threadpool_limits(1):
        for description, operation, call_count in iterate(settings):
            with time_programs() as totals:
                seconds = timeit.timeit(operation, number=1)
            parts = totals["compilation"], totals["programs"]
            shares = (f"{100 * part / seconds:.0f}" for part in (*parts, seconds - sum(parts)))
            limits = _compute_limits(operation, call_count)
            name = max(limits, key=limits.__getitem__)
            ratios = (f"{part / limits[name]:.1f}" for part in (totals["programs"], seconds))
            milliseconds = 1e3 * seconds / call_count
            total = f"{milliseconds:,.0f}" if call_count == 1 else f"{milliseconds:.2f}"
            rows.append(format_table_row(description, total, *shares, name, *ratios))
    return rows


def profile_jobs(settings: Settings) -> Iterator[str]:
    """One run on one core. The other modes train for an epoch on 10,000 texts."""
    shares = "Compiling %", "Programs %", "Host %"
    yield format_table_header("Job", "ms", *shares, "Limit", "Programs / limit", "Job / limit")
    modes = (mode for mode in settings.modes if mode != MAIN_MODE)
    for iterate in (
        _iterate_main_operations,
        *(functools.partial(_iterate_mode_operations, mode) for mode in modes),
        *(functools.partial(_iterate_classifier_operations, n) for n in ("imdb", "banking77")),
    ):
        yield from call_in_new_process(_list_profile_rows, iterate, settings)
