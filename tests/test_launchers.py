import json
import os
import signal
import subprocess
import sys

import pytest
from experiment_helpers import ENVIRONMENT, ROOT, make_dan_config, write_topics

from experiments import grid, groups, launchers, records
from experiments.config import base_config, sweep_config


@pytest.fixture(scope="module")
def data_name(tmp_path_factory):
    return write_topics(tmp_path_factory.mktemp("data") / "topics.csv")


def list_groups(sweep, workdir, group_size):
    trials = grid.list_trials(grid.list_arms(sweep), sweep.seeds, workdir)
    return groups.group_trials(trials, group_size, None)


def test_only_trials_that_differ_in_seed_and_learning_rate_are_grouped(tmp_path):
    axes = ("model.dim", (8, 16)), ("model.learning_rate", (0.1, 0.2))
    sweep = sweep_config(base_config("dan", "imdb"), *axes)
    assert [[t.config.model.dim for t in g] for g in list_groups(sweep, tmp_path, 4)] == [
        [8] * 4,
        [8] * 2,
        [16] * 4,
        [16] * 2,
    ]
    sweep.base.model.validation_fraction = 0.1
    assert len(list_groups(sweep, tmp_path, 4)) == 12


def test_diverged_trial_stops_no_other_trial_of_its_group(data_name, tmp_path):
    base = base_config("dan", data_name, dim=16, optimizer="sgd", hidden=(), l2=1e-4, epochs=5)
    sweep = sweep_config(base, ("model.learning_rate", (0.5, 1e12)))
    sweep.seeds = (0, 1)
    (group,) = list_groups(sweep, tmp_path, 8)
    groups.run_group(group, None)
    for seed, trial in enumerate(group[:2]):
        assert json.loads((trial.directory / "result.json").read_text())["accuracy"] > 90
        assert json.loads((trial.directory / "options.json").read_text())["seed"] == seed
    for trial in group[2:]:
        assert "DivergenceError" in (trial.directory / "error.txt").read_text()
        assert not (trial.directory / "result.json").exists()


def test_workers_that_share_a_gpu_do_not_preallocate_it(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    devices = launchers.Devices("gpu", 2)
    exclusive = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in "35"]
    shared = [gpu | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} for gpu in exclusive] * 2
    assert launchers.get_worker_environments(devices, 1) == exclusive
    assert launchers.get_worker_environments(devices, 2) == shared
    assert launchers.get_local_job_environments(devices, 2, {}) == exclusive
    assert launchers.get_local_job_environments(devices, 3, {}) == shared[:3]


@pytest.mark.slow
def test_importing_the_launchers_initializes_no_backend():
    """A worker sets CUDA_VISIBLE_DEVICES after this import."""
    environment = os.environ | {"JAX_PLATFORMS": "missing"}
    argv = [sys.executable, "-c", "import experiments.launchers"]
    subprocess.run(argv, cwd=ROOT, env=environment, check=True)


def make_signalled_job(log_path):
    """A job that logs its process id after each epoch, and gets SIGUSR2 in the second."""

    class SignalledJob(launchers._TrialJob):
        def __call__(self, *arguments):
            from paravec_jax.training.progress import Progress

            end_epoch = Progress.end_epoch

            def log_epoch(progress):
                with log_path.open("a") as file:
                    print(os.getpid(), file=file)
                if len(log_path.read_text().split()) == 2:
                    os.kill(os.getpid(), signal.SIGUSR2)
                return end_epoch(progress)

            Progress.end_epoch = log_epoch
            super().__call__(*arguments)

    return SignalledJob


@pytest.mark.slow
def test_time_limit_saves_a_checkpoint_and_requeues(data_name, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ENVIRONMENT["PYTHONPATH"])
    monkeypatch.setattr(launchers, "query_devices", launchers.get_devices)
    monkeypatch.setattr(launchers, "_TrialJob", make_signalled_job(tmp_path / "calls.txt"))
    config = make_dan_config(data_name)
    trial = grid.Trial((), config, tmp_path / "run")
    launchers.run_with_submitit([trial], None, "local", tmp_path / "logs", {})
    assert "Requeued job" in next(tmp_path.glob("logs/*.out")).read_text()
    assert records.read_result(trial.directory)["accuracy"] > 90
    process_ids = (tmp_path / "calls.txt").read_text().split()
    assert len(process_ids) == 6 and len(set(process_ids)) == 2  # no epoch ran twice
