"""`fit` for the estimators that need no labels."""

import inspect
from collections.abc import Iterator, Sized
from typing import Self

from paravec_jax.data import inputs
from paravec_jax.errors import ParavecError
from paravec_jax.estimators.documents import DocumentMixin
from paravec_jax.estimators.fitting import FittingMixin
from paravec_jax.search.cosine import Vectors


def _is_called_by_scikit_learn() -> bool:
    """Whether a meta-estimator, such as `Pipeline`, is on the stack."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        module = frame.f_globals.get("__name__", "")
        if module.startswith("sklearn.") and module != "sklearn.utils._set_output":
            return True
    return False


def _check_targets_are_not_ids(y: object) -> None:
    """`y` is ignored, so ids in its position would be lost."""
    if not isinstance(y, Sized) or getattr(y, "ndim", 1) != 1 or _is_called_by_scikit_learn():
        return
    try:
        ids = inputs.validate_ids(y)
    except ParavecError:
        return
    if not isinstance(ids, range):
        raise ParavecError(
            f"The second argument is y, which this estimator ignores, but {ids[:3]} look like "
            "document ids. Pass them as fit(texts, ids=ids), or omit them."
        )


class UnlabelledMixin(FittingMixin, DocumentMixin):
    """A subclass defines `_fit_trials`, which stores the texts as its documents."""

    def fit(self, X: object, y: object = None, *, ids: object = None, tags: object = None) -> Self:
        """Trains on the texts `X`, and computes their vectors for `search`. `y` is for pipelines.

        `tags` has for each text a tag, a list of tags, or None.
        """
        if ids is None:
            _check_targets_are_not_ids(y)
        self._fit_trials([self], X, y, ids=ids, tags=tags)
        return self

    def fit_transform(
        self, X: object, y: object = None, *, ids: object = None, tags: object = None
    ) -> Vectors:
        """The same as `fit(X).transform(X)`, but in one process it reads the texts once."""
        texts = list(X) if self.distributed and isinstance(X, Iterator) else X
        self.fit(texts, y, ids=ids, tags=tags)
        return self.vectors_.copy() if self.ids_ else self.transform(texts)
