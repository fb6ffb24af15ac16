"""Word vectors that are trained together with PV-DBOW (Dai, Olah and Le 2015)."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from paravec_jax.losses.paragraph import ParagraphBatch
from paravec_jax.models.dm import slice_contexts
from paravec_jax.objectives.base import Objective, Targets
from paravec_jax.sparse.products import Params, take_rows

_NOISE_SAMPLE_COUNT = 32  # of the batch's noise words


def compute_skip_gram_loss(
    objective: Objective, window: int, params: Params, batch: ParagraphBatch
) -> Float[Array, ""]:
    """Each word is a paragraph, with its row of "words" as h and its window as text.

    A neighbour at distance d weighs `1 - (d - 1) / window`, as on average in word2vec. The segments
    must be runs of tokens, not bags, and a window ends at its segment's edge.
    """

    def gather_windows(values: Array) -> Array:
        padded = jnp.pad(values, ((0, 0), (window, window)))
        return jnp.stack(slice_contexts(padded, window, window), axis=-1).reshape(values.size, -1)

    _, _, word_ids, weights = batch.segments
    ascending = np.arange(1, window + 1, dtype=np.float32) / window
    position_weights = np.concatenate([ascending, ascending[::-1]])[None]
    targets = Targets(
        gather_windows(word_ids),
        weights.reshape(-1, 1) * gather_windows(weights) * position_weights,
        jnp.zeros(word_ids.size, jnp.int32),
        batch.noise_ids[:_NOISE_SAMPLE_COUNT],
        is_input_shared=True,
    )
    inputs = (take_rows(params["words"], word_ids.ravel()),)
    return objective.compute_loss(params, inputs, targets).sum()
