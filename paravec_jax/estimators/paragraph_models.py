"""From resolved options to the model, objective and inference objects that they name."""

import dataclasses
from collections.abc import Hashable
from typing import cast

import optax

from paravec_jax.errors import ParavecError
from paravec_jax.inference.encoder import Inference
from paravec_jax.models.base import Model
from paravec_jax.models.dbow import DBOW
from paravec_jax.models.dm import DM
from paravec_jax.objectives.base import Objective
from paravec_jax.objectives.cosine import CosineNegativeSampling
from paravec_jax.objectives.hierarchical import HierarchicalSoftmax
from paravec_jax.objectives.negative import NegativeSampling
from paravec_jax.objectives.softmax import Softmax
from paravec_jax.options.paragraph import ParagraphOptions
from paravec_jax.text.vocabulary import FeatureFormat
from paravec_jax.training.paragraph import Heuristics


def _check_object[T](name: str, value: object, base: type[T]) -> T:
    """Compiled programs are looked up by the object, so it must be hashable and immutable."""
    is_frozen = getattr(getattr(value, "__dataclass_params__", None), "frozen", False)
    if (
        isinstance(value, base)
        and is_frozen
        and all(isinstance(v, Hashable) for v in vars(value).values())
    ):
        return value
    raise ParavecError(
        f"{name} must derive from functional.{base.__name__}, and be a frozen dataclass with "
        f"hashable fields; got {value!r:.60}."
    )


def _build_model(name: str, options: ParagraphOptions) -> Model:
    if not isinstance(options.model, str):
        return _check_object("model", options.model, Model)  # type: ignore[type-abstract]
    if name == "dbow":
        return DBOW(options.dim)
    assert options.window and options.combine and options.context
    return DM(options.dim, options.window, options.combine, options.context, paragraph=name == "dm")


def _build_objective(options: ParagraphOptions) -> Objective:
    match options.objective:
        case "negative":
            return NegativeSampling(options.negatives or 1, bool(options.frequency_bias))
        case "cosine":
            return CosineNegativeSampling(options.negatives or 1)
        case "hierarchical":
            return HierarchicalSoftmax(options.hierarchical_implementation or "vectorized")
        case "softmax":
            return Softmax(bool(options.frequency_bias))
    return _check_object("objective", options.objective, Objective)  # type: ignore[type-abstract]


def build_inferences(options: ParagraphOptions) -> dict[str, Inference]:
    """Each model with its objective and its way of finding vectors, by name."""
    method = cast(optax.GradientTransformation, options.inference_optimizer or "solver")
    settings = method, options.inference_steps or 0, options.inference_learning_rate or 0.0
    objective = _build_objective(options)
    return {
        name: Inference(_build_model(name, options), objective, *settings)
        for name in options.model_names
    }


def get_heuristics(options: ParagraphOptions) -> Heuristics:
    """The options of the same names, with None as off."""
    values = {field.name: getattr(options, field.name) for field in dataclasses.fields(Heuristics)}
    return Heuristics(**{name: value for name, value in values.items() if value is not None})


def get_feature_format(model: Model, options: ParagraphOptions) -> FeatureFormat:
    """How `model` sees a text that it infers."""
    return "sequence" if not model.is_bag else "sublinear bag" if options.damping else "bag"
