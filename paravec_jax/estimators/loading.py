"""Loads the estimator that a directory holds."""

from typing import Any

import paravec_jax
from paravec_jax.errors import ParavecError
from paravec_jax.storage.files import PathLike
from paravec_jax.storage.models import load_model

_ESTIMATOR_NAMES = "ParagraphVectors", "DANClassifier", "DANEncoder"


def load(folder: PathLike, **objects: object) -> Any:
    """The estimator that was saved in the directory `folder`.

    `objects` are the `model` and `objective` of an estimator that was fitted with the user's own.
    """
    saved_model = load_model(folder)
    if (name := saved_model.metadata.get("estimator")) not in _ESTIMATOR_NAMES:
        raise ParavecError(
            f"{folder} holds no estimator that this release can load; got estimator={name!r}. "
            "Give the directory that was passed to save or to --out."
        )
    return getattr(paravec_jax, name)._from_stored(saved_model, **objects)
