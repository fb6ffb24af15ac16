"""The models, objectives and losses as pure functions of plain arrays, for a loop of your own.

The estimators are built on these same functions. `docs/research.md` has examples.
"""

from collections.abc import Iterable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.typing import ArrayLike
from scipy import sparse

from paravec_jax.batching.labelled_loader import LabelledLoader
from paravec_jax.batching.paragraph_loader import ParagraphLoader, choose_batch_shape
from paravec_jax.batching.segments import SegmentedCorpus, choose_segment_length
from paravec_jax.data.inputs import iterate_text_blocks
from paravec_jax.errors import ParavecError
from paravec_jax.inference.encoder import sample_inference_noise
from paravec_jax.inference.gradient import descend_with_optax
from paravec_jax.inference.prior import make_flat_prior
from paravec_jax.inference.problem import Problem
from paravec_jax.losses.dan import LabelledBatch, compute_dan_loss
from paravec_jax.losses.distillation import compute_distillation_loss
from paravec_jax.losses.paragraph import ParagraphBatch, compute_paragraph_loss, init_trained_params
from paravec_jax.losses.skip_gram import compute_skip_gram_loss
from paravec_jax.models.base import Model, init_table
from paravec_jax.models.dan import DAN
from paravec_jax.models.dbow import DBOW
from paravec_jax.models.dm import DM, slice_contexts
from paravec_jax.models.segments import Segments
from paravec_jax.objectives.base import (
    LogitObjective,
    Objective,
    Targets,
    score_rows,
    score_shared_rows,
)
from paravec_jax.objectives.cosine import CosineNegativeSampling
from paravec_jax.objectives.heads import binary_cross_entropy, cross_entropy, margin_ranking
from paravec_jax.objectives.hierarchical import HierarchicalSoftmax, compute_path_log_probability
from paravec_jax.objectives.negative import NegativeSampling
from paravec_jax.objectives.softmax import Softmax
from paravec_jax.runtime.random import make_key
from paravec_jax.runtime.resources import Resources
from paravec_jax.sparse.gradients import SparseGradient, compute_sparse_gradients
from paravec_jax.sparse.products import PAD, Params, dot_rows, sum_rows, take_rows
from paravec_jax.sparse.updates import apply_sparse_gradients, init_sparse_state
from paravec_jax.text.corpus import Corpus
from paravec_jax.text.tokenizer import Text, Tokenizer
from paravec_jax.text.vocabulary import Vocabulary, prune_vocabulary
from paravec_jax.text.weights import compute_noise_probabilities
from paravec_jax.training.optimizers import row_adagrad
from paravec_jax.training.vocabulary import read_tokens

__all__ = [
    "DAN",
    "DBOW",
    "DM",
    "PAD",
    "Corpus",
    "CosineNegativeSampling",
    "HierarchicalSoftmax",
    "LabelledBatch",
    "LogitObjective",
    "Model",
    "NegativeSampling",
    "Objective",
    "ParagraphBatch",
    "Params",
    "Segments",
    "Softmax",
    "SparseGradient",
    "Targets",
    "Vocabulary",
    "apply_sparse_gradients",
    "binary_cross_entropy",
    "build_corpus",
    "compute_dan_loss",
    "compute_distillation_loss",
    "compute_paragraph_loss",
    "compute_path_log_probability",
    "compute_skip_gram_loss",
    "compute_sparse_gradients",
    "cross_entropy",
    "dot_rows",
    "encode_texts",
    "infer_vectors",
    "init_params",
    "init_sparse_state",
    "init_table",
    "iterate_batches",
    "iterate_labelled_batches",
    "make_key",
    "margin_ranking",
    "predict_scores",
    "row_adagrad",
    "score_rows",
    "score_shared_rows",
    "slice_contexts",
    "sum_rows",
    "take_rows",
]

_BLOCK_CHARACTERS = 400_000
_MAX_BATCH_SEGMENTS = 4096  # in inference and prediction


def build_corpus(
    texts: Iterable[Text],
    min_count: int = 1,
    max_vocabulary: int = 1_000_000,
    lowercase: bool = True,
) -> tuple[Vocabulary, Corpus]:
    """The words of `texts` by descending count, and each text as the ids of those it has."""
    blocks = iterate_text_blocks(texts, _BLOCK_CHARACTERS)
    vocabulary, tokens = read_tokens(blocks, Tokenizer(lowercase), Resources())
    return prune_vocabulary(vocabulary, tokens, min_count, max_vocabulary), tokens.drop_unknown()


def encode_texts(vocabulary: Vocabulary, texts: Iterable[Text]) -> Corpus:
    """New `texts` as ids. Words outside `vocabulary` are dropped."""
    blocks = iterate_text_blocks(texts, _BLOCK_CHARACTERS)
    return Corpus.concatenate(vocabulary.encode(block).drop_unknown() for block in blocks)


def init_params(
    key: PRNGKeyArray, model: Model, objective: Objective, counts: ArrayLike, document_count: int
) -> tuple[Params, Params]:
    """The trained parameters, and the constants, such as the Huffman paths. Losses take their
    union.

    It works under `jit` and under `vmap` over `key`. The words' `counts` must be concrete.
    """
    counts = np.maximum(np.asarray(counts, np.float64), 1)
    noise_probabilities = compute_noise_probabilities(counts)
    constants = objective.make_constants(counts, noise_probabilities)
    if objective.uses_noise:
        constants["inference_noise_ids"] = sample_inference_noise(noise_probabilities, 0)
    params = init_trained_params(
        key, model, objective, jnp.asarray(counts, jnp.float32), document_count
    )
    return params, jax.tree.map(jnp.asarray, constants)


