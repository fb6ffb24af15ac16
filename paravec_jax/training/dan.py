"""Builds the training run of a Deep Averaging Network."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float, PyTree
from scipy import sparse

from paravec_jax.batching.labelled_loader import LabelledLoader
from paravec_jax.batching.segments import SegmentedCorpus, choose_segment_length
from paravec_jax.inference.predictor import Predictor, compile_predictor
from paravec_jax.losses.dan import Head, LabelledBatch, compute_dan_loss
from paravec_jax.models.dan import DAN
from paravec_jax.objectives.heads import cross_entropy
from paravec_jax.runtime.resources import Resources
from paravec_jax.sparse.backend import choose_backend
from paravec_jax.sparse.products import Params
from paravec_jax.text.corpus import Corpus
from paravec_jax.training.initialization import DANInitializer, Rows
from paravec_jax.training.parallelism import (
    ParallelConfig,
    Workload,
    choose_parallel_config,
    should_reside_on_device,
)
from paravec_jax.training.run import Initialization, Schedule, TrainingRun, split_held_out
from paravec_jax.training.step import StepInputs, TrainStep
from paravec_jax.training.vocabulary import compute_log_count_ratio_weights

INITIAL_ACCUMULATOR_VALUE = 1e-4
"""Of AdaGrad. A pooled word's gradient is small."""
CONTINUATION_ACCUMULATOR_VALUE, ENCODER_ACCUMULATOR_VALUE = 0.3, 10.0
"""From `init_model`. The larger it is, the longer AdaGrad steps as SGD does, and forgets less."""

_SUBWORD_WEIGHT = 0.4  # relative to a word's


@dataclasses.dataclass(frozen=True)
class DANLoss:
    """`compute_dan_loss`, with its settings bound. It is hashable, so a step compiles once."""

    model: DAN
    head: Head
    word_dropout: float = 0.0
    l2: float = 0.0

    def __call__(self, params: Params, batch: LabelledBatch) -> Float[Array, ""]:
        return compute_dan_loss(self.model, params, batch, self.head, self.word_dropout, self.l2)


class Examples(NamedTuple):
    """Texts, a matrix with a 1 for each of their classes, and their weights."""

    corpus: Corpus
    targets: sparse.csr_array
    text_weights: np.ndarray

    def take(self, indices: np.ndarray, directory: Path | None) -> "Examples":
        return Examples(
            self.corpus.take(indices, directory), self.targets[indices], self.text_weights[indices]
        )


@dataclasses.dataclass(frozen=True)
class EmbeddingConfig:
    """The table of word vectors, and the weight of each word in a text."""

    word_count: int  # with the n-grams
    subword_count: int = 0
    use_relevance_weights: bool = False
    pretrained: Rows | None = None
    pretrained_weights: np.ndarray | None = None  # of those rows, in place of computed ones
    is_frozen: bool = False
    learning_rate_multiplier: float = 1.0

    @property
    def vocabulary_size(self) -> int:
        return self.word_count + self.subword_count


def _compute_summed_loss(head: Head, examples: Examples, predictor: Predictor) -> np.ndarray:
    total = 0.0
    for texts, _, scores in predictor.iterate_batches(examples.corpus):
        losses = head(*map(np.asarray, (scores, examples.targets[texts].toarray())))  # type: ignore[arg-type]
        total += np.asarray(losses) @ examples.text_weights[texts]
    return np.array([total, examples.text_weights.sum()])


