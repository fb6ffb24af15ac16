"""The fields of a run's config. Those of `model` come from the estimators' own declarations."""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ml_collections import ConfigDict, config_dict

from paravec_jax.data.read_options import ReadOptions
from paravec_jax.options.common import CommonOptions
from paravec_jax.options.dan import DANOptions
from paravec_jax.options.paragraph import ParagraphOptions
from paravec_jax.options.specs import get_option_specs

GLOVE = "glove"  # as `word_vectors`, this stands for the file in the data directory
READ_FIELD_NAMES = [
    field.name
    for field in dataclasses.fields(ReadOptions)
    if field.metadata and field.name not in ("id_column", "split")
]

Overrides = Mapping[str, object]  # values by dotted field name
Axis = tuple[str, Iterable[object] | Mapping[str, Overrides]]


def _make_field(kind: type, value: object = None) -> object:
    return config_dict.placeholder(str if kind is object else kind) if value is None else value


def get_options_type(task: str) -> type[CommonOptions]:
    """The options of the estimator that a task fits."""
    return DANOptions if task in ("dan", "quizbowl") else ParagraphOptions


def base_config(task: str, data: str, **model: object) -> ConfigDict:
    """A config for a task of `tasks.registry.TASKS`, with these options of its estimator."""
    specs = get_option_specs(get_options_type(task))
    config = ConfigDict({"task": task})
    config.model = {name: _make_field(spec.kind, spec.default) for name, spec in specs.items()}
    config.data = {
        "name": data,
        "split": "test",  # or "validation", for tuning
        "split_column": _make_field(str),  # of a single file
        "limit": _make_field(int),  # texts in each split
        "test_limit": _make_field(int),
        "shuffle_words": False,  # permute each text's tokens, as a control for word order
        "phrases": False,  # train on the treebank's labelled phrases
        "shortest": _make_field(int),  # words in a phrase that is trained on
        "reweigh": False,  # weight phrases so that each class is as frequent as in sentences
        "unlabelled": False,  # also train on the unlabelled texts
        "wikipedia": False,  # also train on quiz bowl's Wikipedia sentences
        "folds": _make_field(int),  # cross-validate over the whole set
        "reserve_validation": False,  # no fold tests the validation texts
    } | {name: _make_field(bool if name == "header" else str) for name in READ_FIELD_NAMES}
    config.probe = "logistic"  # or "hidden"
    config.baselines = False
    config.save_model = False
    config.model.lock().update(model)
    return config.lock()


def sweep_config(
    base: ConfigDict,
    *axes: Axis,
    metrics: tuple[str, ...] = ("accuracy",),
    tuned: tuple[Axis, ...] = (),
    composite_axes: tuple[str, ...] = (),
    defaults_row: bool = False,
) -> ConfigDict:
    """A grid over `base`. An axis is a field and its values, or a name and overrides by label.

    Each arm gets the values of `tuned` that score best on validation data, by `metrics[0]`. The
    values of `composite_axes` are complete configurations, which may differ in anything.
    `defaults_row` adds an arm with the estimator's default options.
    """
    fields = {"base": base, "axes": axes, "seeds": (0, 1, 2), "metrics": metrics, "published": ()}
    fields |= {"tuned": tuned, "tuning_seeds": (100,), "composite_axes": composite_axes}
    return ConfigDict(fields | {"defaults_row": defaults_row}).lock()


def flatten_config(tree: Mapping[str, object], prefix: str = "") -> dict[str, object]:
    """A config's values by their dotted names, after a round trip through JSON."""
    flat: dict[str, object] = {}
    for name, value in json.loads(json.dumps(tree)).items():
        is_subtree = isinstance(value, dict)
        flat |= flatten_config(value, f"{prefix}{name}.") if is_subtree else {prefix + name: value}
    return flat


class Context(NamedTuple):
    """The inputs of a task. `config` has no `model`, so all models share the task's folds."""

    config: ConfigDict
    data_dir: str | None
