"""Converts a gensim `Doc2Vec` to an encoder that infers into the same vector space."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from paravec_jax.conversion.doc2vec import Doc2Vec
from paravec_jax.inference.encoder import Encoder, FrozenArrays, Inference, sample_inference_noise
from paravec_jax.inference.prior import WordStatistics, estimate_hessian_from_rows, make_prior
from paravec_jax.models.dm import DM
from paravec_jax.models.expected import KEEP_PROBABILITIES, POSITION_WEIGHTS, ExpectedDM
from paravec_jax.objectives.base import LogitObjective, get_output_name
from paravec_jax.objectives.combined import NegativeSamplingWithHierarchicalSoftmax
from paravec_jax.objectives.huffman import PATH_PADDING
from paravec_jax.objectives.negative import NegativeSampling
from paravec_jax.sparse.products import Params
from paravec_jax.text.tokenizer import Tokenizer
from paravec_jax.text.vocabulary import Vocabulary

_NULL_WORD = "\0"
# gensim's stored vectors took their first steps before its output weights had grown.
_PRIOR_PRECISION_SCALE = 1.3

Indices = NDArray[np.int64]


def translate_options(model: Doc2Vec) -> dict[str, object]:
    """The keywords of the `ParagraphVectors` that is most like `model`."""
    options: dict[str, object] = {
        "dim": model.vector_size,
        "epochs": model.epochs,
        "min_count": max(1, model.min_count),
        "lowercase": all(word == word.lower() for word in model.words),
        "normalize": False,
        "ngrams": 1,
        "idf": 0.0,
        "inference_steps": 6,
        "subsample": model.sample if model.sample < 1 else model.sample / model.corpus_total_words,
    }
    options |= {"negatives": model.negative} if model.negative else {"objective": "hierarchical"}
    if model.sg:
        return options | ({"train_words": True, "window": model.window} if model.dbow_words else {})
    combine = "concat" if model.dm_concat else "mean" if model.cbow_mean else "sum"
    return options | {"model": "dm", "combine": combine, "context": "both", "window": model.window}


def _compute_expected_coefficients(
    model: Doc2Vec,
) -> tuple[float, float, NDArray[np.float64] | None]:
    """Expectations over the window sizes that gensim samples.

    They are the paragraph vector's coefficient in the hidden layer h, its coefficient of the
    gradient of h, and each context position's coefficient in h.
    """
    if model.sg or model.dm_concat:
        return 1.0, 1.0, None
    sizes = np.arange(1 if model.shrink_windows else model.window, model.window + 1)
    averaged, summed = 1 / (1 + 2 * sizes), np.ones(len(sizes))
    forward, backward = (averaged, summed) if model.cbow_mean else (summed, averaged)
    weights = [np.mean(forward * (sizes >= distance)) for distance in range(1, model.window + 1)]
    return forward.mean(), backward.mean(), np.array(weights[::-1] + weights)


def _convert_huffman_paths(model: Doc2Vec, rows: Indices, first_node: int) -> NDArray[np.int32]:
    """gensim's code 0 is our bit 1. The last row is for the NULL word."""
    paths = np.full((len(rows) + 1, max(1, *(len(model.codes[row]) for row in rows))), PATH_PADDING)
    for path, row in zip(paths, rows, strict=False):
        nodes, code = model.points[row].astype(int), model.codes[row]
        path[: len(code)] = 2 * (first_node + nodes) + 1 - code
    return paths


def _convert_params(model: Doc2Vec, rows: Indices, words: WordStatistics) -> Params:
    """The embedding tables, with `rows` of gensim's vocabulary as our words."""
    dim = model.vector_size
    params: Params = {}
    paragraph_coefficient, _, position_weights = _compute_expected_coefficients(model)
    output = np.vstack([model.syn1neg[rows] if model.negative else model.syn1neg, model.syn1])
    if model.negative:
        params["bias"] = np.zeros(len(output), np.float32)
    if model.hs:
        params["paths"] = _convert_huffman_paths(model, rows, len(output) - len(model.syn1))
    params[get_output_name(0)] = output[:, :dim] * np.float32(paragraph_coefficient)
    null_vector = np.zeros(dim, np.float32)
    if not model.sg and model.dm_concat:
        params[get_output_name(1)] = output[:, dim:].copy()
        null_vector = model.word_vectors[model.words.index(_NULL_WORD)]
    if not model.sg or model.dbow_words:
        params["words"] = np.vstack([model.word_vectors[rows], null_vector])
    if position_weights is not None:
        kept_fraction = words.weighted_counts.sum() / np.sum(
            words.weighted_counts / words.word_weights
        )
        params[KEEP_PROBABILITIES] = (np.append(words.word_weights, 0) / kept_fraction).astype(
            np.float32
        )
        params[POSITION_WEIGHTS] = (position_weights / paragraph_coefficient).astype(np.float32)
    return params


def adapt_inference(inference: Inference, params: Params) -> Inference:
    """That of a converted model minimizes the expectation of the loss that gensim samples."""
    model, objective = inference.model, inference.objective
    if isinstance(model, DM) and POSITION_WEIGHTS in params:
        model = ExpectedDM(model.dim, model.window, model.combine, model.context)
    if isinstance(objective, NegativeSampling):
        kind = NegativeSamplingWithHierarchicalSoftmax if "paths" in params else NegativeSampling
        objective = kind(objective.negatives, sample_count=max(objective.negatives, 20))
    return dataclasses.replace(inference, model=model, objective=objective)


def convert_vocabulary(model: Doc2Vec, tokenizer: Tokenizer) -> tuple[Vocabulary, Indices]:
    """Our words, and the row of each in gensim's tables."""
    row_by_word: dict[str, int] = {}
    for row, word in enumerate(model.words):  # among equal spellings, the most frequent is kept
        if (spelling := tokenizer.normalize(word)) and _NULL_WORD not in spelling:
            row_by_word.setdefault(spelling, row)
    rows = np.array(list(row_by_word.values()))
    return Vocabulary(tokenizer, list(row_by_word), np.empty(0, np.int64), model.counts[rows]), rows


def convert_encoder(model: Doc2Vec, rows: Indices, inference: Inference) -> Encoder:
    """gensim takes a few steps from zero. A zero-mean prior shrinks a vector by as much."""
    counts, weights = model.counts[rows], model.keep_probabilities[rows]
    noise = counts**model.ns_exponent
    words = WordStatistics(weights, counts * weights.astype(float), noise / noise.sum())
    params = _convert_params(model, rows, words)
    inference, mean = adapt_inference(inference, params), np.zeros(model.vector_size)
    assert isinstance(inference.objective, LogitObjective)
    hessian = estimate_hessian_from_rows(
        inference.model, inference.objective, params, words.weighted_counts, mean
    )
    forward, backward, _ = _compute_expected_coefficients(model)
    cumulative_learning_rate = model.epochs * (model.alpha + model.min_alpha) / 2
    precision = _PRIOR_PRECISION_SCALE / (cumulative_learning_rate * backward / forward)
    prior = make_prior(mean, hessian, 0)._replace(precision=np.float32(precision))  # type: ignore[arg-type]
    mean_length = model.corpus_total_words / model.corpus_count
    segment_length = (
        8 if mean_length < 16 else 32 if mean_length < 128 or not inference.model.is_bag else 128
    )
    frozen = FrozenArrays(params, prior, sample_inference_noise(words.noise_probabilities, 0))
    return Encoder(inference, frozen, weights, segment_length)
