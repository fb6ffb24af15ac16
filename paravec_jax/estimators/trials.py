"""Fits estimators that differ only in seed and learning rate together, under `vmap`."""

from collections.abc import Sequence

from paravec_jax.errors import DivergenceError, ParavecError
from paravec_jax.estimators.fitting import FittingMixin

TRIAL_OPTION_NAMES = frozenset({"seed", "learning_rate"})


def can_fit_together(estimator: FittingMixin) -> bool:
    """Whether its training corpus is the same for every seed, and its job is on one device."""
    options = estimator.validate_options()
    is_thinned = getattr(options, "thinning", False)
    is_thinned = is_thinned or (
        is_thinned is None and getattr(options, "model_names", []) == ["words"]
    )
    has_one_device = not options.distributed and (options.devices or 1) == 1
    return has_one_device and not (options.validation_fraction or is_thinned)


def fit_together(
    estimators: Sequence[FittingMixin], texts: object, y: object = None, **fit_params: object
) -> list[DivergenceError | None]:
    """Fits each of `estimators` as `fit` would with one worker, and gives each one's error, if any.

    They must differ only in `seed` and `learning_rate`. The texts are read once, and every step
    trains all the models. There are no checkpoints, and a model that diverges stops no other.
    """
    first, *others = estimators
    params = first.get_params(deep=False)
    for other in others:
        other_params = other.get_params(deep=False)
        names = [n for n in params.keys() - TRIAL_OPTION_NAMES if params[n] != other_params.get(n)]
        if names or type(other) is not type(first):
            raise ParavecError(
                "Estimators that are fitted together may differ only in seed and "
                f"learning_rate; these differ in {sorted(names) or 'their class'}. Fit them "
                "separately."
            )
    if not can_fit_together(first):
        raise ParavecError(
            "Estimators with validation_fraction, thinning, devices or distributed cannot be "
            "fitted together. Fit them separately."
        )
    try:
        return first._fit_trials(estimators, texts, y, **fit_params)
    except DivergenceError as error:  # of a single estimator
        return [error]
