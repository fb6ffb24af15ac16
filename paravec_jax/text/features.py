"""A classifier's features: words, their n-grams, and subwords, whose ids follow in that order."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from paravec_jax.text import ngrams
from paravec_jax.text.corpus import Corpus
from paravec_jax.text.index import UNKNOWN
from paravec_jax.text.subwords import SubwordVocabulary
from paravec_jax.text.tokenizer import Tokens
from paravec_jax.text.vocabulary import FeatureFormat, Vocabulary

_BLOCK_TOKENS = 2**18
_MIN_OWN_WEIGHT = 0.01  # of a word that is unfolded, relative to its folded weight


def expand_to_subwords(
    tokens: Corpus, parts: Corpus, feature_format: FeatureFormat, directory: Path | None
) -> Corpus:
    """Each text's words, in `feature_format`, replaced by their `parts`, which take their counts.

    A subword of several words is listed for each, so that a text is a sum over its words.
    """

    def expand_block(words: Corpus) -> Corpus:
        if feature_format == "sequence":
            return words.expand_ids(parts)
        bags = words.to_bag_of_words().apply_sublinear_tf()
        assert bags.counts is not None
        counts = np.repeat(bags.counts, parts.lengths[bags.ids])
        return dataclasses.replace(bags.expand_ids(parts), counts=counts)

    return Corpus.concatenate(map(expand_block, tokens.iterate_blocks(_BLOCK_TOKENS)), directory)


def append_subwords(features: Corpus, subwords: Corpus, first_id: int) -> Corpus:
    """Each text's `features`, and then its `subwords`, whose ids start at `first_id`."""
    counts = np.ones(len(subwords.ids), np.float32) if subwords.counts is None else subwords.counts
    return features.join_documents(
        Corpus(subwords.ids + np.int32(first_id), subwords.offsets, counts)
    )


def append_all_subwords(
    features: Corpus, subwords: Corpus, first_id: int, directory: Path | None
) -> Corpus:
    """`append_subwords` of a large corpus."""

    def append_blocks() -> Iterator[Corpus]:
        stop = 0
        for block in subwords.iterate_blocks(_BLOCK_TOKENS):
            start, stop = stop, stop + len(block)
            yield append_subwords(features.slice_documents(start, stop), block, first_id)

    return Corpus.concatenate(append_blocks(), directory)


def split_unknown_tokens(
    subwords: SubwordVocabulary, tokens: Corpus, scanned: Tokens
) -> tuple[NDArray[np.intp], Corpus]:
    """The positions of the `UNKNOWN` `tokens`, and a document of subwords for each of them."""
    positions = np.flatnonzero(tokens.ids == UNKNOWN)
    return positions, subwords.split_words(scanned.get_strings(positions))


class FeatureTable(NamedTuple):
    """A weight and an embedding for each feature.

    Training reads every word with its subwords. In a trained model these are folded into the
    word's own row, so prediction reads subwords only for unknown words.
    """

    vocabulary: Vocabulary
    subwords: SubwordVocabulary | None
    weights: NDArray[np.float32]
    embeddings: NDArray[np.float32]
    power: int  # pooling divides by `sum(weights ** power) ** (1 / power)`

    def _list_subwords(self) -> Corpus:
        """For each word, the feature ids of its subwords."""
        assert self.subwords is not None
        parts = self.subwords.split_words(self.vocabulary.words)
        return Corpus(parts.ids + np.int32(len(self.vocabulary)), parts.offsets)

    def _add_subwords(self, sign: int) -> "FeatureTable":
        if not self.subwords:
            return self
        parts, words = self._list_subwords(), slice(len(self.vocabulary.words))
        entries = self.weights[parts.ids], parts.ids, parts.offsets
        matrix = sparse.csr_array(entries, (len(parts), len(self.weights)))
        own_powers = self.weights[words] ** self.power
        documents = np.repeat(np.arange(len(parts)), parts.lengths)
        powers = own_powers + sign * np.bincount(documents, matrix.data**self.power, len(parts))
        powers = np.maximum(powers, own_powers * _MIN_OWN_WEIGHT**self.power)
        weights, embeddings = self.weights.copy(), np.array(self.embeddings)
        weights[words] = powers ** (1 / self.power)
        embeddings[words] *= self.weights[words, None]
        embeddings[words] += sign * (matrix @ self.embeddings)
        embeddings[words] /= weights[words, None]
        return self._replace(weights=weights, embeddings=embeddings)

    def fold_subwords(self) -> "FeatureTable":
        """A table in which a word alone pools as it does with its subwords in this one."""
        return self._add_subwords(1)

    def unfold_subwords(self) -> "FeatureTable":
        """The inverse of `fold_subwords`."""
        return self._add_subwords(-1)

    def _estimate_use_counts(self) -> np.ndarray:
        """How often prediction would read each row, in texts like the training texts.

        A subword counts once for each word that has it, as if each word were misspelt once.
        """
        counts = np.zeros(len(self.weights))
        if self.subwords:
            counts += self._list_subwords().count_ids(len(counts))
        counts[: len(self.vocabulary)] = np.maximum(self.vocabulary.counts, 1) - 0.5
        return counts

    def prune(self, count: int, min_importance: float = 0.0) -> "FeatureTable":
        """The `count` most important features, or more to have `min_importance` of the total.

        A feature's importance is its use count times the squared norm of its weighted row.
        """
        vocabulary, word_count = self.vocabulary, len(self.vocabulary.words)
        importances = self._estimate_use_counts() * self.weights**2
        importances *= np.einsum("vd,vd->v", self.embeddings, self.embeddings)
        priorities, parts = importances.copy(), ngrams.split_keys(vocabulary.keys)
        for _ in range(1, vocabulary.max_ngram_length):  # an n-gram is found through its parts
            own = np.nextafter(priorities[word_count : len(vocabulary)], np.inf)
            np.maximum.at(priorities, parts.ravel(), np.tile(own, 2))
        priorities[priorities[:word_count].argmax()] = np.inf
        order = np.argsort(-priorities, kind="stable")
        totals = importances[order].cumsum()
        count = max(count, int(np.searchsorted(totals, min_importance * totals[-1])))
        kept = np.sort(order[:count])
        word_ids, ngram_ids, subword_ids = np.split(
            kept, np.searchsorted(kept, [word_count, len(vocabulary)])
        )
        prefixes, last_words = np.searchsorted(kept, parts[:, ngram_ids - word_count])
        subwords, subword_ids = self.subwords, subword_ids - len(vocabulary)
        if subwords is not None:
            keys, counts = subwords.keys[subword_ids], subwords.counts[subword_ids]
            subwords = dataclasses.replace(subwords, keys=keys, counts=counts)
        vocabulary = dataclasses.replace(
            vocabulary,
            words=[vocabulary.words[i] for i in word_ids.tolist()],
            keys=prefixes << 32 | last_words,
            counts=vocabulary.counts[kept[: len(word_ids) + len(ngram_ids)]],
        )
        return FeatureTable(
            vocabulary, subwords, self.weights[kept], self.embeddings[kept], self.power
        )
