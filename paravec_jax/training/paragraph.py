"""Builds the training run of a paragraph model, with batches sized for the device."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, PyTree
from numpy.typing import NDArray

from paravec_jax.batching.paragraph_loader import (
    MAX_CPU_BATCH_SIZE,
    BatchShape,
    ParagraphLoader,
    choose_batch_shape,
    count_path_tails,
)
from paravec_jax.batching.segments import SegmentedCorpus, choose_segment_length
from paravec_jax.inference.encoder import Encoder, Inference, compile_encoder, make_encoder
from paravec_jax.inference.prior import WordStatistics
from paravec_jax.losses.paragraph import (
    ParagraphBatch,
    compute_paragraph_loss,
    get_input_widths,
    has_paragraphs,
    init_trained_params,
)
from paravec_jax.losses.skip_gram import compute_skip_gram_loss
from paravec_jax.models.base import Model
from paravec_jax.objectives.base import LogitObjective, Objective, get_output_name
from paravec_jax.objectives.hierarchical import HierarchicalSoftmax
from paravec_jax.runtime import devices
from paravec_jax.runtime.processes import ProcessGroup
from paravec_jax.runtime.random import make_key
from paravec_jax.runtime.resources import Resources
from paravec_jax.sparse.backend import choose_backend
from paravec_jax.sparse.products import Params
from paravec_jax.text import weights
from paravec_jax.text.corpus import Corpus
from paravec_jax.training import learning_rates
from paravec_jax.training.initialization import ParagraphInitializer, Rows
from paravec_jax.training.memory import count_bytes
from paravec_jax.training.optimizers import NamedOptimizer
from paravec_jax.training.parallelism import (
    ParallelConfig,
    Workload,
    choose_parallel_config,
    should_reside_on_device,
)
from paravec_jax.training.run import Initialization, Schedule, TrainingRun, split_held_out
from paravec_jax.training.step import StepInputs, TrainStep
from paravec_jax.training.svd import compute_svd_init
from paravec_jax.training.vocabulary import compute_idf

_CPU_STEP_ELEMENTS = 2_000_000  # that a step reads from the tables, so that they stay cached
_DENSE_NODE_COUNT = 512  # the top of the Huffman tree, which an accelerator scores as a matrix


@dataclasses.dataclass(frozen=True)
class ParagraphLoss:
    """The loss of training: that of the paragraphs, plus skip-gram if there is a window for it."""

    model: Model
    objective: Objective
    skip_gram_window: int = 0

    def __call__(self, params: Params, batch: ParagraphBatch) -> Float[Array, ""]:
        loss = compute_paragraph_loss(self.model, self.objective, params, batch)
        if self.skip_gram_window:
            loss += compute_skip_gram_loss(self.objective, self.skip_gram_window, params, batch)
        return loss


@dataclasses.dataclass(frozen=True)
class Heuristics:
    """The estimator's options of the same names. Each is off by default."""

    subsample: float = 0.0
    thinning: bool = False
    idf: float = 0.0
    count_shrinkage: bool = False
    spectral_start: bool = False
    small_init: bool = False
    context_rate: float | None = None
    prior: float = 0.0


class ParagraphData(NamedTuple):
    """This process's shard of the documents, and what is known of each id."""

    corpus: Corpus
    counts: np.ndarray
    words: Sequence[str] = ()
    pretrained: Rows | None = None
    initial_rows: Mapping[str, Rows] | None = None  # by table, from a model that is continued


def _compute_statistics(
    corpus: Corpus, counts: np.ndarray, heuristics: Heuristics, processes: ProcessGroup
) -> WordStatistics:
    word_weights = weights.compute_keep_probabilities(counts, heuristics.subsample)
    if heuristics.idf:
        word_weights *= compute_idf(corpus, len(counts), processes) ** heuristics.idf
    noise_probabilities = weights.compute_noise_probabilities(counts)
    if corpus.counts is not None:
        counts = processes.all_sum(corpus.count_ids(len(counts), weighted=True))
    return WordStatistics(word_weights, np.maximum(counts, 1.0) * word_weights, noise_probabilities)


@functools.lru_cache(maxsize=16)
def get_param_shapes(
    model: Model, objective: Objective, vocabulary_size: int
) -> tuple[Params, int]:
    """The shapes of the parameters for one document, and the width of h."""
    shapes = jax.eval_shape(
        lambda counts: init_trained_params(make_key(0), model, objective, counts, 1),
        jax.ShapeDtypeStruct((vocabulary_size,), np.float32),
    )
    return shapes, sum(get_input_widths(model, shapes))


