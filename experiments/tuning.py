"""Chooses each arm's values of the tuned fields, on validation data."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from experiments import records
from experiments.grid import (
    Arm,
    Trial,
    apply_overrides,
    expand_axes,
    list_choices,
    list_fields,
    list_trials,
)
from experiments.summary import TUNING_DIRECTORY_NAME, Selection
from paravec_jax.errors import DivergenceError, ParavecError

_LOWER_IS_BETTER = "error", "loss", "seconds"  # suffixes of a metric's name


def list_tuned_fields(sweep: ConfigDict) -> set[str]:
    """Raises if an axis also sets one of them."""
    fields = set[str]().union(*map(list_fields, sweep.tuned))
    for axis in sweep.axes:
        if shared_fields := sorted(fields & list_fields(axis)):
            raise ParavecError(
                f"{shared_fields[0]} is tuned, and the axis {axis[0]} also sets it. Remove one."
            )
    return fields


def list_candidates(sweep: ConfigDict, arm: Arm) -> list[Arm]:
    """`arm` with each combination of the tuned values. The defaults row is not tuned."""
    return [arm] if arm.is_defaults_row else expand_axes(arm, sweep.tuned)


def _list_validation_trials(sweep: ConfigDict, candidate: Arm, workdir: Path) -> list[Trial]:
    overrides = {"data.split": "validation", "data.folds": None, "data.reserve_validation": False}
    config = apply_overrides(candidate.config, overrides | {"save_model": False})
    arm = candidate._replace(config=config)
    return list_trials([arm], sweep.tuning_seeds, workdir / TUNING_DIRECTORY_NAME)


def list_tuning_trials(sweep: ConfigDict, arms: Sequence[Arm], workdir: Path) -> list[Trial]:
    """The trials that score each candidate on validation data. They never see a test text."""
    return [
        trial
        for arm in arms
        if sweep.tuned and not arm.is_defaults_row
        for candidate in list_candidates(sweep, arm)
        for trial in _list_validation_trials(sweep, candidate, workdir)
    ]


def has_diverged(trial: Trial) -> bool:
    """Whether the trial's last attempt diverged, which rules a candidate out."""
    path = trial.directory / "error.txt"
    return path.exists() and f"{DivergenceError.__name__}:" in path.read_text("utf-8")


def _score_candidate(sweep: ConfigDict, candidate: Arm, workdir: Path) -> float | None:
    metric, scores = sweep.metrics[0], []
    for trial in _list_validation_trials(sweep, candidate, workdir):
        if (result := records.read_result(trial.directory)) is None:
            return None
        if metric not in result:
            raise ParavecError(f"metrics[0]={metric!r} is no score. Give one of {[*result]}.")
        scores.append(result[metric])
    return float(np.mean(scores))


def select_candidate(sweep: ConfigDict, arm: Arm, workdir: Path) -> tuple[Arm, Selection]:
    """`arm` with its best tuned values, from finished tuning trials. A tie goes to the first."""
    candidates = list_candidates(sweep, arm)
    scores = [_score_candidate(sweep, candidate, workdir) for candidate in candidates]
    sign = -1 if sweep.metrics[0].endswith(_LOWER_IS_BETTER) else 1
    signed_scores = {index: sign * score for index, score in enumerate(scores) if score is not None}
    if not signed_scores:
        raise ParavecError(
            f"Every tuned value diverged for the arm {', '.join(arm.labels)}. Add a lower rate."
        )
    best_index = max(signed_scores, key=signed_scores.__getitem__)
    labels, config = candidates[best_index]
    values = labels[len(arm.labels) :]
    is_at_edge = any(
        len(choices := list_choices(axis)) > 1 and value in (choices[0][0], choices[-1][0])
        for axis, value in zip(sweep.tuned, values, strict=True)
    )
    # Cross-validation would otherwise test the texts that were tuned on.
    config = apply_overrides(config, {"data.reserve_validation": bool(config.data.folds)})
    selection = Selection(arm.labels, values, sign * signed_scores[best_index], is_at_edge)
    return Arm(arm.labels, config), selection
