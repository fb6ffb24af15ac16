"""A paragraph model joined to an objective: the loss that training and inference both minimize."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from paravec_jax.models.base import Model, init_table
from paravec_jax.models.segments import Segments
from paravec_jax.objectives.base import Objective, Targets
from paravec_jax.sparse.products import Packing, Params, take_rows


class ParagraphBatch(NamedTuple):
    """What one step sees. All its randomness is here, so the loss needs no key."""

    segments: Segments
    noise_ids: Int[Array, " k"]
    packing: Packing | None = None

    def sum_weights(self) -> Float[Array, ""]:
        """The weighted number of target words, by which to divide the loss for its mean."""
        return self.segments.weights.sum()


def has_paragraphs(model: Model) -> bool:
    """Whether `model` has a vector for each document."""
    return model.paragraph_coefficient != 0


def get_input_widths(model: Model, params: Params) -> list[int]:
    """The width of each block of h."""
    paragraphs = jax.ShapeDtypeStruct((1, model.dim), jnp.float32)
    token_ids = jax.ShapeDtypeStruct((1, 1 + sum(model.context_sizes)), jnp.int32)
    return [block.shape[-1] for block in jax.eval_shape(model, params, paragraphs, token_ids)]


def init_trained_params(
    key: PRNGKeyArray,
    model: Model,
    objective: Objective,
    counts: Float[Array, " v"],
    document_count: int,
) -> Params:
    """The parameters of `model` and `objective`, and the table "paragraphs"."""
    model_key, objective_key, paragraph_key = jax.random.split(key, 3)
    params = model.init(model_key, len(counts))
    params |= objective.init(objective_key, counts, get_input_widths(model, params))
    if has_paragraphs(model):
        params["paragraphs"] = init_table(paragraph_key, document_count, model.dim)
    if objective.is_spherical:
        names = [name for name, value in params.items() if getattr(value, "ndim", 0) == 2]
        for name, table_key in zip(names, jax.random.split(paragraph_key, len(names)), strict=True):
            row_count, width = params[name].shape
            params[name] = init_table(table_key, row_count, width, norm=1.0)
    return params


def get_targets(model: Model, batch: ParagraphBatch) -> Targets:
    """The words of `batch` that are predicted, without those that are only context."""
    (_, start_positions, token_ids, weights), left = batch.segments, model.context_sizes[0]
    word_ids = token_ids[:, left : left + weights.shape[1]]
    return Targets(word_ids, weights, start_positions, batch.noise_ids, model.is_bag, batch.packing)


def compute_segment_losses(
    model: Model,
    objective: Objective,
    params: Params,
    paragraphs: Float[Array, "t d"],
    batch: ParagraphBatch,
) -> Float[Array, " t"]:
    """The loss of each segment, given its paragraph vector."""
    inputs = model(params, paragraphs, batch.segments.token_ids)
    return objective.compute_loss(params, inputs, get_targets(model, batch))


def compute_paragraph_loss(
    model: Model, objective: Objective, params: Params, batch: ParagraphBatch
) -> Float[Array, ""]:
    """`-sum over the batch's words w of weight[w] * log p(w | h)`.

    `params` includes the constants.
    """
    indices = batch.segments.document_indices
    if has_paragraphs(model):
        paragraphs = take_rows(params["paragraphs"], indices)
    else:
        paragraphs = jnp.zeros((len(indices), model.dim))
    return compute_segment_losses(model, objective, params, paragraphs, batch).sum()
