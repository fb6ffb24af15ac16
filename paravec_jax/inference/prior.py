"""What is assumed of a paragraph vector and of its loss, before its words are seen."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from paravec_jax.losses.paragraph import ParagraphBatch, compute_segment_losses
from paravec_jax.models.base import Model
from paravec_jax.objectives.base import LogitObjective, Objective, get_output_name
from paravec_jax.sparse.products import Params

_BLOCK_ROWS = 2**15


class WordStatistics(NamedTuple):
    """For each word of a paragraph model."""

    word_weights: NDArray[np.float32]  # of an occurrence in the loss
    weighted_counts: NDArray[np.float64]  # the sum of those over the corpus
    noise_probabilities: NDArray[np.float64]


class Prior(NamedTuple):
    """An isotropic Gaussian, and the typical Hessian of one word's loss."""

    mean: Float[Array, " d"]
    precision: Float[Array, ""]
    curvatures: Float[Array, " d"]  # the Hessian's eigenvalues
    basis: Float[Array, "d d"]  # and its eigenvectors


def make_flat_prior(dim: int) -> Prior:
    """No prior, and no knowledge of the loss."""
    zeros = np.zeros(dim, np.float32)
    return Prior._make([zeros, zeros[0], zeros, np.diag(zeros)])


def estimate_hessian_from_rows(
    model: Model, objective: LogitObjective, params: Params, counts: np.ndarray, mean: np.ndarray
) -> np.ndarray:
    """`sum over rows u of curvature[u] * outer(u, u)`, for a model that is linear in p."""
    rows = np.asarray(params[get_output_name()])
    curvatures = objective.estimate_row_curvature(params, counts).astype(np.float32)
    hessian = np.zeros((model.dim, model.dim))
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        hessian += (rows[block].T * curvatures[block]) @ rows[block]
    if objective.is_spherical:  # a longer h is harder to rotate
        token_ids = jnp.zeros((1, 1 + sum(model.context_sizes)), jnp.int32)
        inputs = model(params, jnp.asarray(mean[None], jnp.float32), token_ids)
        hessian /= sum(np.sum(np.square(block)) for block in inputs)
    return (model.paragraph_coefficient or 1) ** 2 * hessian


def estimate_hessian_from_gradients(
    model: Model, objective: Objective, params: Params, words: ParagraphBatch, mean: np.ndarray
) -> np.ndarray:
    """The empirical Fisher matrix at `mean`, for any model. Each segment of `words` is one word."""
    weights = np.asarray(words.segments.weights)
    words = words._replace(segments=words.segments._replace(weights=jnp.sqrt(weights)))
    differentiate = jax.grad(
        lambda p, *args: compute_segment_losses(model, objective, args[0], p, args[1]).sum()
    )
    paragraphs = np.tile(mean.astype(np.float32), (len(weights), 1))
    gradients = np.asarray(jax.jit(differentiate)(paragraphs, params, words), np.float64)
    return gradients.T @ gradients / max(weights.sum(), 1e-30)


def make_prior(mean: np.ndarray, hessian: np.ndarray, word_count: float) -> Prior:
    """A prior that weighs as much as `word_count` words of a text.

    In those units one setting suits every model and objective, whatever the scale of its weights.
    """
    curvatures, basis = np.linalg.eigh(hessian)
    curvatures = curvatures.clip(0)
    precision = max(word_count * curvatures.mean(), 1e-12)
    return Prior._make(np.asarray(x, np.float32) for x in (mean, precision, curvatures, basis))
