"""How an option is declared. Its keyword, flag, config field, help and check all come from that."""

import dataclasses
import functools
import math
import numbers
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from paravec_jax.errors import ParavecError, format_suggestion


class Requirement(NamedTuple):
    """What other options must be for an option to have an effect."""

    predicate: Callable[[Any], object]
    description: str


class OptionSpec(NamedTuple):
    """`kind` is bool, int, float, str, tuple (of ints), or object, which is checked where it is
    used.

    A `str` option that `accepts_objects` takes a user's object in place of one of its `choices`.
    """

    name: str
    kind: type
    choices: tuple[str, ...]
    accepts_objects: bool
    default: object
    help: str
    minimum: float = -math.inf
    maximum: float = math.inf
    requires: Requirement | None = None


def option(help: str, default: object = None, **constraints: float | Requirement) -> Any:
    """A field of `Options`.

    If its `default` is None, the preset or the corpus decides its value.
    """
    return dataclasses.field(default=default, metadata={"help": help, **constraints})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Frozen settings. Once resolved, only an option that is off or has no effect is None."""

    presets: ClassVar[Mapping[str, Mapping[str, object]]] = {"default": {}}
    """Values by preset. Those of "default" apply under the others too, where these name none."""

    preset: Literal["default", "paper"] = option(
        "The values of the options that are not given: ours, or the paper's. Default: default."
    )

    def apply_defaults(self, corpus_defaults: Mapping[str, object]) -> Self:
        """Fills the unset options that have an effect, from the preset or else the corpus."""
        preset = self.preset or "default"
        defaults = {
            "preset": preset,
            **self.presets["default"],
            **corpus_defaults,
            **self.presets[preset],
        }
        options = self
        # A requirement reads only options that have none, or that are declared before it.
        for spec in sorted(get_option_specs(type(self)).values(), key=lambda s: bool(s.requires)):
            is_effective = spec.requires is None or spec.requires.predicate(options)
            value = getattr(options, spec.name)
            unset = "auto" if spec.default == "auto" else None  # for an option that None turns off
            if isinstance(value, str | None) and value == unset and is_effective:
                default = {spec.name: defaults.get(spec.name, unset)}
                options = dataclasses.replace(options, **default)  # type: ignore[arg-type]
        return options

    def get_implied_defaults(self) -> dict[str, object]:
        """Defaults that follow from the other options, and that requirements read."""
        return {}

    def check_combination(self) -> None:
        """Raises `ParavecError` for a contradiction that no requirement covers."""


def get_option_specs(options_type: type[Options]) -> dict[str, OptionSpec]:
    """The options of a class, by name."""
    return _build_specs(dataclasses.fields(options_type))


@functools.cache
def _build_specs(fields: tuple[dataclasses.Field[object], ...]) -> dict[str, OptionSpec]:
    specs = {}
    for field in fields:
        is_union = typing.get_origin(field.type) in (typing.Union, types.UnionType)
        members = typing.get_args(field.type) if is_union else [field.type]
        first, *others = (member for member in members if member is not types.NoneType)
        choices = typing.get_args(first) if typing.get_origin(first) is Literal else ()
        kind = str if choices else object if others else typing.get_origin(first) or first
        specs[field.name] = OptionSpec(
            field.name,
            typing.cast(type, kind),
            choices,
            bool(others),
            field.default,
            **field.metadata,
        )
    return specs


def make_keyword_class(options_type: type[Options]) -> type:
    """A mutable class with a keyword for each option, as scikit-learn requires of an estimator."""
    fields = [
        (f.name, f.type, dataclasses.field(default=f.default))
        for f in dataclasses.fields(options_type)
    ]
    name = f"{options_type.__name__.removesuffix('Options')}Keywords"
    return dataclasses.make_dataclass(
        name, fields, kw_only=True, eq=False, repr=False, module=options_type.__module__
    )


def _validate_number(spec: OptionSpec, value: object, kind: type) -> object:
    is_number = isinstance(
        value, numbers.Integral if kind is int else numbers.Real
    ) and not isinstance(value, bool)
    if (
        is_number
        and math.isfinite(number := kind(value))
        and spec.minimum <= number <= spec.maximum
    ):
        return number
    bounds = (
        f"from {spec.minimum:g} to {spec.maximum:g}"
        if spec.maximum < math.inf
        else f"of {spec.minimum:g} or more"
    )
    noun = "an integer" if kind is int else "a number"
    raise ParavecError(f"{spec.name} must be {noun} {bounds}; got {value!r}.")


def _validate_value(spec: OptionSpec, value: object) -> object:
    if spec.kind in (int, float):
        return _validate_number(spec, value, spec.kind)
    if spec.kind is tuple:
        if not isinstance(value, tuple | list):
            raise ParavecError(
                f"{spec.name} must be a tuple, such as (300, 300) or (); got {value!r}."
            )
        return tuple(_validate_number(spec, item, int) for item in value)
    if spec.kind is bool:
        if not isinstance(value, int | np.bool_) or value not in (0, 1):
            raise ParavecError(f"{spec.name} must be True or False; got {value!r}.")
        return bool(value)
    if spec.kind is str and not spec.choices and not isinstance(value, str):
        raise ParavecError(f"{spec.name} must be a string; got {value!r:.60}.")
    if (
        spec.choices
        and (isinstance(value, str) or not spec.accepts_objects)
        and value not in spec.choices
    ):
        raise ParavecError(
            f"{spec.name}={value!r} is unknown. {format_suggestion(value, spec.choices)}"
        )
    return value


def check_option_names(options_type: type[Options], names: Iterable[str]) -> None:
    """Raises `ParavecError` for a name that is no option."""
    specs = get_option_specs(options_type)
    for name in names:
        if name not in specs:
            raise ParavecError(f"There is no option {name!r}. {format_suggestion(name, specs)}")


def validate_options[T: Options](options_type: type[T], values: Mapping[str, object]) -> T:
    """`values`, checked and of plain types, with the preset applied.

    The corpus decides the rest.
    """
    check_option_names(options_type, values)
    specs = get_option_specs(options_type)
    explicit: dict[str, Any] = {
        name: _validate_value(specs[name], value)
        for name, value in values.items()
        if value is not None or specs[name].default is not None
    }
    options = options_type(**explicit)
    preset_values = options.apply_defaults({})
    options = options.apply_defaults(preset_values.get_implied_defaults())
    for name, value in explicit.items():
        requirement = specs[name].requires
        if requirement and value != specs[name].default and not requirement.predicate(options):
            raise ParavecError(
                f"{name}={value!r:.60} would have no effect: it needs {requirement.description}. "
                "Set that, or leave this out."
            )
    options.check_combination()
    return options
