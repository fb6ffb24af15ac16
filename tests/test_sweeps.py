import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from experiment_helpers import (
    ENVIRONMENT,
    ROOT,
    make_command,
    make_dan_config,
    read_csv,
    write_topics,
)
from scipy import stats

from experiments import confounds, grid, groups, records, report, tuning
from experiments.config import base_config, sweep_config
from experiments.summary import DEFAULTS_LABEL
from paravec_jax import DANClassifier, ParavecError
from paravec_jax.errors import DivergenceError

COMBINE = "model.combine", ("concat", "mean")
RATES = "model.learning_rate", (0.01, 0.02, 0.03, 0.04)


@pytest.fixture(scope="module")
def data_name(tmp_path_factory):
    return write_topics(tmp_path_factory.mktemp("data") / "topics.csv")


def check_sweep(sweep):
    confounds.check_arms(sweep, grid.list_arms(sweep), confounds.OptionResolver(None, False))


@pytest.mark.parametrize(
    ("model", "axis", "message"),
    [
        ({"model": "dm"}, COMBINE, r"model\.context \(left and both\), in addition"),
        ({}, ("model.model", ("dbow", "dm")), r"model\.idf \(1\.0 and 0\.5\)"),
        ({}, ("data.limit", (20, 100)), None),
        ({"model": "dm", "context": "left"}, COMBINE, None),
        ({"preset": "paper"}, ("model.model", ("dbow", "dm", "dm+dbow")), None),
        ({}, ("size", {"a": {}, "b": {"model.dim": 8}, "c": {"model.idf": 0.0}}), None),
        ({}, ("size", {"a": {}, "b": {"model.dim": 8, "model.idf": 0.0}}), "may change one field"),
        ({}, ("model.window", (2, 3)), "In the arm 2: window=2 would have no effect"),
    ],
)
def test_sweep_with_a_hidden_second_difference_is_refused(model, axis, message, data_name):
    sweep = sweep_config(base_config("paragraph_vectors", data_name, **model), axis)
    if message is None:
        check_sweep(sweep)
    else:
        with pytest.raises(ParavecError, match=message):
            check_sweep(sweep)


def test_second_difference_is_accepted_once_it_is_declared(data_name):
    base, axis = base_config("dan", data_name), ("model.hidden", ((), (8,)))
    with pytest.raises(ParavecError, match=r"model\.learning_rate"):
        check_sweep(sweep_config(base, axis))
    check_sweep(sweep_config(base, axis, tuned=(RATES,)))
    check_sweep(sweep_config(base, axis, composite_axes=("model.hidden",)))
    with pytest.raises(ParavecError, match="is tuned, and the axis"):
        check_sweep(sweep_config(base, RATES, tuned=(RATES,)))


def test_defaults_that_follow_the_corpus_are_differences(data_name):
    sweep = sweep_config(base_config("dan", data_name), ("data.limit", (30, 100)))
    with pytest.raises(ParavecError, match=r"model\.batch_size \(2 and 3\)"):
        check_sweep(sweep)


def test_defaults_row_has_the_default_options_on_each_variant_of_the_data(data_name):
    base = base_config("dan", data_name, preset="paper", dim=8, n_jobs=1)
    axes = ("model.l2", (0.0, 0.1)), ("data.shuffle_words", (False, True))
    rows = grid.list_arms(sweep_config(base, *axes, defaults_row=True))[4:]
    assert [row.labels for row in rows] == [(DEFAULTS_LABEL, "False"), (DEFAULTS_LABEL, "True")]
    assert rows[1].config.model.to_dict() == DANClassifier(n_jobs=1).get_params()
    assert rows[1].config.data.shuffle_words


@pytest.mark.parametrize(("metric", "expected"), [("accuracy", "0.02"), ("error", "0.01")])
def test_each_arm_gets_its_best_candidate_on_validation_data(metric, expected, tmp_path):
    base = make_dan_config("unused")
    base.data.folds = 5
    sweep = sweep_config(base, ("model.dim", (8,)), tuned=(RATES,), metrics=(metric,))
    (arm,) = grid.list_arms(sweep)
    *finished, diverged = tuning.list_tuning_trials(sweep, [arm], tmp_path)
    for trial, score in zip(finished, (70, 90, 80), strict=True):
        assert (trial.config.data.split, trial.config.data.folds) == ("validation", None)
        trial.directory.mkdir(parents=True)
        records.write_json(trial.directory / "result.json", {metric: score})
    groups.record_failure(diverged.directory, DivergenceError("Training diverged."))
    assert tuning.has_diverged(diverged) and not tuning.has_diverged(finished[0])
    (_, config), selection = tuning.select_candidate(sweep, arm, tmp_path)
    assert (selection.values, selection.is_at_edge) == ((expected,), metric == "error")
    assert (config.model.learning_rate, config.data.split) == (float(expected), "test")
    assert config.data.reserve_validation


