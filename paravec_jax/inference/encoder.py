"""A trained paragraph model, frozen, as a function from documents to vectors."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PyTree
from numpy.typing import NDArray

from paravec_jax.batching.segments import SegmentedCorpus
from paravec_jax.inference import gradient, prior
from paravec_jax.inference.batches import (
    InferenceView,
    compile_for_batches,
    map_document_batches,
    put_on_device,
)
from paravec_jax.inference.prior import Prior, WordStatistics
from paravec_jax.inference.problem import Problem, is_linear
from paravec_jax.inference.solver import solve
from paravec_jax.losses.paragraph import ParagraphBatch, has_paragraphs
from paravec_jax.models.base import Model
from paravec_jax.models.segments import Segments
from paravec_jax.objectives.base import LogitObjective, Objective
from paravec_jax.runtime import devices
from paravec_jax.runtime.processes import ProcessGroup
from paravec_jax.sparse.backend import Backend, choose_backend, use_backend
from paravec_jax.sparse.products import Params, sum_rows
from paravec_jax.text.corpus import Corpus
from paravec_jax.text.weights import sample_noise_ids

_WEAK_PRIOR = 10  # words; under a strong one, a short text's loss is that of the prior's mean
_MAX_BATCH_ROWS = 2**24  # of U that a batch reads, which bounds the exact softmax's temporaries
_FISHER_SAMPLE_SIZE = 4096  # words


class FrozenArrays(NamedTuple):
    """Every array that inference reads."""

    params: Params
    prior: Prior
    noise_ids: NDArray[np.int32]  # the same noise words serve every text


@dataclasses.dataclass(frozen=True)
class Inference:
    """How paragraph vectors are found, with all other parameters frozen."""

    model: Model
    objective: Objective
    method: Literal["solver", "adam", "sgd"] | optax.GradientTransformation
    step_count: int
    learning_rate: float = 0.0  # of "sgd"

    @property
    def is_linear(self) -> bool:
        return is_linear(self.model, self.objective)

    def find_offsets(self, problem: Problem) -> Float[Array, "docs d"]:
        """Each document's vector less the prior's mean or, without paragraphs, its words' mean."""
        if not has_paragraphs(self.model):
            word_ids, weights, *_ = problem.targets
            sums = problem.sum_by_document(sum_rows(problem.params["words"], word_ids, weights))
            return sums / jnp.maximum(problem.count_words(), 1e-30)
        if not isinstance(self.method, str):
            return gradient.descend_with_optax(problem, self.step_count, self.method)
        if self.method == "sgd":
            return gradient.descend_with_sgd(problem, self.step_count, self.learning_rate)
        return (solve if self.method == "solver" else gradient.descend_with_adam)(
            problem, self.step_count
        )


@dataclasses.dataclass(frozen=True)
class _InferenceProgram:
    """The jitted loop. Its only trainable array is the paragraph vectors of one batch."""

    inference: Inference
    document_count: int
    backend: Backend
    returns_loss: bool = False

    def __call__(self, frozen: FrozenArrays, segments: Segments) -> Array:
        model, objective = self.inference.model, self.inference.objective
        batch = ParagraphBatch(segments, jnp.asarray(frozen.noise_ids))
        problem = Problem(model, objective, frozen.params, batch, self.document_count, frozen.prior)
        with jax.default_matmul_precision("highest"), use_backend(self.backend):
            offsets = self.inference.find_offsets(problem)
            if self.returns_loss:
                return jnp.stack([problem.compute_text_loss(offsets), batch.sum_weights()])
            return offsets


