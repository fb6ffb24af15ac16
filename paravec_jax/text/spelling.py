"""Finds the known words that are spelled most like an unknown one."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from paravec_jax.text.corpus import Corpus, compute_offsets
from paravec_jax.text.index import KeyIndex
from paravec_jax.text.subwords import NgramRange, hash_subwords
from paravec_jax.text.vocabulary import is_erased

_NEIGHBOUR_COUNT = 4
_MIN_SIMILARITY = 0.25  # the cosine of two words' sets of subwords; less occurs by chance
_SHARPNESS = 4  # the power of the similarity that weighs a neighbour
_MAX_POSTINGS = 256  # a subword of more words, such as "ing", matches none
_MAX_WORD_LENGTH = 64
_BATCH_SIZE = 4096  # words; it bounds the memory of their candidates


def _to_unit_rows(subwords: Corpus, subword_count: int) -> sparse.csr_array:
    """A word's unknown subwords count in its norm."""
    bags = subwords.to_bag_of_words()
    values = np.repeat(np.maximum(subwords.lengths, 1) ** -0.5, bags.lengths).astype(np.float32)
    return sparse.csr_array((values, bags.ids, bags.offsets), (len(bags), subword_count))


class SpellingIndex:
    """An inverted index from character n-grams to `words`."""

    def __init__(self, words: Sequence[str], ngram_range: NgramRange) -> None:
        self._ngram_range = ngram_range
        keys, offsets = hash_subwords(["" if is_erased(w) else w for w in words], ngram_range)
        self._subword_index = KeyIndex()
        subwords = Corpus(self._subword_index.add(keys), offsets)
        postings = _to_unit_rows(subwords, self._subword_index.size).T.tocsr()
        sizes = np.diff(postings.indptr)
        postings.data[np.repeat(sizes > _MAX_POSTINGS, sizes)] = 0
        postings.eliminate_zeros()
        self._postings = postings

    def find_neighbours(self, words: Sequence[str]) -> Corpus:
        """For each of `words`, a bag of the most similar ones. Its counts have the L2 norm 1."""
        if len(words) > _BATCH_SIZE:
            return Corpus.concatenate(
                map(self.find_neighbours, itertools.batched(words, _BATCH_SIZE))
            )
        keys, offsets = hash_subwords([w[:_MAX_WORD_LENGTH] for w in words], self._ngram_range)
        subwords = Corpus(self._subword_index.find(keys), offsets)
        matrix = _to_unit_rows(subwords, self._subword_index.size) @ self._postings
        entries = np.flatnonzero(matrix.data >= _MIN_SIMILARITY)
        rows = np.searchsorted(matrix.indptr, entries, "right") - 1
        entries = entries[np.lexsort((matrix.indices[entries], -matrix.data[entries], rows))]
        is_kept = np.arange(len(rows)) - np.searchsorted(rows, rows) < _NEIGHBOUR_COUNT
        entries, rows = entries[is_kept], rows[is_kept]
        weights = matrix.data[entries] ** _SHARPNESS
        weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
        offsets = compute_offsets(np.bincount(rows, minlength=len(words)))
        return Corpus(matrix.indices[entries].astype(np.int32), offsets, weights)
