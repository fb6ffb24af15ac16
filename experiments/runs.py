"""Fits and scores the estimators of one or several configs, and records each in its directory."""

import contextlib
import importlib.metadata
import json
import platform
import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from experiments import records
from experiments.config import GLOVE, base_config, flatten_config, get_options_type
from experiments.data import sources
from experiments.identity import Identity, compute_identity
from experiments.machine import describe_hardware
from experiments.predictions import score_classes, write_predictions
from experiments.records import Result
from experiments.tasks.base import Estimator, Evaluation, Fold
from experiments.tasks.registry import clear_data_cache, load_task_data
from paravec_jax import DANClassifier, ParagraphVectors, __version__
from paravec_jax.cli.cluster import acquire_workdir
from paravec_jax.errors import DivergenceError, ParavecError, UnknownTextWarning
from paravec_jax.estimators.trials import fit_together
from paravec_jax.options.common import RUNTIME_OPTION_NAMES
from paravec_jax.options.dan import DANOptions
from paravec_jax.runtime.processes import get_process_group

RUNTIME_FIELDS = {f"model.{name}" for name in RUNTIME_OPTION_NAMES}
_PACKAGES = ("jax", "flax", "optax", "numba", "numpy", "scikit-learn")


class _Run(NamedTuple):
    config: ConfigDict
    directory: Path
    model: Estimator


def build_estimator(config: ConfigDict, data_dir: str | None) -> Estimator:
    """The unfitted estimator of a config."""
    model = DANClassifier() if get_options_type(config.task) is DANOptions else ParagraphVectors()
    model.set_params(**config.model.to_dict())
    if model.word_vectors == GLOVE:
        model.set_params(word_vectors=sources.find_file(GLOVE, "glove.300d.txt.gz", data_dir))
    return model


def _identify_run(config: ConfigDict, data_dir: str | None) -> Identity:
    word_vectors = build_estimator(config, data_dir).get_params()["word_vectors"]
    return compute_identity(load_task_data(config, data_dir).checksum, word_vectors)


def _check_unchanged(
    directory: Path, kind: str, old: Mapping[str, object], new: Mapping[str, object]
) -> None:
    names = [name for name in sorted(old.keys() | new.keys()) if old.get(name) != new.get(name)]
    changes = [f"{name}: was {old.get(name)!s:.40}, is {new.get(name)!s:.40}" for name in names]
    if changes:
        raise ParavecError(
            f"{directory} holds a run of {kind} ({'; '.join(changes)}). Use a new directory."
        )


def load_result(
    config: ConfigDict, directory: Path, data_dir: str | None, ignore_code_changes: bool = False
) -> Result | None:
    """The result of a finished run, or None. Raises if it had another config, data or code."""
    config_path, identity_path = directory / "config.json", directory / "identity.json"
    if not config_path.exists():
        return None
    # A field that was added after the run counts as its default.
    defaults = flatten_config(base_config(config.task, config.data.name).to_dict())
    old, new = (
        defaults | flatten_config(tree) | dict.fromkeys(RUNTIME_FIELDS)
        for tree in (json.loads(config_path.read_text()), config.to_dict())
    )
    _check_unchanged(directory, "another config", old, new)
    if (result := records.read_result(directory)) is not None:
        old = json.loads(identity_path.read_text()) if identity_path.exists() else {}
        identity = _identify_run(config, data_dir)
        ignored = {"code": None} if ignore_code_changes else {}
        _check_unchanged(directory, "other data or code", old | ignored, {**identity, **ignored})
    return result


def _fit_and_evaluate(
    models: Sequence[Estimator], folds: Sequence[Fold[Estimator]]
) -> list[list[Evaluation] | DivergenceError]:
    """For each model, the evaluation of each fold."""
    evaluations: list[list[Evaluation]] = [[] for _ in models]
    errors: dict[int, DivergenceError] = {}
    with warnings.catch_warnings(action="ignore", category=UnknownTextWarning):
        for fold in folds:
            weights = {} if fold.sample_weight is None else {"sample_weight": fold.sample_weight}
            if len(models) == 1:
                models[0].fit(fold.texts, fold.labels, **weights)
            else:
                fold_errors = fit_together(models, fold.texts, fold.labels, **weights)
                errors |= {index: error for index, error in enumerate(fold_errors) if error}
            for index, model in enumerate(models):
                if index not in errors:
                    evaluations[index].append(fold.evaluate(model))
    return [errors.get(index) or own for index, own in enumerate(evaluations)]


