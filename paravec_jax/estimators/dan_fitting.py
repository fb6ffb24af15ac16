"""Trains a `DANClassifier`'s network, from its tokenized texts."""

import functools
from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import numpy as np
from jaxtyping import PyTree
from scipy import sparse

from paravec_jax.errors import DivergenceError
from paravec_jax.estimators import job
from paravec_jax.estimators.dan_continuation import InitialClasses
from paravec_jax.estimators.dan_models import build_network, select_head
from paravec_jax.estimators.labels import Labels
from paravec_jax.inference.calibration import Calibration
from paravec_jax.inference.predictor import Predictor
from paravec_jax.options.dan import DANOptions
from paravec_jax.runtime.resources import Resources
from paravec_jax.text.corpus import Corpus
from paravec_jax.text.features import expand_to_subwords
from paravec_jax.text.subwords import SubwordVocabulary
from paravec_jax.text.vocabulary import Vocabulary
from paravec_jax.training.autotune import Autotuner
from paravec_jax.training.dan import (
    CONTINUATION_ACCUMULATOR_VALUE,
    ENCODER_ACCUMULATOR_VALUE,
    INITIAL_ACCUMULATOR_VALUE,
    DANLoss,
    DANRunBuilder,
    EmbeddingConfig,
    Examples,
)
from paravec_jax.training.loop import TrainingResult

type TrialResult = tuple[TrainingResult[Predictor], Calibration] | DivergenceError


def fit_subwords(
    vocabulary: Vocabulary, tokens: Corpus, options: DANOptions, resources: Resources
) -> tuple[SubwordVocabulary, Corpus] | tuple[None, None]:
    """The subwords of an unpruned `vocabulary`, and those of each text."""
    if not (ngram_range := options.get_char_ngram_range()):
        return None, None
    subwords = SubwordVocabulary.from_words(
        vocabulary.words, vocabulary.counts, ngram_range, options.min_count, options.max_vocabulary
    )
    parts = subwords.split_words(vocabulary.words)
    return subwords, expand_to_subwords(tokens, parts, options.feature_format, resources.directory)


class TrainingFeatures(NamedTuple):
    """The features of all processes, and this one's texts as a `corpus` of them."""

    vocabulary: Vocabulary
    subwords: SubwordVocabulary | None
    corpus: Corpus
    embeddings: EmbeddingConfig
    coverage: dict[str, float] | None  # of `word_vectors`
    checkpoint_data: Sequence[object]  # identifies the texts


class TrainingTargets(NamedTuple):
    """The classes and the weights of this process's texts."""

    labels: Labels
    matrix: sparse.csr_array
    text_weights: np.ndarray
    min_label_count: int  # 1 if every text of all processes has a label, and else 0
    checkpoint_data: Sequence[object]  # identifies the labels
    has_rehearsals: bool = False

    @classmethod
    def from_shard(
        cls, labels: Labels, matrix: sparse.csr_array, weights: np.ndarray, resources: Resources
    ) -> Self:
        """From the rows of all texts."""
        shard = slice(resources.processes.index, None, resources.processes.count)
        min_label_count = int(np.diff(matrix.indptr).all())
        data = matrix.indices, matrix.indptr, weights
        return cls(labels, matrix[shard], weights[shard], min_label_count, data)


def append_rehearsals(
    tokens: Corpus,
    targets: TrainingTargets,
    rehearsals: tuple[Corpus, sparse.csr_array],
    resources: Resources,
) -> tuple[Corpus, TrainingTargets]:
    """Appends this process's shard of the result of `InitialClasses.sample_rehearsals`."""
    texts, matrix = rehearsals
    shard = np.arange(resources.processes.index, len(texts), resources.processes.count)
    return Corpus.concatenate([tokens, texts.take(shard)], resources.directory), targets._replace(
        matrix=sparse.vstack([targets.matrix, matrix[shard]], "csr"),
        text_weights=np.append(targets.text_weights, np.ones(len(shard))),
        has_rehearsals=len(texts) > 0,
    )


