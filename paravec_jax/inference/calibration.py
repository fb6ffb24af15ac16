"""From a network's class scores to calibrated logits."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type Matrix = NDArray[np.float32]

_FAMILIARITY_SLOPE, _FAMILIARITY_MIDPOINT = 8, 0.3  # of a top logit, relative to the typical one


def _compute_sigmoid(logits: Matrix) -> Matrix:
    return np.asarray(1 / (1 + np.exp(-np.maximum(logits, -80))), np.float32)


def compute_top_logits(logits: Matrix) -> Matrix:
    """A column with each row's maximum, less its mean."""
    return logits.max(axis=1, keepdims=True) - logits.mean(axis=1, keepdims=True)


class Calibration(NamedTuple):
    """The logits are `(scale * scores + offsets) * coverage ** coverage_exponent`.

    A text's coverage is the fraction of its tokens that are known.
    """

    offsets: NDArray[np.float32]
    scale: float = 1.0
    coverage_exponent: float = 0.0
    typical_top_logit: float = 0.0  # the median of `compute_top_logits`, or 0 for a plain softmax
    threshold: float = 0.5  # the probability from which a text with several labels has a class
    min_label_count: int = 0  # of such a text, whatever their probabilities

    def compute_logits(self, scores: Matrix, coverage: Matrix | float = 1.0) -> Matrix:
        """`coverage` is a column."""
        logits = scores * np.float32(self.scale) + self.offsets
        logits *= coverage**self.coverage_exponent
        return logits

    def compute_probabilities(self, logits: Matrix, is_multilabel: bool) -> Matrix:
        """The sigmoid of each logit, or the softmax of each row.

        A text that resembles no class has a low top logit, even where one class is clearly ahead.
        Its softmax is mixed with the uniform distribution, which keeps the order of its classes.
        """
        if is_multilabel:
            return _compute_sigmoid(logits)
        probabilities = np.exp(logits - logits.max(axis=1, keepdims=True))
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        if self.typical_top_logit:
            relative_tops = compute_top_logits(logits) / self.typical_top_logit
            weights = _compute_sigmoid(_FAMILIARITY_SLOPE * (relative_tops - _FAMILIARITY_MIDPOINT))
            probabilities *= weights
            probabilities += (1 - weights) / logits.shape[1]
        return probabilities