def _describe_environment() -> dict[str, str]:
    versions = {"paravec_jax": __version__}
    versions |= {name: importlib.metadata.version(name) for name in _PACKAGES}
    device = describe_hardware() if jax.default_backend() == "cpu" else jax.devices()[0].device_kind
    return versions | {"python": platform.python_version(), "hardware": device}


def _record_result(run: _Run, evaluations: Sequence[Evaluation], seconds: float) -> Result:
    """Scores are means over the folds. Per-class scores are of all folds' predictions."""
    scores = [evaluation.scores for evaluation in evaluations]
    result = {name: float(np.mean([s[name] for s in scores if name in s])) for name in scores[0]}
    if predictions := [p for evaluation in evaluations for p in evaluation.predictions]:
        class_scores = score_classes(predictions)
        result["macro_f1"] = float(np.mean([row.f1 for row in class_scores]))
        write_predictions(run.directory, predictions, class_scores)
    if run.config.save_model:
        run.model.save(run.directory / "model")
    result["seconds"] = seconds
    records.write_json(run.directory / "options.json", vars(run.model.options_))
    records.write_metrics(run.directory, run.model.history_, result)
    records.write_json(run.directory / "result.json", result)
    return result


def _run_and_record(runs: Sequence[_Run], data_dir: str | None) -> list[Result | DivergenceError]:
    for config, directory, _ in runs:
        records.write_json(directory / "identity.json", _identify_run(config, data_dir))
        records.write_json(directory / "versions.json", _describe_environment())
        records.write_json(directory / "config.json", config.to_dict())
    folds, start_time = load_task_data(runs[0].config, data_dir).folds, time.perf_counter()
    try:
        outcomes = _fit_and_evaluate([run.model for run in runs], folds)
    except ParavecError:
        for run in runs:
            (run.directory / "config.json").unlink()  # so that a corrected config is accepted
        raise
    seconds = (time.perf_counter() - start_time) / len(runs)
    return [
        outcome if isinstance(outcome, DivergenceError) else _record_result(run, outcome, seconds)
        for run, outcome in zip(runs, outcomes, strict=True)
    ]


def run_together(
    configs: Mapping[Path, ConfigDict], data_dir: str | None = None
) -> dict[Path, Result | DivergenceError]:
    """By directory, the results of configs that differ only in seed and learning rate.

    The unfinished ones train together. Only process 0 gets the scores.
    """
    results: dict[Path, Result | DivergenceError] = {}
    pending: list[_Run] = []
    folds = load_task_data(next(iter(configs.values())), data_dir).folds
    with contextlib.ExitStack() as stack:
        for directory, config in configs.items():
            processes = get_process_group(config.model.distributed)
            workdir = stack.enter_context(
                acquire_workdir(directory, config.model.workdir, processes)
            )
            result = None if processes.index else load_result(config, directory, data_dir)
            results[directory] = result or {}
            if not processes.broadcast(bool(result)):
                pending.append(_Run(config, directory, build_estimator(config, data_dir)))
                group_workdir = workdir
        models = [run.model for run in pending]
        for model in models:  # a group has no checkpoints, but its options must be equal
            model.set_params(workdir=group_workdir)
        if pending and processes.index:
            _fit_and_evaluate(models, folds)
        elif pending:
            directories = (run.directory for run in pending)
            results |= zip(directories, _run_and_record(pending, data_dir), strict=True)
    return results


def run_experiment(config: ConfigDict, directory: Path, data_dir: str | None = None) -> Result:
    """The result of a config, loaded if the run has finished. Only process 0 returns one."""
    clear_data_cache()
    result = run_together({directory: config}, data_dir)[directory]
    assert not isinstance(result, DivergenceError)  # a single `fit` raises it
    return result
