"""Finds gensim's best settings on validation data, for `modes.py`. `speed` prints this table."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import cast

from experiments.benchmarks.jobs import Settings
from experiments.benchmarks.modes import MODES
from experiments.benchmarks.vectors import REDUCED_TEXT_COUNT, run_gensim
from experiments.markdown import format_table_header, format_table_row

_STEP_FACTORS = {"alpha": 1.5, "sample": 3.0, "epochs": 1.6}
_MIN_GAIN = 0.002  # of accuracy; a smaller one is within the noise of gensim's threads


def _scale_setting(value: float, factor: float) -> float:
    return (
        max(1, round(value * factor)) if isinstance(value, int) else float(f"{value * factor:.2g}")
    )


def find_local_optimum(
    score: Callable[..., float], start: Mapping[str, float]
) -> tuple[dict[str, float], float]:
    """Scales one setting at a time while that gains, so the result is at the edge of no grid.

    It then takes fewer epochs if they lose nothing, which makes the peer faster.
    """
    best, score = dict(start), functools.cache(score)
    while True:
        previous = best
        for name, step in _STEP_FACTORS.items():
            for factor in (1 / step, step):
                while True:
                    candidate = best | {name: _scale_setting(best[name], factor)}
                    if score(**candidate) < score(**best) + _MIN_GAIN:
                        break
                    best = candidate
        if best == previous:
            break
    faster = best | {"epochs": _scale_setting(best["epochs"], 1 / _STEP_FACTORS["epochs"])}
    best = faster if score(**faster) > score(**best) - _MIN_GAIN else best
    return best, score(**best)


def tune_gensim(settings: Settings) -> Iterator[str]:
    """gensim's best settings, from those in use. No test text is scored."""
    job = settings.load_job(REDUCED_TEXT_COUNT, settings.probe_size // 2)
    job = job._replace(test=job.test[:0])

    def compute_accuracy(mode: str, **values: float) -> float:
        return run_gensim(job, mode, **values)["validation"]

    yield format_table_header("Mode", *_STEP_FACTORS, "Validation accuracy %")
    for mode in settings.modes:
        start = cast(Mapping[str, float], MODES[mode].gensim_tuned)
        best, accuracy = find_local_optimum(functools.partial(compute_accuracy, mode), start)
        yield format_table_row(mode, *map(best.get, _STEP_FACTORS), f"{100 * accuracy:.1f}")