@dataclasses.dataclass(frozen=True, eq=False)
class DANRunBuilder:
    """Computes once what the runs of all seeds and learning rates share.

    With a `validation_fraction`, the training texts depend on the seed of `schedule`.
    """

    loss: DANLoss
    embeddings: EmbeddingConfig
    frequency_bias: bool
    examples: Examples
    schedule: Schedule
    resources: Resources
    resumed_parallel: ParallelConfig | None = None
    initial_layers: PyTree = None
    validate: Callable[[Predictor], np.ndarray] | None = None  # in place of the held-out loss

    @functools.cached_property
    def split_examples(self) -> tuple[Examples, Examples | None]:
        """The texts to train on, and those of the `validation_fraction`."""
        if not (fraction := self.schedule.validation_fraction):
            return self.examples, None
        splits = split_held_out(len(self.examples.corpus), fraction, self.schedule.seed)
        kept, held_out = (self.examples.take(split, self.resources.directory) for split in splits)
        return kept, held_out

    @functools.cached_property
    def _parallel(self) -> ParallelConfig:
        model, corpus, schedule = self.loss.model, self.split_examples[0].corpus, self.schedule
        widths, batch_size = (model.dim, *model.hidden, model.class_count), schedule.batch_size or 1
        table_size = self.embeddings.vocabulary_size * model.dim * (not self.embeddings.is_frozen)
        workload = Workload(
            4 * (table_size + sum(map(math.prod, itertools.pairwise(widths)))),
            schedule.get_decay_epochs() * len(corpus) // batch_size,
            batch_size * len(corpus.ids) / len(corpus) * model.dim,
        )
        return self.resumed_parallel or choose_parallel_config(self.resources, workload)

    def _compute_word_weights(self) -> np.ndarray:
        (corpus, targets, text_weights), config = self.split_examples[0], self.embeddings
        weights = np.ones(config.vocabulary_size, np.float32)
        if config.use_relevance_weights:
            if config.subword_count:  # a text lists a subword once for each of its words
                blocks = corpus.iterate_blocks(2**20)
                bags = (Corpus(block.ids, block.offsets).to_bag_of_words() for block in blocks)
                corpus = Corpus.concatenate(bags, self.resources.directory)
            trained_targets = sparse.diags_array((text_weights > 0).astype(np.float32)) @ targets
            weights = compute_log_count_ratio_weights(
                corpus, trained_targets, len(weights), self.resources.processes
            )
        weights[config.word_count :] *= _SUBWORD_WEIGHT
        if config.pretrained and config.pretrained_weights is not None:
            weights[config.pretrained.indices] = config.pretrained_weights
        return weights

    @functools.cached_property
    def _segmented(self) -> SegmentedCorpus:
        corpus, processes = self.split_examples[0].corpus, self.resources.processes
        length = int(processes.broadcast(choose_segment_length(corpus.lengths, 64, 8)))
        return SegmentedCorpus(corpus, length, self._compute_word_weights())

    @functools.cached_property
    def _constants(self) -> Params:
        config = self.embeddings
        if not (config.is_frozen and config.pretrained):
            return {}
        return {"embeddings": config.pretrained.to_table(config.vocabulary_size)}

    @functools.cached_property
    def _initialization(self) -> Initialization:
        (_, targets, text_weights), config, bias = self.split_examples[0], self.embeddings, None
        if self.frequency_bias and not self.loss.model.ranking:
            sums = text_weights @ targets, text_weights.sum()
            class_totals, total = map(self.resources.processes.all_sum, sums)
            frequencies = (class_totals + 1) / (total + 2)
            odds = (
                frequencies if self.loss.head is cross_entropy else frequencies / (1 - frequencies)
            )
            bias = np.log(odds).astype(np.float32)
        replacements = {"layers": self.initial_layers} if self.initial_layers else {}
        if config.pretrained and not config.is_frozen:
            replacements["embeddings"] = config.pretrained
        arrays = bias, replacements
        initializer = DANInitializer(self.loss.model, config.vocabulary_size, not config.is_frozen)
        return Initialization(initializer, arrays, lambda: arrays)

    def _freeze(self, params: Params) -> Predictor:
        word_weights, length = self._segmented.word_weights, self._segmented.segment_length
        return Predictor(self.loss.model, params | self._constants, word_weights, length)

    def _compile_predictor(self, shapes: Params) -> None:
        """`fit` predicts nothing, so this uses only a core that training leaves idle."""
        if self._parallel.worker_count * self._parallel.thread_count < self.resources.thread_count:
            compile_predictor(
                self.loss.model, shapes | self._constants, self._segmented.segment_length
            )

    def build(self, seed: int, learning_rate: float) -> TrainingRun[Predictor]:
        """The run of one trial."""
        examples, held_out = self.split_examples
        parallel, schedule = self._parallel, self.schedule
        loader = LabelledLoader(
            self._segmented,
            examples.targets,
            examples.text_weights,
            batch_size=schedule.batch_size or 1,
            seed=seed,
            worker_count=parallel.worker_count,
            processes=self.resources.processes,
            is_resident=should_reside_on_device(self._segmented),
        )
        multipliers = (("embeddings", self.embeddings.learning_rate_multiplier),)
        backend = choose_backend(parallel.thread_count)
        return TrainingRun(
            TrainStep(self.loss, schedule.optimizer, backend, multipliers, loader.assemble_batch),
            self._initialization,
            loader,
            dataclasses.replace(schedule, seed=seed, learning_rate=learning_rate),
            parallel,
            self.resources.processes,
            StepInputs(self._constants),
            self._freeze,
            self._compile_predictor,
            self.validate
            or (held_out and functools.partial(_compute_summed_loss, self.loss.head, held_out)),
        )
