"""The expectation of gensim's PV-DM with a mean or a sum. Converted models use it."""

import dataclasses
import functools

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from paravec_jax.models.base import Inputs
from paravec_jax.models.dm import DM, slice_contexts
from paravec_jax.sparse.products import Params, take_rows

KEEP_PROBABILITIES, POSITION_WEIGHTS = "keep", "closeness"  # stored keys


@dataclasses.dataclass(frozen=True)
class ExpectedDM(DM):
    """gensim drops frequent words from the context at random, and samples each window's size.

    Here a word weighs its keep probability times its position's weight, and h is scaled so that the
    paragraph vector's coefficient is 1.
    """

    paragraph_coefficient = 1.0

    def __call__(
        self, params: Params, paragraphs: Float[Array, "t d"], token_ids: Int[Array, "t l+context"]
    ) -> Inputs:
        def sum_context(values: Array) -> Array:
            shifted = slice_contexts(values, *self.context_sizes)
            pairs = zip(params[POSITION_WEIGHTS], shifted, strict=True)
            return functools.reduce(jnp.add, (weight * value for weight, value in pairs))

        probabilities = jnp.take(params[KEEP_PROBABILITIES], token_ids, mode="clip")[..., None]
        total = sum_context(probabilities * take_rows(params["words"], token_ids))
        if self.combine == "mean":
            total *= params[POSITION_WEIGHTS].sum() / (sum_context(probabilities) + 1e-12)
        return (paragraphs[:, None] + total,)
