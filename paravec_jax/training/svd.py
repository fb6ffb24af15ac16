"""Initial vectors for the target words, from latent semantic analysis (Deerwester et al. 1990).

From random vectors a small corpus needs many epochs, in which the model memorizes its rare words.
From these it needs few. A large corpus gains too, as its workers start out in agreement.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from threadpoolctl import threadpool_limits

from paravec_jax.sparse.updates import RMS_COLUMN_COUNT
from paravec_jax.text.corpus import Corpus
from paravec_jax.text.weights import compute_normalized_idf

_SAMPLE_ENTRIES = 1_000_000  # of the matrix that is decomposed
_DOCUMENTS_PER_DIMENSION = 4  # with fewer, the singular values scale the vectors in full
_STEM_LENGTH = 5  # letters
_TYPICAL_NORM = 2.5  # of a word's vector
_OVERSAMPLING, _POWER_ITERATIONS = 10, 2


def _compute_gram_eigenvectors(matrix: NDArray[np.float32]) -> tuple[np.ndarray, np.ndarray]:
    """The singular values of a tall `matrix` above rounding error, and their right vectors."""
    blocks = (matrix[i : i + 2**13].astype(np.float64) for i in range(0, len(matrix), 2**13))
    squares, vectors = np.linalg.eigh(sum(block.T @ block for block in blocks))
    kept = np.flatnonzero(squares > 1e-10 * squares[-1])[::-1]
    return np.sqrt(squares[kept]), vectors[:, kept]


def _orthonormalize(matrix: NDArray[np.float32]) -> NDArray[np.float32]:
    values, vectors = _compute_gram_eigenvectors(matrix)
    return matrix @ (vectors / values).astype(np.float32)


def compute_randomized_svd(
    matrix: sparse.csc_array, rank: int, rng: np.random.Generator
) -> tuple[np.ndarray, NDArray[np.float32]]:
    """Up to `rank` singular values, and the right vectors as columns (Halko et al. 2011)."""
    basis = rng.standard_normal((matrix.shape[0], rank + _OVERSAMPLING), np.float32)
    for _ in range(_POWER_ITERATIONS):
        basis = _orthonormalize(matrix @ (matrix.T @ basis))
    basis = _orthonormalize(matrix.T @ basis)
    values, vectors = _compute_gram_eigenvectors(matrix @ basis)
    return values[:rank], basis @ vectors[:, :rank].astype(np.float32)


def _rotate_randomly(vectors: np.ndarray, dim: int, rng: np.random.Generator) -> np.ndarray:
    """The same dot products in `dim` columns, which are all of about one size.

    AdaGrad measures a wide row by its last columns. If those were small, its steps would diverge.
    """
    basis, _ = np.linalg.qr(rng.standard_normal((dim, vectors.shape[1]), np.float32))
    return vectors @ basis.T


def _map_words_to_stems(matrix: sparse.csr_array, words: Sequence[str]) -> sparse.csr_array:
    """Maps a word's column to itself and to that of its first letters, which related words share.

    A stem weighs less than its word, by the ratio of their inverse document frequencies.
    """
    size, stem_ids = matrix.shape[1], dict[str, int]()
    stems = [
        stem_ids.setdefault(w[:_STEM_LENGTH] if w.isalpha() else w, len(stem_ids)) for w in words
    ]
    stems += range(len(words), size)  # an n-gram is its own stem
    to_stems = sparse.eye_array(size, format="csr")[stems]
    word_idf, stem_idf = (
        compute_normalized_idf((m > 0).sum(axis=0), m.shape[0]) for m in (matrix, matrix @ to_stems)
    )
    to_stems = sparse.diags_array(1 / word_idf) @ to_stems @ sparse.diags_array(stem_idf)
    return sparse.hstack([sparse.eye_array(size), to_stems], "csr", np.float32)


@threadpool_limits.wrap(1)  # so that the result does not depend on the number of cores
def compute_svd_init(
    corpus: Corpus,
    word_weights: NDArray[np.float32],
    dim: int,
    rng: np.random.Generator,
    words: Sequence[str] = (),
) -> NDArray[np.float32]:
    """For each id, its components in the first `dim` singular vectors of the weighted bags.

    In a small corpus, the ids that have a string in `words` also get their stem's components. Wide
    vectors are rotated.
    """
    order = rng.permutation(len(corpus))
    sample_size = 1 + np.searchsorted(np.cumsum(corpus.lengths[order]), _SAMPLE_ENTRIES)
    bags = corpus.take(order[:sample_size]).to_bag_of_words()
    table = np.zeros((len(word_weights), dim), np.float32)
    if not len(bags.ids):
        return table
    weights = word_weights[bags.ids] * np.asarray(bags.counts)
    matrix = sparse.csr_array((weights, bags.ids, bags.offsets), (len(bags), len(table)))
    if words and len(bags) == len(corpus):
        features = _map_words_to_stems(matrix, words)
    else:
        features = sparse.eye_array(len(table), dtype=np.float32, format="csr")
    word_totals = matrix.sum(axis=0)
    features = features[:, np.flatnonzero(word_totals @ features)]
    columns = (matrix @ features).tocsc()  # so that only the documents' rows are read at random
    columns.data /= np.sqrt(columns.power(2).sum(axis=1))[columns.indices]
    values, vectors = compute_randomized_svd(columns, dim, rng)
    # With few documents for each dimension the last vectors describe single ones, so they shrink.
    # The first is the direction that all documents share, and counts no more than the second.
    exponent = min(1, _DOCUMENTS_PER_DIMENSION * dim / len(bags))
    scales = np.maximum(np.minimum(values, values[:2].min()) ** exponent, 1e-4).astype(np.float32)
    is_kept = values > 1e-4 * values[0]
    seen_ids = np.flatnonzero(features.sum(axis=1))
    vectors = features[seen_ids] @ (vectors * scales)[:, is_kept]
    if dim > RMS_COLUMN_COUNT:
        vectors = _rotate_randomly(vectors, dim, rng)
    mean_square = np.average(np.sum(vectors**2, axis=1), weights=word_totals[seen_ids])
    table[seen_ids, : vectors.shape[1]] = _TYPICAL_NORM / mean_square**0.5 * vectors
    return table
