"""A Deep Averaging Network joined to a head: the loss that training minimizes."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from paravec_jax.models.dan import DAN, apply_word_dropout
from paravec_jax.models.segments import Segments
from paravec_jax.objectives.heads import cross_entropy
from paravec_jax.sparse.indexing import sum_by_index
from paravec_jax.sparse.products import PAD, Params, take_rows

type Head = Callable[[Array, Array], Array]


class LabelledBatch(NamedTuple):
    """What one step sees. All its randomness is here, so the loss needs no key."""

    segments: Segments  # whose document indices count the batch's texts from 0
    dropout_uniforms: Float[Array, "t l"]
    label_ids: Int[Array, "texts labels"]  # each text's classes, padded with `PAD`
    text_weights: Float[Array, " texts"]

    def sum_weights(self) -> Float[Array, ""]:
        """The weighted number of texts, by which to divide the loss for its mean."""
        return self.text_weights.sum()


def _compute_squared_norms(params: Params, segments: Segments, text_count: int) -> Array:
    rows = jnp.sum(take_rows(params["embeddings"], segments.token_ids) ** 2, axis=(1, 2))
    kernels = sum(jnp.sum(layer["kernel"] ** 2) for layer in params["layers"].values())
    return sum_by_index(rows, segments.document_indices, text_count) + kernels


def compute_dan_loss(
    model: DAN,
    params: Params,
    batch: LabelledBatch,
    head: Head = cross_entropy,
    word_dropout: float = 0.0,
    l2: float = 0.0,
) -> Float[Array, ""]:
    """The weighted sum over texts of `head(scores, targets) + l2 * |parameters| ** 2 / 2`.

    A text's parameters are the layers' kernels and the embeddings of its own words.
    """
    segments, text_count = batch.segments, len(batch.label_ids)
    if word_dropout:
        segments = apply_word_dropout(segments, text_count, batch.dropout_uniforms, word_dropout)
    pooled_ids = segments.token_ids if l2 else jnp.where(segments.weights, segments.token_ids, PAD)
    _, scores = model(params, segments._replace(token_ids=pooled_ids), text_count)
    targets = (batch.label_ids[..., None] == jnp.arange(model.class_count)[None, None]).any(axis=1)
    losses = head(scores, targets.astype(scores.dtype))
    if l2:
        losses += l2 / 2 * _compute_squared_norms(params, segments, text_count)
    return jnp.sum(losses * batch.text_weights)