@dataclasses.dataclass(frozen=True, eq=False)
class ParagraphRunBuilder:
    """Computes once what the runs of all seeds and learning rates share.

    With `thinning` or a `validation_fraction`, the corpus depends on the seed of `schedule`.
    """

    loss: ParagraphLoss
    inference: Inference
    heuristics: Heuristics
    data: ParagraphData
    schedule: Schedule
    resources: Resources
    resumed_parallel: ParallelConfig | None = None

    @functools.cached_property
    def _split(self) -> tuple[Corpus, Corpus | None]:
        corpus, fraction = self.data.corpus, self.schedule.validation_fraction
        if not fraction:
            return corpus, None
        splits = split_held_out(len(corpus), fraction, self.schedule.seed)
        kept, held_out = (corpus.take(split, self.resources.directory) for split in splits)
        return kept, held_out

    @functools.cached_property
    def _statistics(self) -> WordStatistics:
        return _compute_statistics(
            self._split[0], self.data.counts, self.heuristics, self.resources.processes
        )

    @functools.cached_property
    def _constants(self) -> Params:
        return self.loss.objective.make_constants(*self._statistics[1:])

    @functools.cached_property
    def _weighted_corpus(self) -> tuple[Corpus, NDArray[np.float32]]:
        """Thinning turns the words' weights into their probabilities of being kept."""
        corpus, word_weights = self._split[0], self._statistics.word_weights
        if not self.heuristics.thinning:
            return corpus, word_weights
        rng = np.random.default_rng(self.schedule.seed)
        probabilities = word_weights / word_weights.max()
        thinned = corpus.subsample_tokens(probabilities, rng, self.resources.directory)
        return thinned, np.ones_like(word_weights)

    @property
    def _shapes(self) -> tuple[Params, int]:
        return get_param_shapes(self.loss.model, self.loss.objective, len(self.data.counts))

    @property
    def _rows_per_target(self) -> float:
        return self.loss.objective.estimate_rows_per_target(
            len(self.data.counts), self.loss.model.is_bag
        )

    @functools.cached_property
    def _layout(self) -> tuple[BatchShape, ParallelConfig]:
        (model, objective), schedule = (self.loss.model, self.loss.objective), self.schedule
        corpus, processes = self._weighted_corpus[0], self.resources.processes
        (shapes, input_width), window = self._shapes, self.loss.skip_gram_window
        elements = (self._rows_per_target * (1 + 2 * window) + 2 * (not model.is_bag)) * input_width
        max_size = MAX_CPU_BATCH_SIZE if model.is_bag else 512
        size = int(np.clip(_CPU_STEP_ELEMENTS // elements, 64, max_size))
        size = min(size, max(32, len(corpus.ids) // 64))
        size = schedule.batch_size or (learning_rates.SGD_BATCH_SIZE if self._is_sgd else size)
        size = int(processes.broadcast(size))

        def choose_shape(size: int, is_format_1: bool = False) -> BatchShape:
            shape = choose_batch_shape(
                corpus.lengths, model, objective, len(self.data.counts), size, is_format_1
            )
            return BatchShape(*processes.broadcast(shape).tolist())

        shape = choose_shape(size)
        segment_count = int(np.sum(-(-corpus.lengths // shape.segment_length)))
        workload = Workload(
            count_bytes(shapes) + 4 * len(self.data.counts) * model.dim * bool(window),
            schedule.epochs * segment_count // shape.segment_count,
            elements * size,
        )
        parallel = self.resumed_parallel or choose_parallel_config(self.resources, workload)
        is_scalable = (
            self.inference.is_linear
            if self._is_sgd
            else isinstance(schedule.optimizer, NamedOptimizer)
        )
        if schedule.batch_size or not is_scalable:
            parallel = parallel._replace(batch_size_multiplier=1)
        multiplier = parallel.batch_size_multiplier
        noise_count = choose_shape(size * multiplier, parallel.is_format_1).noise_sample_count
        shape = BatchShape(shape.segment_count * multiplier, shape.segment_length, noise_count)
        return shape, parallel

    @property
    def _is_sgd(self) -> bool:
        return self.schedule.optimizer == NamedOptimizer("sgd")

    @functools.cached_property
    def _segmented(self) -> SegmentedCorpus:
        (corpus, word_weights), length = self._weighted_corpus, self._layout[0].segment_length
        return SegmentedCorpus(corpus, length, word_weights, self.loss.model.context_sizes)

    @functools.cached_property
    def _path_tails(self) -> PyTree:
        objective = self.loss.objective
        is_vectorized = (
            isinstance(objective, HierarchicalSoftmax) and objective.implementation == "vectorized"
        )
        if not (is_vectorized and devices.is_accelerator() and len(self._segmented)):
            return None
        dense_row_count = min(_DENSE_NODE_COUNT, len(self._shapes[0][get_output_name()]))
        return count_path_tails(self._segmented, self._constants["paths"], dense_row_count)

    @functools.cached_property
    def _row_multipliers(self) -> dict[str, np.ndarray] | None:
        """They keep SGD stable on an accelerator's larger batches."""
        (shape, parallel), objective = self._layout, self.loss.objective
        if not self._is_sgd or parallel.batch_size_multiplier == 1:
            return None
        assert isinstance(objective, LogitObjective)
        shapes, _ = self._shapes
        counts = self._statistics.weighted_counts
        step_count = len(self._segmented) / shape.segment_count * self.resources.processes.count
        size = int(counts.sum() / step_count)  # weighted target words
        curvatures = objective.estimate_row_curvature(shapes | self._constants, counts)
        outputs = shapes.keys() & map(get_output_name, range(len(shapes)))
        visits = dict.fromkeys(outputs, learning_rates.estimate_visit_frequencies(curvatures))
        if "words" in shapes or self.loss.skip_gram_window:  # the last row is NULL
            context_size = sum(self.loss.model.context_sizes) or 2 * self.loss.skip_gram_window
            null_count = len(self._segmented.corpus) * context_size / 2
            visits["words"] = context_size * np.append(counts, null_count) / counts.sum()
        return {name: learning_rates.compute_row_multipliers(v, size) for name, v in visits.items()}

    def _make_initialization(self, seed: int, document_count: int) -> Initialization:
        loss, statistics, pretrained = self.loss, self._statistics, self.data.pretrained
        shapes, output_name = self._shapes[0], get_output_name()
        counts = statistics.weighted_counts.astype(np.float32)
        replacements: PyTree = dict(self.data.initial_rows or {})
        if pretrained and ("words" in shapes or loss.skip_gram_window):
            replacements["words"] = pretrained.scale_to_unit_norm(center=False)
        elif pretrained and loss.objective.is_spherical:  # whose other rows must stay random
            replacements[output_name] = pretrained.scale_to_unit_norm(center=True)
        elif pretrained or self.heuristics.spectral_start:
            replacements[output_name] = shapes[output_name]

        def compute_arrays() -> PyTree:
            if not isinstance(replacements.get(output_name), jax.ShapeDtypeStruct):
                return counts, replacements
            if pretrained:  # with no context words, the vectors are the targets'
                vectors = pretrained.scale_to_unit_norm(center=True).to_table(len(counts))
            else:  # each process has other texts, so the first one's result is used
                rng, corpus = np.random.default_rng(seed), self._weighted_corpus[0]
                vectors = compute_svd_init(
                    corpus, statistics.word_weights, loss.model.dim, rng, self.data.words
                )
                vectors = self.resources.processes.broadcast(vectors)
            if isinstance(loss.objective, LogitObjective):
                vectors = loss.objective.project_to_output_rows(self._constants, vectors)
            return counts, {output_name: vectors}

        initializer = ParagraphInitializer(
            loss.model,
            loss.objective,
            document_count,
            bool(loss.skip_gram_window),
            self.heuristics.small_init,
        )
        return Initialization(initializer, (counts, replacements), compute_arrays)

    @functools.cached_property
    def _inference_segment_length(self) -> int:
        max_length, overhead = (256, 256) if self._rows_per_target == 1 else (32, 4)
        length = choose_segment_length(self._weighted_corpus[0].lengths, max_length, overhead)
        return int(self.resources.processes.broadcast(length))

    def _freeze(self, params: Params) -> Encoder:
        statistics = self._statistics
        if self.heuristics.count_shrinkage and not has_paragraphs(self.loss.model):
            shrinkage = weights.compute_count_shrinkage(self.data.counts)
            statistics = statistics._replace(word_weights=statistics.word_weights * shrinkage)
        return make_encoder(
            self.inference,
            params | self._constants,
            statistics,
            self.heuristics.prior,
            self._inference_segment_length,
            self.resources.processes,
            self._weighted_corpus[0],
        )

    def build(self, seed: int, learning_rate: float) -> TrainingRun[Encoder]:
        """The run of one trial."""
        shape, parallel = self._layout
        processes, held_out = self.resources.processes, self._split[1]
        loader = ParagraphLoader(
            self._segmented,
            self._statistics.noise_probabilities,
            shape,
            seed=seed,
            item_count=int(self.data.counts.sum()) // processes.count,
            worker_count=parallel.worker_count,
            processes=processes,
            sorts_documents=parallel.worker_count > 1 or parallel.is_format_1,
            is_resident=should_reside_on_device(self._segmented),
            path_tails=self._path_tails,
        )
        multipliers = learning_rates.compute_rate_multipliers(
            self.loss.model, self.heuristics.context_rate
        )
        backend, length = choose_backend(parallel.thread_count), self._inference_segment_length
        return TrainingRun(
            TrainStep(
                self.loss,
                self.schedule.optimizer,
                backend,
                tuple(multipliers.items()),
                loader.assemble_batch,
            ),
            self._make_initialization(seed, loader.row_count),
            loader,
            dataclasses.replace(self.schedule, seed=seed, learning_rate=learning_rate),
            parallel,
            processes,
            StepInputs._make([self._constants, None, self._row_multipliers]),
            self._freeze,
            lambda shapes: compile_encoder(
                self.inference,
                shapes | self._constants,
                len(self.data.counts),
                self.heuristics.prior,
                length,
            ),
            None if held_out is None else lambda encoder: encoder.compute_text_loss(held_out),
        )
