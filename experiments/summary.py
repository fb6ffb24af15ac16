"""Reads a sweep's directory, and computes intervals and paired differences over its seeds."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import special

from experiments import records
from paravec_jax.errors import ParavecError

type Point = tuple[str, ...]  # a label for each axis

DEFAULTS_LABEL = "our defaults"
TUNING_DIRECTORY_NAME = "tuning"
MIN_SEED_COUNT = 3  # for an interval


class Selection(NamedTuple):
    """The tuned values that an arm got, and their validation score."""

    point: Point
    values: Sequence[str]
    score: float
    is_at_edge: bool  # whether a value is the first or the last of its list


class Estimate(NamedTuple):
    """A mean over seeds, and the half-width of its 95% Student's t interval. NaN if undefined."""

    mean: float
    margin: float
    deviation: float
    seed_count: int


def estimate_mean(values: Sequence[float]) -> Estimate:
    """The interval needs `MIN_SEED_COUNT` values."""
    count = len(values)
    mean = float(np.mean(values)) if count else np.nan
    deviation = float(np.std(values, ddof=1)) if count > 1 else np.nan
    if count < MIN_SEED_COUNT:
        return Estimate(mean, np.nan, deviation, count)
    margin = float(special.stdtrit(count - 1, 0.975) * deviation / count**0.5)
    return Estimate(mean, margin, deviation, count)


class FinishedTrial(NamedTuple):
    """The scores and the per-epoch losses of a run."""

    result: records.Result
    history: list[dict[str, float]]


class Difference(NamedTuple):
    """`point` minus `reference` in one metric, paired by seed."""

    point: Point
    reference: Point
    metric: str
    estimate: Estimate

    @property
    def verdict(self) -> str:
        if np.isnan(self.estimate.margin):
            return f"fewer than {MIN_SEED_COUNT} seeds"
        if abs(self.estimate.mean) <= self.estimate.margin:
            return "no difference"
        return "higher" if self.estimate.mean > 0 else "lower"


class Summary(NamedTuple):
    """For each point of the grid, its finished trials by seed."""

    axes: list[str]
    metrics: list[str]
    trials: dict[Point, dict[str, FinishedTrial]]
    published: dict[Point, float]  # by a point's labels, followed by the metric
    composite_axes: list[str]
    tuned_axes: list[str]
    selections: dict[Point, Selection]
    flags: list[str]

    @classmethod
    def read(cls, workdir: Path) -> "Summary":
        """From the `sweep.json` and the run directories of a sweep, which may be unfinished."""
        if not (workdir / "sweep.json").is_file():
            raise ParavecError(f"{workdir} has no sweep.json. Give the --workdir of a sweep.")
        sweep = json.loads((workdir / "sweep.json").read_text())
        trials: dict[Point, dict[str, FinishedTrial]] = {}
        for name, labels in sweep["trials"].items():
            by_seed = trials.setdefault(tuple(labels), {})
            if (result := records.read_result(workdir / name)) is not None:
                history = records.read_history(workdir / name)
                by_seed[name.rpartition("seed=")[2]] = FinishedTrial(result, history)
        selections = map(Selection._make, sweep.get("selections", ()))
        return cls(
            sweep["axes"],
            sweep["metrics"],
            trials,
            {tuple(key): value for *key, value in sweep["published"]},
            sweep.get("composite_axes", []),
            sweep.get("tuned_axes", []),
            {tuple(selection.point): selection for selection in selections},
            sweep["flags"],
        )

    def get_scores(self, point: Point, metric: str) -> dict[str, float]:
        """By seed."""
        trials = self.trials.get(point, {}).items()
        return {seed: trial.result[metric] for seed, trial in trials if metric in trial.result}

    def estimate_score(self, point: Point, metric: str) -> Estimate:
        """Over the seeds that have finished."""
        return estimate_mean(list(self.get_scores(point, metric).values()))

    def iterate_differences(self) -> Iterator[Difference]:
        """Each arm against the first value of each axis, with the other axes held fixed.

        Values of a composite axis, and the defaults row, are not compared.
        """
        points = [point for point in self.trials if DEFAULTS_LABEL not in point]
        indices = [i for i, name in enumerate(self.axes) if name not in self.composite_axes]
        for metric in self.metrics:
            for index in indices:
                for point in points:
                    reference = *point[:index], points[0][index], *point[index + 1 :]
                    scores, others = (self.get_scores(p, metric) for p in (point, reference))
                    values = [scores[seed] - others[seed] for seed in scores if seed in others]
                    if point != reference and values:
                        yield Difference(point, reference, metric, estimate_mean(values))