def _make_default_calibration(
    options: DANOptions, targets: TrainingTargets, predictor: Predictor
) -> Calibration:
    """Corrects the two causes of overconfidence in "sqrt" pooling.

    The pool grows when word dropout ends, and it does not shrink for a text's unknown words. With
    several labels per text, correcting them would favour frequent classes and lower P@1.
    """
    offsets = np.zeros(predictor.model.class_count, np.float32)
    calibration = Calibration(offsets, min_label_count=targets.min_label_count)
    if options.pooling != "sqrt" or options.head == "ranking" or targets.labels.is_multilabel:
        return calibration
    scale = (1 - options.word_dropout) ** 0.5
    return calibration._replace(
        offsets=(1 - scale) * np.asarray(predictor.params["layers"]["scores"]["bias"]),
        scale=scale,
        coverage_exponent=0.5,
    )


def _choose_start(
    options: DANOptions, labels: Labels, embeddings: EmbeddingConfig, initial: InitialClasses | None
) -> tuple[PyTree, float]:
    """The initial layers, or None for random ones, and AdaGrad's initial accumulator."""
    if initial:
        return initial.extend_layers(labels, options.seed), CONTINUATION_ACCUMULATOR_VALUE
    if embeddings.pretrained_weights is None:
        return None, INITIAL_ACCUMULATOR_VALUE
    if options.hidden or options.head == "ranking":
        return None, ENCODER_ACCUMULATOR_VALUE
    kernel = np.zeros((options.dim, len(labels.classes)), np.float32)  # few texts undo no noise
    return {"scores": {"kernel": kernel, "bias": kernel[0]}}, ENCODER_ACCUMULATOR_VALUE


def train_classifiers(
    trials: Sequence[DANOptions],
    features: TrainingFeatures,
    targets: TrainingTargets,
    initial: InitialClasses | None,
    chooses_epochs: bool,
    resources: Resources,
) -> list[TrialResult]:
    """A result for each of `trials`. A single one raises its `DivergenceError`."""
    options, labels, embeddings = trials[0], targets.labels, features.embeddings
    layers, accumulator = _choose_start(options, labels, embeddings, initial)
    rows = embeddings.pretrained
    data = [*features.checkpoint_data, *targets.checkpoint_data]
    data += [*rows.values, rows.indices.tolist()] if rows else [[]]
    data += [*jax.tree.leaves(layers), embeddings.word_count]
    stores = job.open_checkpoints(["pilot", "dan"], options, resources, data)

    def make_builder(own: DANOptions) -> DANRunBuilder:
        network, head = build_network(own, labels), select_head(own, labels)
        return DANRunBuilder(
            DANLoss(network, head, own.word_dropout, own.l2),
            embeddings,
            bool(own.frequency_bias and not initial),
            Examples(features.corpus, targets.matrix, targets.text_weights),
            job.make_schedule(own, own.batch_size, own.patience, accumulator),
            resources,
            job.get_resumed_parallel_config(stores["dan"])
            or job.get_resumed_parallel_config(stores["pilot"]),
            layers,
        )

    def get_prior(predictor: Predictor) -> Calibration:
        if initial and targets.has_rehearsals:
            return initial.extend_calibration(labels)
        return _make_default_calibration(options, targets, predictor)

    def train_run(own: DANOptions, builder: DANRunBuilder, name: str) -> TrainingResult[Predictor]:
        (result,) = job.train_trials(builder.build, [own], resources, stores[name])
        assert not isinstance(result, DivergenceError)  # a single trial raises it
        return result

    def autotune(own: DANOptions) -> TrialResult:
        tuner = Autotuner(make_builder(own), labels.is_multilabel, get_prior, chooses_epochs)
        try:
            return tuner.train(functools.partial(train_run, own))
        except DivergenceError as error:
            if len(trials) == 1:
                raise
            return error

    # Held-out texts would not represent the classes that are only rehearsed.
    if options.autotune and not targets.has_rehearsals:
        return list(map(autotune, trials))
    results = job.train_trials(make_builder(options).build, trials, resources, stores["dan"])
    return [r if isinstance(r, DivergenceError) else (r, get_prior(r.model)) for r in results]
