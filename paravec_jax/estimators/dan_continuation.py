"""Starts a `DANClassifier` from a fitted model, with new words and new classes."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple, Self

import jax
import numpy as np
from jaxtyping import PyTree
from numpy.typing import NDArray
from scipy import sparse

from paravec_jax.estimators.labels import Labels
from paravec_jax.inference.calibration import Calibration
from paravec_jax.inference.embedder import Embedder
from paravec_jax.inference.predictor import Predictor
from paravec_jax.text import ngrams
from paravec_jax.text.corpus import Corpus
from paravec_jax.text.features import FeatureTable
from paravec_jax.text.index import UNKNOWN, KeyIndex
from paravec_jax.text.subwords import SubwordVocabulary
from paravec_jax.text.tokenizer import hash_tokens
from paravec_jax.text.vocabulary import Vocabulary
from paravec_jax.training.initialization import Rows

_ENCODER_WEIGHT = 3.0  # the root mean square over tokens
_ENCODER_ROW_NORM = 8.0
_ENCODER_WORD_DROPOUT = 0.3
_MIN_REHEARSAL_LIMIT = 100  # texts for a class
_MAX_REHEARSAL_SCORES = 2**24  # words times classes


def _find_word_ids(vocabulary: Vocabulary, words: list[str]) -> NDArray[np.int32]:
    """The index in `words` of each word of `vocabulary`, or `UNKNOWN`."""
    return KeyIndex(hash_tokens(words)).find(hash_tokens(vocabulary.words))


class InitialFeatures(NamedTuple):
    """The features that `init_model` hands on, unfolded, and the options that they need."""

    table: FeatureTable
    options: Mapping[str, object]

    @classmethod
    def from_encoder(cls, vocabulary: Vocabulary, embedder: Embedder) -> Self:
        """The same products of weight and row, with every row at one length."""
        rows = np.asarray(embedder.embeddings)
        norms = np.linalg.norm(rows, axis=1).clip(1e-6)
        weights = embedder.word_weights * norms
        weights *= _ENCODER_WEIGHT / np.average(weights**2, weights=vocabulary.counts + 1e-9) ** 0.5
        rows = rows * (_ENCODER_ROW_NORM / norms[:, None])
        options = {
            "dim": rows.shape[1],
            "lowercase": vocabulary.tokenizer.lowercase,
            "ngrams": vocabulary.max_ngram_length,
            "word_dropout": _ENCODER_WORD_DROPOUT,
        }
        return cls(FeatureTable(vocabulary, None, weights.astype(np.float32), rows, 2), options)

    def extend_words(self, vocabulary: Vocabulary, min_count: int) -> Vocabulary:
        """Appends this model's other words. Each of its words counts `min_count` or more."""
        own = self.table.vocabulary.without_ngrams
        extended = vocabulary.append_words(own.words)
        ids = _find_word_ids(own, extended.words)
        extended.counts[ids] = np.maximum(extended.counts[ids], own.counts).clip(min_count)
        return extended

    def extend_ngrams(self, vocabulary: Vocabulary) -> tuple[Vocabulary, NDArray[np.int32]]:
        """Appends this model's other n-grams. Also gives the new id of each of its ids, if any."""
        own, index = self.table.vocabulary, KeyIndex(vocabulary.keys)
        new_ids = np.full(len(own), UNKNOWN, np.int32)
        new_ids[: len(own.words)] = _find_word_ids(own, vocabulary.words)
        parts, ngram_ids = ngrams.split_keys(own.keys), new_ids[len(own.words) :]
        for _ in range(1, vocabulary.max_ngram_length):
            prefixes, last_words = new_ids[parts].astype(np.int64)
            is_ready = (prefixes != UNKNOWN) & (last_words != UNKNOWN)
            keys = (prefixes << 32 | last_words)[is_ready]
            ngram_ids[is_ready] = len(vocabulary.words) + index.add(keys)
        counts = np.pad(vocabulary.counts, (0, index.size - len(vocabulary.keys)))
        is_kept = new_ids != UNKNOWN
        np.maximum.at(counts, new_ids[is_kept], own.counts[is_kept])
        return dataclasses.replace(vocabulary, keys=index.get_keys(), counts=counts), new_ids

    def select_rows(
        self, new_ids: NDArray[np.int32], subwords: SubwordVocabulary | None, first_subword_id: int
    ) -> tuple[Rows, NDArray[np.float32]]:
        """The embeddings at the `new_ids` of `extend_ngrams` and at `subwords`; their weights."""
        if subwords and self.table.subwords:
            ids = KeyIndex(subwords.keys).find(self.table.subwords.keys)
            new_ids = np.append(new_ids, np.where(ids == UNKNOWN, ids, ids + first_subword_id))
        kept = np.flatnonzero(new_ids != UNKNOWN)
        return Rows(new_ids[kept], self.table.embeddings[kept]), self.table.weights[kept]


