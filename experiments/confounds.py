"""Refuses a sweep whose arms differ in more than its axes, once their defaults are resolved."""

import itertools
import json
from collections.abc import Sequence
from typing import NamedTuple

from ml_collections import ConfigDict

from experiments import runs, tuning
from experiments.config import flatten_config
from experiments.grid import Arm
from experiments.tasks.base import Estimator
from experiments.tasks.registry import load_task_data
from paravec_jax.errors import ParavecError
from paravec_jax.options.common import CommonOptions, CorpusStatistics
from paravec_jax.options.dan import DANOptions, resolve_dan_options
from paravec_jax.options.paragraph import ParagraphOptions, resolve_paragraph_options
from paravec_jax.options.specs import get_option_specs
from paravec_jax.runtime.resources import Resources
from paravec_jax.text.tokenizer import Tokenizer


class _ResolvedArm(NamedTuple):
    name: str
    explicit: dict[str, object]  # the config's fields
    resolved: dict[str, object]  # the same after defaults, without those that have no effect


class OptionResolver:
    """Resolves a config's options as `fit` does on the first fold, without training."""

    def __init__(self, data_dir: str | None, is_on_accelerator: bool) -> None:
        self._data_dir, self._is_on_accelerator = data_dir, is_on_accelerator
        self._statistics: dict[tuple[str, bool], CorpusStatistics] = {}

    def _get_statistics(self, config: ConfigDict, model: Estimator) -> CorpusStatistics:
        (fold, *_), checksum = load_task_data(config, self._data_dir)
        if (key := (checksum, model.lowercase)) not in self._statistics:
            statistics = model._tokenize(
                fold.texts, Tokenizer(model.lowercase), Resources()
            ).statistics
            label_sets = (y if isinstance(y, frozenset) else {y} for y in fold.labels or ())
            self._statistics[key] = statistics._replace(
                class_count=len(set[object]().union(*label_sets)),
                is_on_accelerator=self._is_on_accelerator,
            )
        return self._statistics[key]

    def resolve_options(self, config: ConfigDict) -> CommonOptions:
        """Raises `ParavecError` for invalid options."""
        model = runs.build_estimator(config, self._data_dir)
        model.set_params(workdir=model.workdir or ".")  # as in a run, for `checkpoint_seconds`
        options, statistics = model.validate_options(), self._get_statistics(config, model)
        if isinstance(options, DANOptions):
            return resolve_dan_options(options, statistics)
        assert isinstance(options, ParagraphOptions)
        return resolve_paragraph_options(options, statistics)


def _resolve_arm(sweep: ConfigDict, arm: Arm, resolver: OptionResolver) -> _ResolvedArm:
    config = tuning.list_candidates(sweep, arm)[0].config
    name, explicit = ", ".join(arm.labels), flatten_config(config.to_dict())
    try:
        options = resolver.resolve_options(config)
    except ParavecError as error:
        raise ParavecError(f"In the arm {name}: {error}" if name else str(error)) from error
    resolved = {field: v for field, v in explicit.items() if not field.startswith("model.")}
    for spec in get_option_specs(type(options)).values():
        if spec.requires is None or spec.requires.predicate(options):
            resolved[f"model.{spec.name}"] = getattr(options, spec.name)
    ignored = runs.RUNTIME_FIELDS | tuning.list_tuned_fields(sweep)
    return _ResolvedArm(name, explicit, {f: v for f, v in resolved.items() if f not in ignored})


def _list_differences(first: _ResolvedArm, second: _ResolvedArm) -> set[str]:
    fields = first.resolved.keys() & second.resolved.keys()
    return {field for field in fields if first.resolved[field] != second.resolved[field]}


def _describe_differences(first: _ResolvedArm, second: _ResolvedArm, fields: set[str]) -> str:
    values = (f"{f} ({first.resolved[f]} and {second.resolved[f]})" for f in sorted(fields))
    return f"The arms {first.name!r} and {second.name!r} differ in {', '.join(values)}"


def _check_axis(axis_name: str, arms: Sequence[_ResolvedArm]) -> None:
    """Each arm may differ from the first in one field, which the axis must set itself."""
    reference, varied_fields = arms[0], []
    for arm in arms:
        fields = {f for f, value in arm.explicit.items() if value != reference.explicit[f]}
        if len(differences := fields & _list_differences(reference, arm)) > 1:
            raise ParavecError(
                f"{_describe_differences(reference, arm, differences)}, but a value of the axis "
                f"{axis_name} may change one field. Fix the others in base, declare them in "
                "tuned, or name the axis in composite_axes."
            )
        varied_fields.append(differences)
    for (first, first_fields), (second, second_fields) in itertools.combinations(
        zip(arms, varied_fields, strict=True), 2
    ):
        if hidden := _list_differences(first, second) - first_fields - second_fields:
            raise ParavecError(
                f"{_describe_differences(first, second, hidden)}, in addition to the axis "
                f"{axis_name}. Fix each in base, declare it in tuned, or name the axis in "
                "composite_axes."
            )


def check_arms(sweep: ConfigDict, arms: Sequence[Arm], resolver: OptionResolver) -> None:
    """Raises for an arm with invalid options, and for a difference that no axis declares."""
    axis_names = [name for name, _ in sweep.axes]
    if unknown_names := sorted(set(sweep.composite_axes) - set(axis_names)):
        raise ParavecError(f"composite_axes has {unknown_names}, but the axes are {axis_names}.")
    # Sorted by data, so that each data set is read once.
    compared_arms = [arm for arm in arms if not arm.is_defaults_row]
    by_data = sorted(compared_arms, key=lambda arm: json.dumps(arm.config.data.to_dict()))
    resolved = {arm.labels: _resolve_arm(sweep, arm, resolver) for arm in by_data}
    for index, axis_name in enumerate(axis_names):
        arms_by_other_labels: dict[tuple[str, ...], list[_ResolvedArm]] = {}
        for labels, _ in compared_arms if axis_name not in sweep.composite_axes else ():
            other_labels = labels[:index] + labels[index + 1 :]
            arms_by_other_labels.setdefault(other_labels, []).append(resolved[labels])
        for axis_arms in arms_by_other_labels.values():
            _check_axis(axis_name, axis_arms)
