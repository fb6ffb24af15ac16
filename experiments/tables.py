"""A sweep's summary as Markdown tables and as CSV files."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from experiments.markdown import format_table_header, format_table_row
from experiments.records import write_csv
from experiments.summary import Estimate, Point, Summary

_MARKDOWN_SYNTAX = re.compile(r"[\\|<>\[\]*`]")


def _escape_label(label: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(label.split()))


def _format_estimate(estimate: Estimate, sign: str = "") -> str:
    if np.isnan(estimate.mean):
        return "no result"
    margin = "" if np.isnan(estimate.margin) else f" ± {estimate.margin:.1f}"
    return f"{estimate.mean:{sign}z.1f}{margin}"


def _list_cells(summary: Summary, point: Point) -> Iterator[object]:
    yield from map(_escape_label, point)
    for metric in summary.metrics:
        published = summary.published.get((*point, metric))
        suffix = "" if published is None else f" (published {published:g})"
        yield _format_estimate(summary.estimate_score(point, metric)) + suffix
    if selection := summary.selections.get(point):
        yield _escape_label(", ".join(selection.values)) + " (edge)" * selection.is_at_edge
    elif summary.tuned_axes:
        yield ""
    yield len(summary.trials[point])


def format_tables(summary: Summary) -> str:
    """A table with a row for each arm, and one of the paired differences that have an interval."""
    metric_names = [name.replace("_", " ") for name in summary.metrics]
    tuned_names = [f"tuned {', '.join(summary.tuned_axes)}"] if summary.tuned_axes else []
    lines = [
        format_table_header(*map(_escape_label, summary.axes + metric_names + tuned_names), "seeds")
    ]
    lines += [format_table_row(*_list_cells(summary, point)) for point in summary.trials]
    if differences := [d for d in summary.iterate_differences() if not np.isnan(d.estimate.margin)]:
        lines += ["", format_table_header("arm", "minus", "metric", "difference", "verdict")]
    for difference in differences:
        point, reference, metric, estimate = difference
        names = ", ".join(point), ", ".join(reference), metric.replace("_", " ")
        cells = *map(_escape_label, names), _format_estimate(estimate, "+"), difference.verdict
        lines.append(format_table_row(*cells))
    return "\n".join(lines)


def _iterate_arm_rows(summary: Summary) -> Iterator[Sequence[object]]:
    trials = (trial for by_seed in summary.trials.values() for trial in by_seed.values())
    metrics = list(dict.fromkeys(name for trial in trials for name in trial.result))
    yield [*summary.axes, "runs", *(f"{m}_{s}" for m in metrics for s in ("mean", "std", "ci95"))]
    for point, by_seed in summary.trials.items():
        estimates = (summary.estimate_score(point, metric) for metric in metrics)
        values = (value for e in estimates for value in (e.mean, e.deviation, e.margin))
        yield [*point, len(by_seed), *values]


def _iterate_tidy_rows(summary: Summary) -> Iterator[Sequence[object]]:
    yield [*summary.axes, "seed", "epoch", "metric", "value"]
    for point, by_seed in summary.trials.items():
        for seed, (result, history) in by_seed.items():
            for epoch, values in [(None, result), *enumerate(history, 1)]:
                yield from ([*point, seed, epoch, *item] for item in values.items())


def _iterate_difference_rows(summary: Summary) -> Iterator[Sequence[object]]:
    reference_names = (f"reference_{name}" for name in summary.axes)
    yield [*summary.axes, *reference_names, "metric", "difference", "ci95", "seeds", "verdict"]
    for difference in summary.iterate_differences():
        point, reference, metric, (mean, margin, _, seed_count) = difference
        yield [*point, *reference, metric, mean, margin, seed_count, difference.verdict]


def write_csv_files(summary: Summary, directory: Path) -> None:
    """A row for each arm, for each paired difference, and for each single measurement."""
    write_csv(directory / "results.csv", _iterate_arm_rows(summary))
    write_csv(directory / "differences.csv", _iterate_difference_rows(summary))
    write_csv(directory / "tidy.csv", _iterate_tidy_rows(summary))
