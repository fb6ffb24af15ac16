"""Expands a sweep's config to arms, and arms to trials."""

import copy
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from experiments.config import Axis, Overrides, get_options_type
from experiments.summary import DEFAULTS_LABEL, Point
from paravec_jax.errors import ParavecError
from paravec_jax.options.common import RUNTIME_OPTION_NAMES
from paravec_jax.options.specs import get_option_specs


class Arm(NamedTuple):
    """A point of the grid. `labels` has one label for each axis."""

    labels: Point
    config: ConfigDict

    @property
    def is_defaults_row(self) -> bool:
        return DEFAULTS_LABEL in self.labels


class Trial(NamedTuple):
    """An arm with one seed."""

    labels: Point
    config: ConfigDict
    directory: Path


def list_choices(axis: Axis) -> list[tuple[str, Overrides]]:
    """The label and the overrides of each value of an axis."""
    name, values = axis
    if isinstance(values, Mapping):
        return [(str(label), overrides) for label, overrides in values.items()]
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise ParavecError(f"The values of {name} must be a tuple, such as (0,); got {values!r}.")
    return [(str(value), {name: value}) for value in values]


def list_fields(axis: Axis) -> set[str]:
    """The fields that any value of an axis sets."""
    return {field for _, overrides in list_choices(axis) for field in overrides}


def apply_overrides(config: ConfigDict, overrides: Overrides) -> ConfigDict:
    """A copy of `config` with `overrides`."""
    config = copy.deepcopy(config).lock()
    for field, value in overrides.items():
        try:
            config.update_from_flattened_dict({field: value})
        except (KeyError, TypeError) as error:
            raise ParavecError(f"The sweep cannot set {field} to {value!r}: {error}") from None
    return config


def expand_axes(arm: Arm, axes: Sequence[Axis]) -> list[Arm]:
    """`arm` with each combination of the axes' values, whose labels follow its own."""
    arms = []
    for point in itertools.product(*map(list_choices, axes)):
        overrides = {field: value for _, values in point for field, value in values.items()}
        labels = *arm.labels, *(label for label, _ in point)
        arms.append(Arm(labels, apply_overrides(arm.config, overrides)))
    return arms


def _list_defaults_rows(sweep: ConfigDict) -> list[Arm]:
    """The estimator's defaults, crossed with the axes that set none of its options."""
    specs = get_option_specs(get_options_type(sweep.base.task))
    names = specs.keys() - RUNTIME_OPTION_NAMES - {"word_vectors"}
    base = apply_overrides(sweep.base, {f"model.{name}": specs[name].default for name in names})
    axes: list[Axis] = [
        (axis[0], {DEFAULTS_LABEL: {}})
        if any(field.startswith("model.") for field in list_fields(axis))
        else axis
        for axis in sweep.axes
    ]
    arms = expand_axes(Arm((), base), axes)
    if not all(arm.is_defaults_row for arm in arms):
        raise ParavecError("defaults_row needs an axis that sets a field of model. Add one.")
    return arms


def list_arms(sweep: ConfigDict) -> list[Arm]:
    """Every arm, in a fixed order. Tuned fields still have the values of `base`."""
    arms = expand_axes(Arm((), sweep.base), sweep.axes)
    if not (arms and sweep.seeds):
        raise ParavecError("The sweep has no trial. Give each axis, and seeds, at least one value.")
    return arms + _list_defaults_rows(sweep) if sweep.defaults_row else arms


def list_trials(arms: Sequence[Arm], seeds: Sequence[int], workdir: Path) -> list[Trial]:
    """A trial for each arm and seed, in a directory that is named after its labels."""
    trials = []
    for arm in arms:
        for labels, config in expand_axes(arm, [("model.seed", seeds)]):
            name = re.sub(r"[^\w.,+=-]+", "_", ",".join([*arm.labels, f"seed={labels[-1]}"]))
            trials.append(Trial(arm.labels, config, workdir / name))
    if len({trial.directory for trial in trials}) < len(trials):
        raise ParavecError(
            "Two trials would share a directory. Give the axes' values, and the seeds, distinct "
            "names."
        )
    return trials
