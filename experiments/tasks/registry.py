"""The tasks by name, and the folds that a config selects."""

import functools
import hashlib
import json
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ml_collections import ConfigDict

from experiments.config import READ_FIELD_NAMES, Context
from experiments.tasks import classification, quizbowl, retrieval
from experiments.tasks.base import Estimator, Fold
from paravec_jax import DANClassifier, ParagraphVectors
from paravec_jax.errors import ParavecError, format_suggestion


class Task(NamedTuple):
    """`fields` are those that it uses beside `model`, `data.name` and `data.split`."""

    iterate_folds: Callable[[Context], Iterable[Fold[DANClassifier] | Fold[ParagraphVectors]]]
    fields: set[str]


_LABELLED_DATA_FIELDS = (
    "limit test_limit phrases shortest reweigh folds reserve_validation shuffle_words split_column"
).split()
_LABELLED_FIELDS = {"baselines", *(f"data.{n}" for n in _LABELLED_DATA_FIELDS + READ_FIELD_NAMES)}
TASKS = {
    "paragraph_vectors": Task(
        classification.iterate_probe_folds, {*_LABELLED_FIELDS, "probe", "data.unlabelled"}
    ),
    "dan": Task(classification.iterate_dan_folds, _LABELLED_FIELDS),
    "triplets": Task(retrieval.iterate_triplet_folds, {"baselines"}),
    "quizbowl": Task(
        quizbowl.iterate_quizbowl_folds, {"baselines", "data.limit", "data.wikipedia"}
    ),
}
_REQUIRED_FIELDS = {
    "data.shortest": "data.phrases",
    "data.reweigh": "data.phrases",
    "data.reserve_validation": "data.folds",
}


def validate_config(config: ConfigDict) -> None:
    """Raises for an invalid field outside `model`, or for one that has no effect."""
    if config.task not in TASKS:
        raise ParavecError(
            f"The task {config.task!r} is unknown. {format_suggestion(config.task, TASKS)}"
        )
    if config.data.split not in ("test", "validation"):
        raise ParavecError(f"data.split={config.data.split!r} is unknown. Give test or validation.")
    for field, minimum in (("data.limit", 1), ("data.test_limit", 1), ("data.folds", 2)):
        if config[field] is not None and config[field] < minimum:
            raise ParavecError(f"{field} must be {minimum} or more; got {config[field]}.")
    for field, required_field in _REQUIRED_FIELDS.items():
        if config[field] and not config[required_field]:
            raise ParavecError(f"{field} has no effect without {required_field}. Omit it.")
    optional_fields = set[str]().union(*(task.fields for task in TASKS.values()))
    for field in optional_fields - TASKS[config.task].fields:
        if config[field] not in (None, False, "logistic"):
            raise ParavecError(f"{field} has no effect on the task {config.task}. Omit it.")


class TaskData(NamedTuple):
    """The folds, and the SHA-256 of their texts and labels."""

    folds: list[Fold[Estimator]]
    checksum: str


def _encode_value(value: object) -> object:
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)


@functools.lru_cache(maxsize=4)
def _load_task_data(fields_json: str, data_dir: str | None) -> TaskData:
    config, digest = ConfigDict(json.loads(fields_json)), hashlib.sha256()
    folds = list(TASKS[config.task].iterate_folds(Context(config, data_dir)))
    for fold in folds:
        weights = None if fold.sample_weight is None else fold.sample_weight.tolist()
        content = fold.texts, fold.labels, weights, fold.evaluation_data
        digest.update(json.dumps(content, default=_encode_value).encode())
    return TaskData(folds, digest.hexdigest())


def load_task_data(config: ConfigDict, data_dir: str | None) -> TaskData:
    """Cached until `clear_data_cache`, so that the trials of a sweep read their data once."""
    validate_config(config)
    fields = {name: value for name, value in config.to_dict().items() if name != "model"}
    return _load_task_data(json.dumps(fields), data_dir)


clear_data_cache = _load_task_data.cache_clear
