"""Cosine geometry of document vectors."""

import itertools
import numbers
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from paravec_jax.errors import ParavecError

Vectors = NDArray[np.float32]
MAX_SCORE_COUNT = 2**25  # in memory at once
_BLOCK_ROW_COUNT, _PAIR_BLOCK_ROW_COUNT = 8192, 2048
_COSINE_ERROR = 1e-6  # so that equal vectors reach a threshold of 1


def iterate_row_blocks[T: np.generic](vectors: NDArray[T]) -> Iterator[NDArray[T]]:
    """Views of consecutive rows, so that work on a memory-mapped array needs little memory."""
    starts = range(0, len(vectors), _BLOCK_ROW_COUNT)
    return (vectors[start : start + _BLOCK_ROW_COUNT] for start in starts)


def compute_norms(vectors: Vectors) -> Vectors:
    """The length of each vector, or a tiny number in place of 0."""
    return np.maximum(np.sqrt(np.vecdot(vectors, vectors)), np.float32(1e-30))


def normalize_rows(vectors: Vectors) -> Vectors:
    """The vectors at length 1. Zero stays zero."""
    return vectors / compute_norms(vectors)[..., None]


def compute_mean_direction(vectors: Vectors) -> Vectors:
    """The mean of the unit vectors, shrunk so that even a corpus of one is not centred to zero."""
    total, nonzero_count = np.zeros(vectors.shape[1:]), 0
    for block in map(normalize_rows, iterate_row_blocks(vectors)):
        total += block.sum(axis=0, dtype=np.float64)
        nonzero_count += int(block.any(axis=(1, 2)).sum())
    return np.asarray(total / (nonzero_count + 1), np.float32)


def validate_result_count(k: int) -> int:
    """`k`, if it is a valid number of results."""
    if not isinstance(k, numbers.Integral) or k < 1:
        raise ParavecError(f"k must be an integer of 1 or more; got {k!r}.")
    return k


def select_best(scores: Vectors, k: int, threshold: float = -np.inf) -> NDArray[np.int64]:
    """The indices of up to `k` finite scores of `threshold` or more, the best and first first."""
    sample = scores[:: max(1, len(scores) // (1024 * k))]  # its k-th score is a lower bound
    lower_bound = max(threshold, float(np.finfo(np.float32).min))
    if len(sample) > k:
        lower_bound = max(lower_bound, float(np.partition(sample, -k)[-k]))
    indices = np.flatnonzero(scores >= min(lower_bound, float(np.finfo(np.float32).max)))
    return indices[np.argsort(-scores[indices], kind="stable")[:k]]


def find_nearest(vectors: Vectors, query: Vectors, k: int) -> list[tuple[int, float]]:
    """The (row, cosine) of the `k` vectors nearest to `query`. A zero query has none."""
    cosines = (vectors @ normalize_rows(query) / compute_norms(vectors)).clip(-1, 1)
    rows = select_best(cosines, validate_result_count(k), -np.inf if query.any() else np.inf)
    return list(zip(rows.tolist(), cosines[rows].tolist(), strict=True))


def iterate_similar_pairs(vectors: Vectors, threshold: float) -> Iterator[tuple[int, int, float]]:
    """Each (row, later row, cosine) with a cosine of `threshold` or more, in quadratic time."""
    starts = range(0, len(vectors), _PAIR_BLOCK_ROW_COUNT)
    for start, other_start in itertools.combinations_with_replacement(starts, 2):
        block, other = (
            normalize_rows(vectors[s : s + _PAIR_BLOCK_ROW_COUNT]) for s in (start, other_start)
        )
        cosines = block @ other.T
        is_similar = cosines >= threshold - _COSINE_ERROR
        rows, columns = np.divmod(np.flatnonzero(is_similar), len(other))
        is_pair = (
            (start + rows < other_start + columns) & block.any(1)[rows] & other.any(1)[columns]
        )
        rows, columns = rows[is_pair], columns[is_pair]
        found = start + rows, other_start + columns, cosines[rows, columns].clip(-1, 1)
        yield from zip(*(values.tolist() for values in found), strict=True)
