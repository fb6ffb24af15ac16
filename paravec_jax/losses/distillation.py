"""A Deep Averaging Network that imitates a teacher's vectors."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from paravec_jax.losses.dan import LabelledBatch
from paravec_jax.models.dan import DAN, apply_word_dropout
from paravec_jax.sparse.indexing import gather_by_index, sum_by_index
from paravec_jax.sparse.products import Params


def compute_cosine_distance(z: Float[Array, "*b d"], y: Float[Array, "*b d"]) -> Float[Array, "*b"]:
    """`1 - cos(z, y)`. It is 1, with a finite gradient, where either vector is zero."""
    squared_norms = jnp.sum(z**2, axis=-1) * jnp.sum(y**2, axis=-1)
    return 1 - jnp.sum(z * y, axis=-1) * jax.lax.rsqrt(squared_norms + 1e-12)


def compute_distillation_loss(
    model: DAN,
    params: Params,
    batch: LabelledBatch,
    teacher_vectors: Float[Array, "n d"],
    kept_features: int = 0,
) -> Float[Array, ""]:
    """The weighted sum over texts of `1 - cos(output, teacher_vectors[label])`.

    A text's label is its row of `teacher_vectors`. The output is the last layer's or, if `params`
    has no "layers", the pooled embeddings. With `kept_features`, word dropout leaves about that
    many of a longer text's features, so that a query-sized part must give the vector of the whole.
    """
    segments, text_count = batch.segments, len(batch.label_ids)
    if kept_features:
        counts = jnp.sum(segments.weights != 0, axis=1, keepdims=True, dtype=jnp.float32)
        lengths = sum_by_index(counts, segments.document_indices, text_count)
        rates = 1 - kept_features / jnp.maximum(lengths[segments.document_indices], kept_features)
        segments = apply_word_dropout(segments, text_count, batch.dropout_uniforms, rates)
    if "layers" in params:
        _, outputs = model(params, segments, text_count)
    else:
        outputs = model.pool(params, segments, text_count)
    targets = gather_by_index(teacher_vectors, batch.label_ids[:, 0])
    return jnp.sum(compute_cosine_distance(outputs, targets) * batch.text_weights)