def test_report_has_intervals_and_paired_differences(tmp_path):
    scores = {"a": [70, 80, 90], "=b|": [71, 81.2, 90.8], "c": [75, 76, 92], "d": [1, 2]}
    trials = {}
    for index, (label, values) in enumerate(scores.items()):
        for seed, value in enumerate(values):
            (directory := tmp_path / f"own/{index},seed={seed}").mkdir(parents=True)
            trials[directory.name] = [label]
            records.write_json(directory / "versions.json", {"hardware": "a CPU"})
            records.write_json(directory / "result.json", {"accuracy": value, "seconds": 6})
            (directory / "metrics.jsonl").write_text('{"epoch": 1, "loss": 0.5}\n{"epoch": 1}\n')
    description = {"axes": ["x"], "metrics": ["accuracy"], "published": [], "flags": []}
    records.write_json(tmp_path / "own/sweep.json", description | {"trials": trials})
    text = report.write_report(tmp_path / "own")

    expected_margin = stats.ttest_1samp(scores["a"], 0).confidence_interval().high - 80
    assert f"| a | 80.0 ± {expected_margin:.1f} | 3 |" in text and "| d | 1.5 | 2 |" in text
    assert "| =b\\| | a | accuracy | +1.0 ± 0.5 | higher |" in text
    differences = read_csv(tmp_path / "own/differences.csv")
    assert [(row["x"], row["verdict"]) for row in differences] == [
        ("'=b|", "higher"),
        ("c", "no difference"),
        ("d", "fewer than 3 seeds"),
    ]
    interval = stats.ttest_rel(scores["c"], scores["a"]).confidence_interval()
    assert float(differences[1]["ci95"]) == pytest.approx(np.ptp(interval) / 2)
    rows = [list(row.values()) for row in read_csv(tmp_path / "own/tidy.csv")]
    assert len(rows) == 33 and ["c", "2", "", "accuracy", "92"] in rows
    assert ["c", "2", "1", "loss", "0.5"] in rows and (tmp_path / "own/plot.png").exists()

    (page := tmp_path / "page.md").write_text("a\n<!-- table own -->\nold\n<!-- end -->\nb")
    report.rebuild_page(page, tmp_path)
    assert text in page.read_text("utf-8") and "old" not in page.read_text("utf-8")
    assert "11 trials, 1.1 minutes on a CPU" in page.read_text("utf-8")


def list_modification_times(workdir):
    return {path: path.stat().st_mtime_ns for path in workdir.glob("**/result.json")}


@pytest.mark.slow
def test_killed_sweep_resumes_without_repeating_a_finished_trial(data_name, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ENVIRONMENT["PYTHONPATH"])
    shutil.copy(data_name, tmp_path / "topics.csv")
    (tmp_path / "grid.py").write_text(
        "from experiments.config import base_config, sweep_config\n"
        "def get_config():\n"
        "    base = base_config('dan', 'topics.csv', dim=16, hidden=(), optimizer='sgd', l2=1e-4)\n"
        "    base.model.epochs = 5\n"
        "    rates = 'model.learning_rate', (1e-9, 0.5, 1e12)\n"
        "    return sweep_config(base, ('model.ngrams', (1, 2)), tuned=(rates,))\n"
    )
    command, workdir = make_command("sweep", "--config=grid.py", "--workdir=own"), tmp_path / "own"
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not list_modification_times(workdir):
            time.sleep(0.01)
        process.kill()
        process.communicate(timeout=60)  # the worker has the pipe too, and must also exit
    finished = list_modification_times(workdir)
    assert 0 < len(finished) < 10

    resumed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert resumed.returncode == 0, resumed.stderr
    assert finished.items() < list_modification_times(workdir).items()
    rows = read_csv(workdir / "results.csv")
    assert [(row["runs"], float(row["accuracy_mean"]) > 90) for row in rows] == [("3", True)] * 2
    assert json.loads((workdir / "2,seed=1/options.json").read_text())["learning_rate"] == 0.5
    assert resumed.stdout.strip() in (workdir / "report.md").read_text("utf-8")

    write_topics(tmp_path / "topics.csv", seed=1)
    changed = subprocess.run([*command, "--index=6"], cwd=tmp_path, capture_output=True, text=True)
    assert changed.returncode == 1 and "other data or code (data: was" in changed.stderr


@pytest.mark.slow
def test_installed_package_has_the_launchers_and_the_configs(data_name, tmp_path, monkeypatch):
    for name in ("paravec_jax", "experiments", "configs"):
        shutil.copytree(ROOT / name, tmp_path / "source" / name)
    for name in ("pyproject.toml", "requirements.txt", "README.md"):
        shutil.copy(ROOT / name, tmp_path / "source")
    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path / "source", check=True)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path / "site", "zip")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    flags = f"--config=configs/sweeps/window_combine.py:{data_name}", "--workdir=own", "--index=3"
    process = subprocess.run(make_command("sweep", *flags), cwd=tmp_path, capture_output=True)
    assert process.returncode == 0, process.stderr
    assert json.loads(process.stdout)["accuracy"] > 80
    subprocess.run(make_command("report", "--workdir=own"), cwd=tmp_path, check=True)
    assert (tmp_path / "own/plot.png").exists()