class InitialClasses(NamedTuple):
    """What a classifier hands on beside its features."""

    labels: Labels
    class_counts: NDArray[np.int64]
    vocabulary: Vocabulary
    predictor: Predictor
    calibration: Calibration

    def extend_by_class(self, values: np.ndarray, labels: Labels, fill: object) -> np.ndarray:
        """`values`, whose last axis is by class, for the classes of `labels`."""
        index_by_label = {label: index for index, label in enumerate(labels.values)}
        extended = np.full((*values.shape[:-1], len(labels.classes)), fill, values.dtype)
        extended[..., [index_by_label[label] for label in self.labels.values]] = values
        return extended

    def extend_layers(self, labels: Labels, seed: int) -> PyTree:
        """The layers, with random weights and the mean bias for each new class."""
        layers = jax.tree.map(np.asarray, self.predictor.params["layers"])
        kernel, rng = layers["scores"]["kernel"], np.random.default_rng(seed)
        noise = rng.normal(0, kernel.std(), (len(kernel), len(labels.classes)))
        scores = {
            name: self.extend_by_class(values, labels, noise if name == "kernel" else values.mean())
            for name, values in layers["scores"].items()
        }
        return layers | {"scores": scores}

    def extend_calibration(self, labels: Labels) -> Calibration:
        """The calibration, with the mean offset for each new class."""
        offsets = self.calibration.offsets
        return self.calibration._replace(
            offsets=self.extend_by_class(offsets, labels, offsets.mean())
        )

    def _compute_word_probabilities(self) -> tuple[np.ndarray, np.ndarray]:
        """The ids of the most frequent words, and `P(word) P(class | word)` of each."""
        counts = self.vocabulary.without_ngrams.counts
        limit = _MAX_REHEARSAL_SCORES // len(self.class_counts)
        ids = np.argsort(-counts, kind="stable")[:limit].astype(np.int32)
        batches = self.predictor.iterate_batches(Corpus(ids, np.arange(len(ids) + 1)))
        logits = self.calibration.compute_logits(np.concatenate([s for _, _, s in batches]))
        probabilities = self.calibration.compute_probabilities(logits, self.labels.is_multilabel)
        return ids, probabilities * counts[ids, None] + 1e-30

    def sample_rehearsals(
        self,
        labels: Labels,
        targets: sparse.csr_array,
        words: list[str],
        length: int,
        seed: int,
    ) -> tuple[Corpus, sparse.csr_array]:
        """Texts, as indices of `words`, for the classes that have fewer texts than before.

        Training on new classes alone would erase the others. A text is `length` words, drawn by
        their probability in its class.
        """
        counts = targets.sum(axis=0).astype(np.int64)
        old_indices = self.extend_by_class(np.arange(len(self.class_counts)), labels, UNKNOWN)
        deficits = self.extend_by_class(self.class_counts, labels, 0) - counts
        deficits = deficits.clip(0, max(_MIN_REHEARSAL_LIMIT, counts.max()))
        rng, samples = np.random.default_rng(seed), [np.empty(0, np.int32)]
        if deficits.any():
            ids, probabilities = self._compute_word_probabilities()
            for index in np.flatnonzero(deficits):
                column = probabilities[:, old_indices[index]]
                samples.append(rng.choice(ids, deficits[index] * length, p=column / column.sum()))
        classes = np.repeat(np.arange(len(counts)), deficits)
        offsets = np.arange(len(classes) + 1)
        entries = np.ones(len(classes), np.float32), classes, offsets
        return (
            Corpus(
                _find_word_ids(self.vocabulary, words)[np.concatenate(samples)], offsets * length
            ),
            sparse.csr_array(entries, (len(classes), len(counts))),
        )
