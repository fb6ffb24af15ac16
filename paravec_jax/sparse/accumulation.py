"""Scatter-adds whose result does not depend on the order of the additions.

A GPU adds floats atomically in any order, and each order rounds differently. Integer addition is
associative, so each destination is summed in fixed point, at the finest scale that cannot overflow.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from paravec_jax.sparse.backend import get_backend

_FIXED_POINT_RANGE = 2.0**30  # half of int32's, which leaves the rest for rounding
_SMALLEST_BOUND = 1e-25  # keeps the scale finite


class OuterProducts(NamedTuple):
    """`weights[b, l] * vectors[b]`, to be added to row `ids[b, l]` of a matrix."""

    ids: Int[Array, "b l"]
    weights: Float[Array, "b l"]
    vectors: Float[Array, "b d"]


def _compute_scales(terms: Sequence[OuterProducts], row_count: int) -> Float[Array, " rows"]:
    ids = jnp.concatenate([term.ids.ravel() for term in terms])
    magnitudes = jnp.concatenate(
        [(abs(term.weights) * abs(term.vectors).max(axis=1)[:, None]).ravel() for term in terms]
    )
    counts = jnp.zeros(row_count, jnp.int32).at[ids].add(jnp.int32(magnitudes != 0), mode="drop")
    # The bits of non-negative floats order as integers, NaN last, and an integer maximum is atomic.
    largest = jnp.zeros(row_count, jnp.int32).at[ids].max(magnitudes.view(jnp.int32), mode="drop")
    return _FIXED_POINT_RANGE / jnp.maximum(counts * largest.view(jnp.float32), _SMALLEST_BOUND)


def accumulate_rows(terms: Sequence[OuterProducts], row_count: int) -> Float[Array, "rows d"]:
    """The sum of `terms` as a matrix. Ids from `row_count` up are dropped."""
    vectors = terms[0].vectors
    if not get_backend().use_fixed_point:
        total = jnp.zeros((row_count, vectors.shape[1]), vectors.dtype)
        for ids, weights, vectors in terms:
            total = total.at[ids].add(weights[..., None] * vectors[:, None], mode="drop")
        return total
    scales = _compute_scales(terms, row_count)
    total = jnp.zeros((row_count, vectors.shape[1]), jnp.int32)
    for ids, weights, vectors in terms:
        row_scales = scales.at[ids].get(mode="clip")[..., None]
        entries = jnp.rint(weights[..., None] * vectors[:, None] * row_scales)
        total = total.at[ids].add(entries.astype(jnp.int32), mode="drop")
    return total / scales[:, None]
