"""Which classes a text gets, from their probabilities."""

import numbers

import numpy as np

from paravec_jax.errors import ParavecError
from paravec_jax.inference.calibration import Matrix
from paravec_jax.text.corpus import Corpus, compute_offsets


def validate_probability_threshold(threshold: object) -> None:
    """Raises unless `threshold` is None or a probability."""
    is_number = isinstance(threshold, numbers.Real) and not isinstance(threshold, bool)
    if not (threshold is None or (is_number and 0 <= threshold <= 1)):  # type: ignore[operator]
        raise ParavecError(f"threshold must be a probability from 0 to 1; got {threshold!r:.60}.")


def select_classes(
    logits: Matrix, probabilities: Matrix, k: int | None, threshold: float, min_count: int = 0
) -> Corpus:
    """Each text's classes from `threshold` up, the best first, with their probabilities as counts.

    It has at most `k` and, with a `min_count` of 1, at least its best class.
    """
    texts = np.arange(len(logits))
    if k == 1:
        rows, columns = texts, logits.argmax(axis=1)
        if threshold and not min_count:
            rows = np.flatnonzero(probabilities[rows, columns] >= threshold)
            columns = columns[rows]
    else:
        is_selected = probabilities >= threshold
        if k is not None and k < logits.shape[1]:
            np.put_along_axis(is_selected, np.argpartition(-logits, k, axis=1)[:, k:], False, 1)
        if min_count:
            is_selected[texts, logits.argmax(axis=1)] = True
        rows, columns = np.nonzero(is_selected)
        columns = columns[np.lexsort((np.negative(logits[rows, columns]), rows))]
    offsets = compute_offsets(np.bincount(rows, minlength=len(logits)))
    return Corpus(columns.astype(np.int32), offsets, probabilities[rows, columns])
