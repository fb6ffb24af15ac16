"""A sweep's figure: the scores with their intervals, beside the learning curves."""

import itertools
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.summary import DEFAULTS_LABEL, Summary

_LINE_STYLES = "-", "--", ":", "-."


def _plot_scores(summary: Summary, axes: Axes) -> None:
    """The first axis runs along x. Durations are omitted, because their scale differs."""
    points = [point or ("",) for point in summary.trials if DEFAULTS_LABEL not in point]
    ticks = list(dict.fromkeys(point[0] for point in points))
    metrics = [name for name in summary.metrics if not name.endswith("seconds")] or summary.metrics
    series = list(itertools.product(dict.fromkeys(point[1:] for point in points), metrics))
    is_numeric = all(tick.replace(".", "", 1).isdigit() for tick in ticks)
    for index, (other_labels, metric) in enumerate(series):
        keys = [(tick, *other_labels)[: len(summary.axes)] for tick in ticks]
        means, margins, *_ = np.transpose([summary.estimate_score(key, metric) for key in keys])
        x = np.arange(len(ticks)) + 0.06 * (index - (len(series) - 1) / 2)
        label = ", ".join([*other_labels, metric.replace("_", " ")])
        axes.errorbar(x, means, margins, fmt="o-" if is_numeric else "o", capsize=3, label=label)
    axes.set(xticks=range(len(ticks)), xticklabels=ticks, xlim=(-0.5, len(ticks) - 0.5))
    if sum(map(len, ticks)) > 40:
        axes.tick_params("x", labelrotation=90, labelsize="small")
    axes.set(xlabel=(summary.axes or [""])[0], ylabel="mean and 95% interval")
    axes.legend()


def _plot_learning_curves(summary: Summary, axes: Axes) -> None:
    """The held-out loss if every run has one, and else the training loss."""
    histories = {
        point: [trial.history for trial in by_seed.values()]
        for point, by_seed in summary.trials.items()
        if by_seed and DEFAULTS_LABEL not in point
    }
    has_held_out = all("held_out_loss" in h[0] for own in histories.values() for h in own)
    name = "held_out_loss" if has_held_out else "loss"
    first_labels = list(dict.fromkeys(point[:1] for point in histories))
    other_labels = list(dict.fromkeys(point[1:] for point in histories))
    for point, own in histories.items():
        # With early stopping, a curve ends where its shortest run does.
        means = [np.mean([losses[name] for losses in epoch]) for epoch in zip(*own, strict=False)]
        color, style_index = first_labels.index(point[:1]), other_labels.index(point[1:])
        style = _LINE_STYLES[(style_index + color // 10) % len(_LINE_STYLES)]  # there are 10 colors
        label = ", ".join(point) or name
        axes.plot(range(1, len(means) + 1), means, f"C{color % 10}{style}", label=label)
    axes.set(xlabel="epoch", ylabel="held-out loss" if has_held_out else "training loss")
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    if histories:
        axes.legend(ncols=1 + len(histories) // 10)


def write_plot(summary: Summary, path: Path) -> None:
    """The defaults row is in neither panel."""
    with mpl.rc_context(
        {
            "text.parse_math": False,
            "axes.grid": True,
            "grid.alpha": 0.3,
            "legend.fontsize": "x-small",
        }
    ):
        figure = Figure(figsize=(10, 4), layout="constrained")
        _plot_scores(summary, figure.add_subplot(1, 2, 1))
        _plot_learning_curves(summary, figure.add_subplot(1, 2, 2))
        figure.savefig(path, dpi=90)
