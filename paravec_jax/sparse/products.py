"""The products through which models read large tables.

They are functions of plain arrays, to which `jit`, `grad`, `vmap` and `scan` apply. A table that a
loss reads only through them can also have a sparse gradient: see `gradients.py`.
"""

import contextvars
import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from paravec_jax.sparse.backend import get_backend
from paravec_jax.sparse.cpu import calls
from paravec_jax.sparse.indexing import gather_by_index

PAD = np.int32(2**31 - 1)
"""An id past the end of any table: it reads as a row of zeros, and is never written."""

_MIN_MATRIX_ROWS = 5  # with fewer vectors, copying the rows costs more than a matrix product saves

type Params = dict[str, PyTree]
"""A parameter tree, by name."""

type Product = Callable[[Array, Array, Array], Array]


def _apply_product(product: Product, table: Array, ids: Array, operand: Array) -> Array:
    return product(table, ids, operand)


product_interceptor = contextvars.ContextVar("product_interceptor", default=_apply_product)
"""Runs every product. `gradients.py` replaces it to record the lookups of a loss."""


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Packing:
    """Describes ids that are mostly padding or among a table's first `dense_row_count` rows.

    At most `capacity` of the ids are neither.
    """

    dense_row_count: int
    capacity: int


def compute_dots(table: Array, ids: Int[Array, "b l"], x: Float[Array, "b d"]) -> Array:
    """`dot_rows` of flat operands, on the current backend."""
    if (backend := get_backend()).use_cpu_kernels:
        return calls.dot_rows(backend.thread_count, table, ids, x)
    return jnp.sum(gather_by_index(table, ids) * x[:, None], axis=-1)


def compute_sums(table: Array, ids: Int[Array, "b l"], weights: Float[Array, "b l"]) -> Array:
    """`sum_rows` of flat operands, on the current backend."""
    if (backend := get_backend()).use_cpu_kernels:
        return calls.sum_rows(backend.thread_count, table, ids, weights)
    return jnp.sum(gather_by_index(table, ids) * weights[..., None], axis=1)


def _dot_packed_rows(table: Array, ids: Array, x: Array, packing: Packing) -> Array:
    """Scores the first rows by one matrix product, and the other ids as a list without padding."""
    dense_rows = jnp.arange(packing.dense_row_count)
    dense_scores = dot_shared_rows(table, dense_rows, x)
    # A masked sum, as the transpose of a gather would be a scatter-add.
    z = jnp.where(ids[..., None] == dense_rows[None, None], dense_scores[:, None], 0).sum(axis=-1)

    is_listed = ((ids >= packing.dense_row_count) & (ids < len(table))).ravel()
    ranks = jnp.cumsum(is_listed)
    slots = jnp.where(is_listed, ranks - 1, PAD)
    positions = jnp.full(packing.capacity, PAD).at[slots].set(jnp.arange(ids.size), mode="drop")
    listed_ids = ids.ravel().at[positions].get(mode="fill", fill_value=int(PAD))
    scores = dot_rows(table, listed_ids, gather_by_index(x, positions // ids.shape[1]))
    z += (
        jnp.zeros(ids.size, z.dtype)
        .at[positions]
        .set(scores, mode="drop", unique_indices=True)
        .reshape(ids.shape)
    )
    return jnp.where(ranks[-1] <= packing.capacity, z, jnp.nan)


def dot_rows(
    table: Float[Array, "v d"],
    ids: Int[Array, "..."],
    x: Float[Array, "*b d"],
    packing: Packing | None = None,
) -> Float[Array, "..."]:
    """The dot product of each vector with its listed rows: `z[b, l] = table[ids[b, l]] . x[b]`.

    `packing` only makes it faster on an accelerator. If it does not hold, the result is NaN.
    """
    x = x.reshape(-1, x.shape[-1])
    flat_ids = ids.reshape(len(x), -1)
    if packing:
        return _dot_packed_rows(table, jnp.asarray(flat_ids), x, packing).reshape(ids.shape)
    return product_interceptor.get()(compute_dots, table, flat_ids, x).reshape(ids.shape)


def sum_rows(
    table: Float[Array, "v d"], ids: Int[Array, "*b l"], weights: Float[Array, "*b l"]
) -> Float[Array, "*b d"]:
    """The weighted sum of listed rows: `y[b] = sum over l of weights[b, l] * table[ids[b, l]]`."""
    flat_ids = ids.reshape(-1, ids.shape[-1])
    y = product_interceptor.get()(compute_sums, table, flat_ids, weights.reshape(flat_ids.shape))
    return y.reshape(*ids.shape[:-1], table.shape[1])


def take_rows(table: Float[Array, "v d"], ids: Int[Array, "*b"]) -> Float[Array, "*b d"]:
    """The listed rows themselves."""
    return sum_rows(table, ids[..., None], jnp.ones((*ids.shape, 1), table.dtype))


def dot_shared_rows(
    table: Float[Array, "v d"], ids: Int[Array, " n"], x: Float[Array, "*b d"]
) -> Float[Array, "*b n"]:
    """`dot_rows` where every vector has the same rows, which makes it a matrix product."""
    vectors, backend = x.reshape(-1, x.shape[-1]), get_backend()
    if len(vectors) < _MIN_MATRIX_ROWS:
        z = dot_rows(table, jnp.broadcast_to(ids, (len(vectors), len(ids))), vectors)
    elif backend.use_cpu_kernels:
        z = calls.dot_shared_rows(backend.thread_count, take_rows(table, ids), vectors)
    else:
        z = vectors @ take_rows(table, ids).T
    return z.reshape(*x.shape[:-1], len(ids))
