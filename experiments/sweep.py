"""Runs a grid of experiments, and reports on it.

python -m experiments.sweep --config=configs/sweeps/window.py --workdir=runs/window
"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import jax
from absl import flags

import experiments.extra  # noqa: F401
from experiments import confounds, grid, groups, launchers, records, report, runs, tuning
from experiments.grid import Arm, Trial
from experiments.launch import launch_command
from experiments.summary import Selection
from paravec_jax.errors import ParavecError

if TYPE_CHECKING:
    from ml_collections import ConfigDict

_LAUNCHER = flags.DEFINE_enum(
    "launcher", "local", ["local", "slurm", "submitit_local"], "Where the trials run."
)
_SUBMITIT = flags.DEFINE_string("submitit", "{}", "submitit's parameters, as a JSON object.")
_PARALLEL = flags.DEFINE_integer(
    "parallel", 1, "Local worker processes, on the CPU or on each GPU.", lower_bound=1
)
_GROUP_SIZE = flags.DEFINE_integer(
    "group_size",
    None,
    "The most local trials that train together, if they differ only in seed and learning rate. "
    "Default: 8 on an accelerator, and 1 on a CPU.",
    lower_bound=1,
)
_INDEX = flags.DEFINE_integer(
    "index", None, "Run this one trial, counted from 0. Tuning trials come first.", lower_bound=0
)
_IGNORE_CODE_CHANGES = flags.DEFINE_bool(
    "ignore_code_changes", False, "Keep the finished trials of another version of the code."
)


def _parse_submitit_parameters() -> dict[str, object]:
    if _LAUNCHER.value != "local" and (_PARALLEL.present or _GROUP_SIZE.present):
        raise ParavecError("--parallel and --group_size need --launcher=local. Omit them.")
    try:
        return dict(json.loads(_SUBMITIT.value))
    except (ValueError, TypeError):
        raise ParavecError(
            '--submitit must be a JSON object, such as {"gpus_per_node": 1}.'
        ) from None


def _is_on_accelerator() -> bool:
    """Whether the trials will be. Unless this process runs one itself, it then keeps to the CPU."""
    if _INDEX.value is not None:
        return launchers.get_devices().platform != "cpu"
    jax.config.update("jax_platforms", "cpu")
    if _LAUNCHER.value == "slurm":
        return any("gpu" in name or "gres" in name for name in _parse_submitit_parameters())
    return launchers.query_devices().platform != "cpu"


def _list_unfinished(trials: Sequence[Trial], data_dir: str | None) -> list[Trial]:
    ignore_code_changes = _IGNORE_CODE_CHANGES.value
    return [
        trial
        for trial in trials
        if runs.load_result(trial.config, trial.directory, data_dir, ignore_code_changes) is None
    ]


def _run_trials(trials: Sequence[Trial], workdir: Path, data_dir: str | None) -> None:
    parameters = _parse_submitit_parameters()
    if trials and _LAUNCHER.value == "local":
        launchers.run_locally(trials, data_dir, _PARALLEL.value, _GROUP_SIZE.value)
    elif trials:
        cluster = _LAUNCHER.value.removeprefix("submitit_")
        launchers.run_with_submitit(trials, data_dir, cluster, workdir / "logs", parameters)


def _check_finished(trials: Sequence[Trial]) -> None:
    if names := [t.directory.name for t in trials if records.read_result(t.directory) is None]:
        raise ParavecError(
            f"These trials failed: {names}. See error.txt in each; run again to retry."
        )


def _write_description(
    sweep: "ConfigDict", trials: Sequence[Trial], selections: Sequence[Selection], workdir: Path
) -> None:
    recorded_flags = "--config", "--parallel", "--group_size"
    description = {
        "axes": [name for name, _ in sweep.axes],
        "composite_axes": sweep.composite_axes,
        "tuned_axes": [name for name, _ in sweep.tuned],
        "selections": selections,
        "metrics": sweep.metrics,
        "published": sweep.published,
        "trials": {trial.directory.name: trial.labels for trial in trials},
        "flags": [flag for flag in sys.argv[1:] if flag.startswith(recorded_flags)],
    }
    workdir.mkdir(parents=True, exist_ok=True)
    records.write_json(workdir / "sweep.json", description)


def _run_one_trial(trial: Trial, data_dir: str | None) -> None:
    if _list_unfinished([trial], data_dir):
        groups.run_group([trial], data_dir)
    _check_finished([trial])
    print(json.dumps(records.read_result(trial.directory)))


def _run_tuning_trials(trials: Sequence[Trial], workdir: Path, data_dir: str | None) -> None:
    pending = [t for t in _list_unfinished(trials, data_dir) if not tuning.has_diverged(t)]
    if pending and _INDEX.value is not None:
        raise ParavecError(
            f"--index={_INDEX.value} needs the tuning trials, 0 to {len(trials) - 1}, of which "
            f"{len(pending)} are unfinished. Run those first."
        )
    print(f"{len(pending)} of {len(trials)} tuning trials to run", file=sys.stderr)
    _run_trials(pending, workdir, data_dir)
    _check_finished([trial for trial in pending if not tuning.has_diverged(trial)])


def _select_arms(
    sweep: "ConfigDict", arms: Sequence[Arm], workdir: Path
) -> tuple[list[Arm], list[Selection]]:
    tuned = [tuning.select_candidate(sweep, a, workdir) for a in arms if not a.is_defaults_row]
    defaults_rows = [arm for arm in arms if arm.is_defaults_row]
    return [arm for arm, _ in tuned] + defaults_rows, [selection for _, selection in tuned]


def main(sweep: "ConfigDict", workdir: Path, data_dir: str | None) -> None:
    arms, selections = grid.list_arms(sweep), list[Selection]()
    tuning_trials = tuning.list_tuning_trials(sweep, arms, workdir)
    trial_count = len(tuning_trials) + len(grid.list_trials(arms, sweep.seeds, workdir))
    if (index := _INDEX.value) is not None and index >= trial_count:
        raise ParavecError(f"--index must be below {trial_count}; got {index}.")
    confounds.check_arms(sweep, arms, confounds.OptionResolver(data_dir, _is_on_accelerator()))
    if index is not None and index < len(tuning_trials):
        _run_one_trial(tuning_trials[index], data_dir)
        return
    if tuning_trials:
        _run_tuning_trials(tuning_trials, workdir, data_dir)
        arms, selections = _select_arms(sweep, arms, workdir)
    trials = grid.list_trials(arms, sweep.seeds, workdir)
    pending = _list_unfinished(trials, data_dir)
    _write_description(sweep, trials, selections, workdir)
    if index is not None:
        _run_one_trial(trials[index - len(tuning_trials)], data_dir)
        return
    print(f"{len(pending)} of {len(trials)} trials to run", file=sys.stderr)
    _run_trials(pending, workdir, data_dir)
    print(report.write_report(workdir))
    _check_finished(trials)


if __name__ == "__main__":
    launch_command(main)
