"""What a word's frequency implies: its weight in the loss, and its probability as noise."""

import numpy as np
from numpy.typing import NDArray

_GOLDEN_RATIO = (5**0.5 - 1) / 2


def compute_keep_probabilities(counts: np.ndarray, threshold: float) -> NDArray[np.float32]:
    """word2vec's subsampling: `min(1, sqrt(t / f) + t / f)` for a word of frequency f.

    As the word's weight, it has the mean of random subsampling and none of its variance.
    """
    if not threshold:
        return np.ones(len(counts), np.float32)
    ratio = threshold * counts.sum() / np.maximum(counts, 1)
    return np.minimum(1, np.sqrt(ratio) + ratio).astype(np.float32)


def compute_count_shrinkage(counts: np.ndarray) -> NDArray[np.float32]:
    """`n / (n + k)` for a word seen n times, since a rare word's vector is mostly noise."""
    return np.asarray(counts / (counts + min(3e-5 * counts.sum(), 200)), np.float32)


def compute_normalized_idf(document_counts: np.ndarray, total_count: int) -> NDArray[np.float64]:
    """`1 + log(total_count / document_counts)`, smoothed, and scaled to at most 1."""
    return (1 + np.log((total_count + 1) / (document_counts + 1))) / (1 + np.log(total_count + 1))


def compute_noise_probabilities(counts: np.ndarray) -> NDArray[np.float64]:
    """word2vec's noise distribution: the counts to the power 3/4."""
    return counts**0.75 / np.sum(counts**0.75)


def sample_noise_ids(cumulative: np.ndarray, offsets: np.ndarray, count: int) -> NDArray[np.int32]:
    """For each offset in [0, 1), `count` ids from a `cumulative` distribution.

    Their quantiles are a golden-ratio sequence, so that every run of them is spread evenly.
    """
    quantiles = (offsets[..., None] + _GOLDEN_RATIO * np.arange(count)) % 1
    return np.searchsorted(cumulative[:-1], quantiles).astype(np.int32)
