"""Groups the trials that can train together, and runs a group."""

import itertools
import json
import sys
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path

from experiments import runs
from experiments.config import flatten_config
from experiments.grid import Trial
from paravec_jax.errors import ParavecError
from paravec_jax.estimators.trials import TRIAL_OPTION_NAMES, can_fit_together


def _can_join_group(trial: Trial, data_dir: str | None) -> bool:
    try:
        return can_fit_together(runs.build_estimator(trial.config, data_dir))
    except ParavecError:  # the trial runs alone, and records this error
        return False


def group_trials(
    trials: Sequence[Trial], group_size: int, data_dir: str | None
) -> list[list[Trial]]:
    """Groups of up to `group_size` trials that differ only in seed and learning rate."""
    if group_size == 1:
        return [[trial] for trial in trials]
    trials_by_key: dict[object, list[Trial]] = {}
    for trial in trials:
        fields = flatten_config(trial.config.to_dict())
        fields |= {f"model.{name}": None for name in TRIAL_OPTION_NAMES}
        key = json.dumps(fields) if _can_join_group(trial, data_dir) else trial.directory
        trials_by_key.setdefault(key, []).append(trial)
    groups = (itertools.batched(group, group_size) for group in trials_by_key.values())
    return list(map(list, itertools.chain.from_iterable(groups)))


def run_group(group: Sequence[Trial], data_dir: str | None) -> None:
    """Runs a group. A failure is written to the trial's directory, and stops no other trial."""
    results: Mapping[Path, dict[str, float] | Exception]
    try:
        results = runs.run_together({trial.directory: trial.config for trial in group}, data_dir)
    except Exception as error:
        results = {trial.directory: error for trial in group}
    for directory, result in results.items():
        if isinstance(result, Exception):
            record_failure(directory, result)
        else:
            print(directory.name, result, file=sys.stderr)
            (directory / "error.txt").unlink(missing_ok=True)


def record_failure(directory: Path, error: BaseException) -> None:
    """Writes the traceback to the trial's `error.txt`."""
    print(f"{directory.name} failed: {error}", file=sys.stderr)
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "error.txt").write_text("".join(traceback.format_exception(error)), "utf-8")
