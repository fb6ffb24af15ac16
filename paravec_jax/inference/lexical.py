"""Adds what a text's spelling says to its paragraph vector, after training and on the host.

With x the text's TF-IDF weights of subwords at length 1, and p its paragraph vector, the result is

    unit(unit(unit(p) + unit(x S)) + overlap_weight * (x R - mean of x R))

A row of S is the weighted mean of unit(p) over the training texts with that subword, so a misspelt
or compound word gets the topic of its parts. A row of R is random signs from the subword's hash.
It takes no storage, exists for unknown words too, and approximates the cosine of two texts' x. It
is zero in the first half of the columns, where a linear classifier finds the topics without noise.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from paravec_jax.runtime.native import njit
from paravec_jax.search.cosine import normalize_rows
from paravec_jax.text.corpus import Corpus
from paravec_jax.text.spelled import SpelledTokens
from paravec_jax.text.subwords import NgramRange, SubwordVocabulary, hash_subwords
from paravec_jax.text.weights import compute_normalized_idf

type Matrix = NDArray[np.float32]

_SAMPLE_TOKENS = 2**20  # that S is estimated from
_MIN_KNOWN_FRACTION = 1 / 3  # of the subwords of a text with no known word; fewer match by chance
_SIGNS_BY_BYTE = 2 * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1).astype("f4") - 1


@njit(nogil=True)
def _add_random_rows(
    keys: np.ndarray, weights: np.ndarray, offsets: np.ndarray, sums: np.ndarray
) -> None:
    """Each key seeds SplitMix64 (Steele et al. 2014), whose bits are the signs of its row."""
    for word in range(len(sums)):
        for entry in range(offsets[word], offsets[word + 1]):
            state, bits = np.uint64(keys[entry]), np.uint64(0)
            for group in range(sums.shape[1]):
                if group % 8 == 0:
                    state += np.uint64(0x9E3779B97F4A7C15)
                    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
                    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
                    bits ^= bits >> np.uint64(31)
                byte = bits & np.uint64(255)
                for column in range(8):
                    sums[word, group, column] += weights[entry] * _SIGNS_BY_BYTE[byte, column]
                bits >>= np.uint64(8)


def _to_matrix(bags: Corpus, width: int) -> sparse.csr_array:
    return sparse.csr_array((bags.counts, bags.ids, bags.offsets), (len(bags), width))


class _Features(NamedTuple):
    """x as the product of two matrices, so that each distinct word's subwords are summed once."""

    texts_by_words: sparse.csr_array
    words_by_subwords: sparse.csr_array  # the known subwords
    keys: NDArray[np.int64]  # of all subwords of each word
    weights: NDArray[np.float32]
    offsets: NDArray[np.int64]

    def compute_known_fractions(self) -> NDArray[np.float64]:
        """Of the subwords of each text's words."""
        known_counts, all_counts = np.diff(self.words_by_subwords.indptr), np.diff(self.offsets)
        known, total = (self.texts_by_words @ counts for counts in (known_counts, all_counts))
        return known / np.maximum(total, 1e-30)

    def project_randomly(self, width: int) -> Matrix:
        sums = np.zeros((len(self.offsets) - 1, -(-width // 8), 8), np.float32)
        _add_random_rows(self.keys, self.weights, self.offsets, sums)
        by_word = sums.reshape(len(sums), 8 * sums.shape[1])
        return (self.texts_by_words @ by_word)[:, :width] / np.float32(width**0.5)


@dataclasses.dataclass(frozen=True, eq=False)
class LexicalEncoder:
    """`rows` is S, or empty without character n-grams. The counts are of `text_count` texts."""

    subwords: SubwordVocabulary
    text_count: int
    overlap_weight: float
    rows: Matrix
    projection_mean: Matrix
    typical_norm: float  # of p, for a text with known subwords and no known word

    @functools.cached_property
    def _idf(self) -> NDArray[np.float32]:
        """By id. The last is for `UNKNOWN`."""
        counts = np.append(self.subwords.counts, 1).clip(max=self.text_count)
        return compute_normalized_idf(counts, self.text_count).astype(np.float32)

    def _extract_features(self, texts: SpelledTokens) -> _Features:
        keys, offsets = subwords = hash_subwords(texts.words, self.subwords.ngram_range)
        ids, word_count = self.subwords.find_ids(subwords).ids, len(texts.words)
        weights = self._idf[ids]
        bags = texts.tokens.to_bag_of_words().apply_sublinear_tf()
        assert bags.counts is not None
        # Different words count as orthogonal, so the norm needs no text's own list of subwords.
        squares = _sum_ranges(weights**2, offsets)
        norms = np.sqrt(_sum_ranges(bags.counts**2 * squares[bags.ids], bags.offsets))
        bags.counts[:] /= np.repeat(np.maximum(norms, 1e-30), bags.lengths)
        known = Corpus(ids, offsets, weights).drop_unknown()
        matrices = _to_matrix(bags, word_count), _to_matrix(known, len(self.subwords))
        return _Features(*matrices, keys, weights, offsets)

    def __call__(self, texts: SpelledTokens, vectors: Matrix) -> Matrix:
        """The new vectors, at the norms of the paragraph `vectors`. Zero if nothing is known."""
        features, norms = self._extract_features(texts), np.linalg.norm(vectors, axis=1)
        result = normalize_rows(vectors)
        if len(self.rows):
            topics = features.texts_by_words @ (features.words_by_subwords @ self.rows)
            if not norms.all():
                topics[
                    (norms == 0) & (features.compute_known_fractions() < _MIN_KNOWN_FRACTION)
                ] = 0
            result = normalize_rows(result + normalize_rows(topics))
        norms = np.where(norms > 0, norms, np.float32(self.typical_norm)) * result.any(axis=1)
        if self.overlap_weight:
            width = len(self.projection_mean)
            projection = features.project_randomly(width) - self.projection_mean
            result[:, -width:] += np.float32(self.overlap_weight) * projection
            result = normalize_rows(result)
        return result * norms[:, None]

    def erase_words(self, words: Sequence[str], kept_words: Sequence[str]) -> "LexicalEncoder":
        """Without the subwords that `words` have and `kept_words` do not."""
        is_kept = np.ones(len(self.subwords), bool)
        is_kept[self.subwords.split_words(words).ids] = False
        is_kept[self.subwords.split_words(kept_words).ids] = True
        subwords = dataclasses.replace(
            self.subwords, keys=self.subwords.keys[is_kept], counts=self.subwords.counts[is_kept]
        )
        rows = self.rows[is_kept] if len(self.rows) else self.rows
        return dataclasses.replace(self, subwords=subwords, rows=rows)


def _sum_ranges(values: np.ndarray, offsets: NDArray[np.int64]) -> NDArray[np.float64]:
    lengths = np.diff(offsets)
    sums = np.bincount(np.repeat(np.arange(len(lengths)), lengths), values, len(lengths))
    return sums.astype(np.float64)


def fit_lexical_encoder(
    texts: SpelledTokens,
    vectors: Matrix,
    ngram_range: NgramRange | None,
    overlap_weight: float,
    max_subword_count: int,
) -> LexicalEncoder:
    """From the training texts and their paragraph `vectors`, or from a sample of many."""
    order = np.random.default_rng(0).permutation(len(vectors))
    size = 1 + np.searchsorted(np.cumsum(texts.tokens.lengths[order]), _SAMPLE_TOKENS)
    indices, width = np.sort(order[:size]), vectors.shape[1]
    texts = SpelledTokens(texts.words, texts.tokens.take(indices)).drop_unused_words()
    vectors, word_counts = vectors[indices], texts.tokens.count_documents(len(texts.words))
    subwords = SubwordVocabulary.from_words(
        texts.words, word_counts, ngram_range, 2, max_subword_count
    )
    no_rows, norm = np.zeros((0, width), np.float32), np.linalg.norm(vectors, axis=1).sum()
    norm /= max(1, int(vectors.any(axis=1).sum()))
    encoder = LexicalEncoder(subwords, len(indices), overlap_weight, no_rows, no_rows, float(norm))
    features, rows = encoder._extract_features(texts), no_rows
    if ngram_range:
        weighted = np.column_stack([normalize_rows(vectors), np.ones(len(vectors), np.float32)])
        sums = features.words_by_subwords.T @ (features.texts_by_words.T @ weighted)
        rows = sums[:, :-1] / (sums[:, -1:] + 1)  # which shrinks a rare subword's row
    projections = features.project_randomly(width - width // 2)
    mean = projections.sum(axis=0, dtype=np.float64) / (len(indices) + 1)
    return dataclasses.replace(encoder, rows=rows, projection_mean=mean.astype(np.float32))