def _choose_segment_count(inference: Inference, vocabulary_size: int, segment_length: int) -> int:
    """Of a batch of many texts."""
    is_bag = inference.model.is_bag
    rows = segment_length * inference.objective.estimate_rows_per_target(vocabulary_size, is_bag)
    limit = 1 << (int(_MAX_BATCH_ROWS // rows) // 2).bit_length()
    return min(limit, 1024 if devices.is_accelerator() else 256 if is_bag else 64)


@dataclasses.dataclass(eq=False)
class Encoder:
    """Cuts documents into segments of one length, and infers them."""

    inference: Inference
    frozen: FrozenArrays
    word_weights: NDArray[np.float32]
    segment_length: int

    def __post_init__(self) -> None:
        self.frozen, self._view = put_on_device(self.frozen), InferenceView()

    def _map_batches(
        self, corpus: Corpus, frozen: FrozenArrays, returns_loss: bool
    ) -> Iterator[tuple[slice, np.ndarray]]:
        # Two shapes serve all but very long texts: one for a single text, and one for many.
        if len(corpus) == 1:
            segment_count, document_count = max(1, 256 // self.segment_length), 1
        else:
            segment_count = _choose_segment_count(
                self.inference, len(self.word_weights), self.segment_length
            )
            document_count = segment_count
        program = _InferenceProgram(self.inference, document_count, choose_backend(), returns_loss)
        context_sizes = self.inference.model.context_sizes
        segmented = SegmentedCorpus(corpus, self.segment_length, self.word_weights, context_sizes)
        return map_document_batches(
            program, self._view(frozen), segmented, segment_count, document_count
        )

    def __call__(self, corpus: Corpus) -> NDArray[np.float32]:
        """Each document's vector, as an offset from the prior's mean."""
        offsets = np.empty((len(corpus), self.inference.model.dim), np.float32)
        for documents, batch in self._map_batches(corpus, self.frozen, returns_loss=False):
            offsets[documents] = batch[: documents.stop - documents.start]
        return offsets

    def compute_text_loss(self, corpus: Corpus) -> np.ndarray:
        """The documents' summed loss, inferred under a weak prior, and their summed weight."""
        strong = self.frozen.prior
        precision = np.clip(
            _WEAK_PRIOR * np.asarray(strong.curvatures).mean(), 1e-12, np.asarray(strong.precision)
        )
        frozen = self.frozen._replace(prior=strong._replace(precision=put_on_device(precision)))
        return sum((totals for _, totals in self._map_batches(corpus, frozen, True)), np.zeros(2))


def sample_inference_noise(
    noise_probabilities: np.ndarray, prior_word_count: float
) -> NDArray[np.int32]:
    """Under a weak prior a vector can exploit gaps in the noise, so it gets more samples."""
    count = 512 if prior_word_count > 500 else 1024
    return sample_noise_ids(np.cumsum(noise_probabilities), np.array(0.5), count)


def _drop_paragraphs(params: Params) -> Params:
    return {name: value for name, value in params.items() if name != "paragraphs"}


def make_encoder(
    inference: Inference,
    params: Params,
    statistics: WordStatistics,
    prior_word_count: float,
    segment_length: int,
    processes: ProcessGroup,
    corpus: Corpus,
) -> Encoder:
    """Freezes trained parameters. Of the "paragraphs" it keeps only the mean, for the prior.

    A model or objective of unknown form has its Hessian estimated on a sample of `corpus`.
    """
    model, objective, shared = inference.model, inference.objective, _drop_paragraphs(params)
    noise_ids = sample_inference_noise(statistics.noise_probabilities, prior_word_count)
    result = prior.make_flat_prior(model.dim)
    if has_paragraphs(model):
        mean = np.mean(np.asarray(params["paragraphs"]), axis=0, dtype=np.float64)
        mean *= bool(prior_word_count) or objective.is_spherical
        if model.paragraph_coefficient and isinstance(objective, LogitObjective):
            hessian = prior.estimate_hessian_from_rows(
                model, objective, shared, statistics.weighted_counts, mean
            )
        else:
            words = SegmentedCorpus(corpus, 1, statistics.word_weights, model.context_sizes)
            indices = np.random.default_rng(0).integers(len(words), size=_FISHER_SAMPLE_SIZE)
            batch = ParagraphBatch(words.gather_segments(indices), jnp.asarray(noise_ids))
            hessian = prior.estimate_hessian_from_gradients(model, objective, shared, batch, mean)
        result = jax.tree.map(
            processes.broadcast, prior.make_prior(mean, hessian, prior_word_count)
        )
    return Encoder(
        inference, FrozenArrays(shared, result, noise_ids), statistics.word_weights, segment_length
    )


def compile_encoder(
    inference: Inference,
    params: PyTree,
    vocabulary_size: int,
    prior_word_count: float,
    segment_length: int,
) -> None:
    """Compiles the inference of many texts, from the shapes of `make_encoder`'s `params`."""
    noise_ids, model = sample_inference_noise(np.ones(1), prior_word_count), inference.model
    frozen = FrozenArrays(_drop_paragraphs(params), prior.make_flat_prior(model.dim), noise_ids)
    count = _choose_segment_count(inference, vocabulary_size, segment_length)
    program: Callable[..., Array] = _InferenceProgram(inference, count, choose_backend())
    compile_for_batches(program, frozen, count, segment_length, sum(model.context_sizes))
