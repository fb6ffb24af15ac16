"""A distilled Deep Averaging Network, frozen, as a function of texts.

It has no layer after `DAN.pool`, so it is one sparse product. That runs on the host, where there
is nothing to compile.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from paravec_jax.search.cosine import Vectors, compute_norms
from paravec_jax.text.corpus import Corpus
from paravec_jax.text.index import UNKNOWN, KeyIndex
from paravec_jax.text.spelling import SpellingIndex
from paravec_jax.text.subwords import NgramRange
from paravec_jax.text.tokenizer import hash_tokens
from paravec_jax.text.vocabulary import Vocabulary

type Speller = Callable[[NDArray[np.int64]], list[str]]
"""From positions in a corpus's `ids` to the tokens there."""


@dataclasses.dataclass(frozen=True, eq=False)
class FeatureExtractor:
    """A text's words and n-grams. With `char_ngram_range`, known words stand for an unknown one."""

    vocabulary: Vocabulary
    char_ngram_range: NgramRange | None

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """Omits the cached hash tables, which cannot be mapped read-only."""
        return type(self), (dataclasses.replace(self.vocabulary), self.char_ngram_range)

    @functools.cached_property
    def _spelling_index(self) -> SpellingIndex:
        assert self.char_ngram_range
        return SpellingIndex(self.vocabulary.words, self.char_ngram_range)

    def __call__(self, tokens: Corpus, spell: Speller) -> Corpus:
        """Sublinear bags of ids. One that stands for an unknown word can be listed twice."""
        features = self.vocabulary.extract_features(tokens, "sublinear bag")
        positions = np.flatnonzero(tokens.ids == UNKNOWN)
        if not (self.char_ngram_range and len(positions)):
            return features
        words = spell(positions)
        word_indices = KeyIndex().add(hash_tokens(words))
        neighbours = self._spelling_index.find_neighbours(list(dict.fromkeys(words)))
        unknown = Corpus(word_indices, np.searchsorted(positions, tokens.offsets))
        bags = unknown.to_bag_of_words().apply_sublinear_tf()
        substitutes = bags.expand_ids(neighbours)
        assert bags.counts is not None and substitutes.counts is not None
        substitutes.counts[:] *= np.repeat(bags.counts, neighbours.lengths[bags.ids])
        return features.join_documents(substitutes)


@dataclasses.dataclass(frozen=True, eq=False)
class Embedder:
    """`unit(sum(count * word_weights[id] * embeddings[id]))` over a text's features."""

    embeddings: Vectors
    word_weights: NDArray[np.float32]

    def __call__(self, bags: Corpus) -> Vectors:
        """An empty bag gets the zero vector."""
        weights = self.word_weights[bags.ids] * np.asarray(bags.counts, np.float32)
        shape = len(bags), len(self.embeddings)
        vectors = sparse.csr_array((weights, bags.ids, bags.offsets), shape) @ self.embeddings
        vectors /= compute_norms(vectors)[:, None]
        return vectors