def _make_unit_weights(corpus: Corpus) -> np.ndarray:
    return np.ones(corpus.ids.max(initial=0) + 1, np.float32)


def iterate_batches(
    corpus: Corpus,
    model: Model,
    objective: Objective,
    batch_size: int = 512,
    epochs: int = 1,
    seed: int = 0,
    word_weights: ArrayLike | None = None,
    bag: bool = False,
) -> Iterator[ParagraphBatch]:
    """Batches of about `batch_size` target words, all of one shape, shuffled anew in each epoch.

    `word_weights` has each id's weight in the loss, by default 1. With `bag`, which is for a model
    without context, a text comes as its distinct words, weighted by their counts.
    """
    if bag and not model.is_bag:
        raise ParavecError(f"bag=True needs a model without context words; got {model}.")
    weights = (
        _make_unit_weights(corpus) if word_weights is None else np.asarray(word_weights, np.float32)
    )
    if len(weights) <= corpus.ids.max(initial=0):
        raise ParavecError(
            f"word_weights needs an entry for each id up to {corpus.ids.max()}; got {len(weights)}."
        )
    noise_probabilities = compute_noise_probabilities(corpus.count_ids(len(weights), weighted=True))
    corpus = corpus.to_bag_of_words() if bag else corpus
    shape = choose_batch_shape(corpus.lengths, model, objective, len(weights), batch_size)
    segmented = SegmentedCorpus(corpus, shape.segment_length, weights, model.context_sizes)
    return ParagraphLoader(segmented, noise_probabilities, shape, seed=seed).iterate_batches(epochs)


def iterate_labelled_batches(
    corpus: Corpus, labels: ArrayLike, batch_size: int = 32, epochs: int = 1, seed: int = 0
) -> Iterator[LabelledBatch]:
    """Shuffled batches of whole texts.

    `labels` has a class index, or a row of 0s and 1s, for each.
    """
    labels = np.asarray(labels)
    if len(labels) != len(corpus):
        raise ParavecError(
            f"labels needs an entry for each of {len(corpus)} texts; got {len(labels)}."
        )
    if labels.ndim == 1:
        targets = sparse.csr_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)))
    else:
        targets = sparse.csr_array(labels)
    segmented = SegmentedCorpus(
        corpus, choose_segment_length(corpus.lengths, 64, 8), _make_unit_weights(corpus)
    )
    loader = LabelledLoader(
        segmented, targets, np.ones(len(labels)), batch_size=batch_size, seed=seed
    )
    return loader.iterate_batches(epochs)


def _cut_documents(
    corpus: Corpus, context_sizes: tuple[int, int]
) -> tuple[int, Iterator[tuple[slice, Segments]]]:
    """The most documents in a batch, and the batches."""
    length = choose_segment_length(corpus.lengths, 32, 4)
    segmented = SegmentedCorpus(corpus, length, _make_unit_weights(corpus), context_sizes)
    segment_count = min(max(1, len(segmented)), _MAX_BATCH_SEGMENTS)
    document_count = min(len(corpus), _MAX_BATCH_SEGMENTS)
    return document_count, segmented.iterate_document_batches(segment_count, document_count)


def infer_vectors(
    model: Model,
    objective: Objective,
    params: Params,
    corpus: Corpus,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 30,
) -> Float[Array, "documents d"]:
    """A paragraph vector for each document of `corpus`, by gradient descent with `params` frozen.

    `params` includes the constants. Each vector starts at 0, or for a spherical objective at the
    mean of the trained ones, and has its own state of `optimizer`: by default, Adam at a rate that
    falls from 0.1 to 0. `corpus` must be concrete, and `params` may be traced.
    """
    optimizer = optimizer or optax.adam(optax.linear_schedule(0.1, 0.0, steps))
    prior = make_flat_prior(model.dim)
    if objective.is_spherical:
        prior = prior._replace(mean=params["paragraphs"].mean(axis=0))
    noise_ids = params.get("inference_noise_ids", jnp.zeros(1, jnp.int32))
    count, batches = _cut_documents(
        corpus.to_bag_of_words() if model.is_bag else corpus, model.context_sizes
    )

    @jax.jit
    def infer_batch(params: Params, batch: ParagraphBatch) -> Array:
        problem = Problem(model, objective, params, batch, count, prior)
        return prior.mean[None] + descend_with_optax(problem, steps, optimizer)

    vectors = (
        infer_batch(params, ParagraphBatch(s, noise_ids))[: d.stop - d.start] for d, s in batches
    )
    return jnp.concatenate([jnp.zeros((0, model.dim)), *vectors])


def predict_scores(model: DAN, params: Params, corpus: Corpus) -> Float[Array, "documents classes"]:
    """The class scores of each document of `corpus`, which must be concrete."""
    count, batches = _cut_documents(corpus, (0, 0))
    predict_batch = jax.jit(lambda params, segments: model(params, segments, count)[1])
    scores = (predict_batch(params, segments)[: d.stop - d.start] for d, segments in batches)
    return jnp.concatenate([jnp.zeros((0, model.class_count)), *scores])
