"""Builds the run that fits a Deep Averaging Network's embeddings to a teacher's vectors."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy import sparse

from paravec_jax.batching.labelled_loader import LabelledLoader
from paravec_jax.batching.segments import SegmentedCorpus, choose_segment_length
from paravec_jax.errors import ParavecError
from paravec_jax.inference.embedder import Embedder
from paravec_jax.losses.dan import LabelledBatch
from paravec_jax.losses.distillation import compute_cosine_distance, compute_distillation_loss
from paravec_jax.models.dan import DAN
from paravec_jax.runtime.processes import ProcessGroup
from paravec_jax.search.cosine import Vectors, normalize_rows
from paravec_jax.sparse.backend import choose_backend
from paravec_jax.sparse.products import Params
from paravec_jax.text.corpus import Corpus
from paravec_jax.text.weights import compute_normalized_idf
from paravec_jax.training.parallelism import ParallelConfig, should_reside_on_device
from paravec_jax.training.run import Initialization, Schedule, TrainingRun, split_held_out
from paravec_jax.training.step import StepInputs, TrainStep

_WORD_COVARIANCE_WEIGHT = 100  # in texts; it gives the components that a few texts cannot
_NGRAM_WEIGHT = 0.5  # relative to a word's
_QUERY_MAP_PENALTY = 1.0


class Targets(NamedTuple):
    """The teacher's vectors in the student's space, at length 1."""

    texts: Vectors
    words: Vectors
    queries: Vectors  # of the first texts, under the query prompt


def _centre(vectors: Vectors, prior_mean: Vectors) -> Vectors:
    """`prior_mean` counts as one more vector, so that even a single one is not centred to zero."""
    return vectors - (vectors.sum(axis=0) + prior_mean) / (len(vectors) + 1)


def compute_targets(
    texts: Vectors, words: Vectors, queries: Vectors, dim: int, whitening: float
) -> Targets:
    """Centres the teacher's vectors, and projects them on the texts' principal components.

    A component of variance v is scaled by `(v + mean of v) ** (-whitening / 2)`.
    """
    texts, words, queries = map(normalize_rows, (texts, words, queries))
    if (
        max(np.abs(vectors - texts[0]).max() for vectors in (texts, words)) < 1e-6
        and len(words) > 1
    ):
        raise ParavecError(
            "teacher_model gives every text a vector of the same direction. Check the model."
        )
    word_mean = np.asarray(words.sum(axis=0) / (len(words) + 1), np.float32)
    texts = _centre(texts, word_mean)
    queries = _centre(queries, word_mean)
    words = words - word_mean
    covariance = texts.T @ texts + _WORD_COVARIANCE_WEIGHT / len(words) * (words.T @ words)
    variances, components = np.linalg.eigh(covariance)
    scales = (1 + variances / variances.mean()) ** (-whitening / 2)
    projection = (components * scales)[:, ::-1][:, :dim].astype(np.float32)
    return Targets(*(normalize_rows(vectors @ projection) for vectors in (texts, words, queries)))


def fit_query_map(vectors: Vectors, query_targets: Vectors) -> Vectors:
    """The matrix M that minimizes `|vectors M - query_targets|^2 + penalty * |M - I|^2`."""
    penalty = _QUERY_MAP_PENALTY * np.eye(vectors.shape[1], dtype=np.float32)
    matrix = np.linalg.solve(vectors.T @ vectors + penalty, vectors.T @ query_targets + penalty)
    return matrix.astype(np.float32)


def compute_initial_accumulator_value(dim: int) -> float:
    """Of AdaGrad. An element's gradient is proportional to 1 / dim."""
    return 0.02 / dim**2


@dataclasses.dataclass(frozen=True)
class _DistillationLoss:
    dim: int
    kept_features: int

    def __call__(self, params: Params, batch: LabelledBatch) -> Float[Array, ""]:
        model = DAN(self.dim, (), self.dim, "sum")
        return compute_distillation_loss(
            model, params, batch, params["targets"], self.kept_features
        )


def _init_params(_: PRNGKeyArray, embeddings: Array) -> Params:
    return {"embeddings": embeddings}


def _compute_summed_loss(bags: Corpus, targets: Vectors, embedder: Embedder) -> np.ndarray:
    losses = compute_cosine_distance(embedder(bags), targets)  # type: ignore[arg-type]
    return np.array([losses.sum(), len(bags)])


@dataclasses.dataclass(frozen=True, eq=False)
class DistillationRunBuilder:
    """A word's row starts at the teacher's vector of that word alone, and an n-gram's at zero."""

    bags: Corpus  # of the texts of `targets`
    targets: Targets
    feature_count: int
    kept_features: int
    schedule: Schedule

    def _compute_word_weights(self, bags: Corpus) -> np.ndarray:
        weights = compute_normalized_idf(bags.count_documents(self.feature_count), len(bags)) ** 0.5
        weights[len(self.targets.words) :] *= _NGRAM_WEIGHT
        return weights.astype(np.float32)

    def build(self, seed: int, learning_rate: float) -> TrainingRun[Embedder]:
        """The run of one trial."""
        bags, (targets, words, _), schedule, validate = self.bags, self.targets, self.schedule, None
        if schedule.validation_fraction:
            kept, held_out = split_held_out(len(bags), schedule.validation_fraction, seed)
            validate = functools.partial(
                _compute_summed_loss, bags.take(held_out), targets[held_out]
            )
            bags, targets = bags.take(kept), targets[kept]
        (text_count, dim), word_weights = targets.shape, self._compute_word_weights(bags)
        segmented = SegmentedCorpus(bags, choose_segment_length(bags.lengths, 64, 8), word_weights)
        loader = LabelledLoader(
            segmented,
            sparse.eye_array(text_count, format="csr"),  # each text is its own class
            np.ones(text_count),
            batch_size=schedule.batch_size or 1,
            seed=seed,
            is_resident=should_reside_on_device(segmented),
        )
        embeddings = np.zeros((self.feature_count, dim), np.float32)
        embeddings[: len(words)] = words * dim**0.5  # so that one learning rate suits every dim
        loss = _DistillationLoss(dim, self.kept_features)
        return TrainingRun(
            TrainStep(loss, schedule.optimizer, choose_backend(), (), loader.assemble_batch),
            Initialization(_init_params, embeddings, lambda: embeddings),
            loader,
            dataclasses.replace(schedule, seed=seed, learning_rate=learning_rate),
            ParallelConfig(),
            ProcessGroup(),
            StepInputs({"targets": targets}),
            lambda params: Embedder(np.array(params["embeddings"]), word_weights),
            lambda _: None,
            validate,
        )
