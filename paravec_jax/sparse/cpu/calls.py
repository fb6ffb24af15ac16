"""The kernels as JAX functions of arrays. Each call runs on `thread_count` threads."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import CustomVJPPrimal
from jaxtyping import Array, Float, Int, PyTree
from llvmlite import binding

from paravec_jax.sparse.cpu import kernels
from paravec_jax.sparse.cpu.ffi import launch_kernel


def _floats(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def _ints(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jnp.int32)


@functools.cache
def _get_max_chunk_width(result_count: Literal[1, 3]) -> int:
    """The floats of each result that the vector registers hold. Wider ones spill to memory."""
    has_avx512 = binding.get_host_cpu_features().get("avx512f")
    return ({1: 400, 3: 128} if has_avx512 else {1: 100, 3: 24})[result_count]


def _choose_chunk_width(table: Array, thread_count: int) -> int:
    """The divisor of the table's width that splits evenly, and best fills lines and registers."""
    width, limit = table.shape[1], _get_max_chunk_width(result_count=1)
    divisors = [n for n in range(1, width + 1) if width % n == 0]
    candidates = [n for n in divisors if limit // 4 <= n <= limit]
    if not candidates:
        return min(n for n in divisors if n > limit or n == width)
    return max(candidates, key=lambda n: (width // n % thread_count == 0, n % 16 == 0, n))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def dot_rows(
    thread_count: int, table: Float[Array, "v d"], ids: Int[Array, "b l"], x: Float[Array, "b d"]
) -> Float[Array, "b l"]:
    """`z[b, l] = table[ids[b, l]] . x[b]`."""
    width, results = _choose_chunk_width(table, thread_count), [_floats(thread_count, *ids.shape)]
    (shards,) = launch_kernel(kernels.make_dot, width, thread_count, [table, ids, x], results)
    return functools.reduce(jnp.add, shards)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def sum_rows(
    thread_count: int,
    table: Float[Array, "v d"],
    ids: Int[Array, "b l"],
    weights: Float[Array, "b l"],
) -> Float[Array, "b d"]:
    """`y[b] = sum over l of weights[b, l] * table[ids[b, l]]`."""
    width, results = _choose_chunk_width(table, thread_count), [_floats(len(ids), table.shape[1])]
    operands = [table, ids, weights]
    return launch_kernel(kernels.make_weighted_sum, width, thread_count, operands, results)[0]


def _define_vjp(product: jax.custom_vjp[Array], transpose: Callable[..., Array]) -> None:
    def forward(thread_count: int, *primals: CustomVJPPrimal) -> tuple[Array, PyTree]:
        table, ids, operand = (primal.value for primal in primals)
        residuals = table, ids, operand if primals[0].perturbed else None
        return product(thread_count, table, ids, operand), residuals

    def backward(thread_count: int, residuals: PyTree, cotangent: Array) -> PyTree:
        (table, ids, operand), table_gradient = residuals, None
        if operand is not None:  # a dense gradient, which the kernels do not compute
            weights, vectors = (cotangent, operand) if product is dot_rows else (operand, cotangent)
            entries = weights[..., None] * vectors[:, None]
            table_gradient = jnp.zeros_like(table).at[ids].add(entries, mode="drop")
        return table_gradient, None, transpose(thread_count, table, ids, cotangent)

    product.defvjp(forward, backward, symbolic_zeros=True)


_define_vjp(dot_rows, sum_rows)
_define_vjp(sum_rows, dot_rows)


def _sum_shared_rows(thread_count: int, rows: Array, weights: Array, axis: int) -> Array:
    """`jnp.tensordot(weights, rows, (axis, 0))`."""
    width, limit = rows.shape[1], _get_max_chunk_width(result_count=3)
    chunk = min(width, 8 * math.ceil(width / math.ceil(width / limit) / 8))
    strides = np.array([weights.shape[1], 1] if axis else [1, weights.shape[1]])
    results = [_floats(weights.shape[1 - axis], width)]
    return launch_kernel(
        kernels.make_shared_sum, chunk, thread_count, [rows, weights, strides], results
    )[0]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def dot_shared_rows(
    thread_count: int, rows: Float[Array, "n d"], x: Float[Array, "b d"]
) -> Float[Array, "b n"]:
    """`x @ rows.T`. At these sizes, XLA's matrix products take half as long again."""
    return _sum_shared_rows(thread_count, rows.T, x, axis=1)


dot_shared_rows.defvjp(
    lambda thread_count, rows, x: (dot_shared_rows(thread_count, rows, x), (rows, x)),
    lambda thread_count, operands, cotangent: (
        _sum_shared_rows(thread_count, operands[1], cotangent, axis=0),
        _sum_shared_rows(thread_count, operands[0], cotangent, axis=1),
    ),
)


class RowGroups(NamedTuple):
    """Weighted vectors, grouped by their destination row. `kernels.make_group` has the layout."""

    rms: Float[Array, " n"]
    rows: Int[Array, " n"]
    heads: Int[Array, " n"]
    links: Int[Array, "n 2"]
    scales: Float[Array, " n"]
    spans: Int[Array, "buckets 2"]


def group_by_row(
    thread_count: int,
    table: Float[Array, "v d"],
    pairs: Sequence[tuple[Int[Array, "_ _"], Float[Array, "_ _"]]],
    vectors: Float[Array, "b d"],
    rms_column_count: int,
) -> RowGroups:
    """Groups the entries of (ids, weights) `pairs` by row. They have a line for each vector."""
    n, bucket_count = sum(ids.size for ids, _ in pairs), 1 << (thread_count - 1).bit_length()
    results = [_ints(n), _floats(n), _ints(n), _ints(n, 2), _floats(n), _ints(bucket_count, 2)]
    results.append(_ints(len(table) + bucket_count))
    operands = [table, vectors, *itertools.chain(*pairs)]
    rows, rms, *chains, _ = launch_kernel(
        kernels.make_group, rms_column_count, thread_count, operands, results
    )
    return RowGroups(rms, rows, *chains)


def add_to_rows(
    thread_count: int,
    table: Float[Array, "v d"],
    groups: RowGroups,
    vectors: Float[Array, "b d"],
    factors: Float[Array, " n"],
    dependencies: PyTree,
) -> Float[Array, "v d"]:
    """Adds to each distinct row its factor times its sum, in place.

    XLA copies the table unless every read of it provably comes first. So `dependencies`, the arrays
    computed from those reads, are passed as operands that the kernel ignores.
    """
    operands = [table, vectors, factors, *groups[1:], *jax.tree.leaves(dependencies)]
    width, results = _choose_chunk_width(table, thread_count), [_floats(*table.shape)]
    return launch_kernel(kernels.make_add, width, thread_count, operands, results, in_place=True)[0]


def sum_groups(
    groups: RowGroups, vectors: Float[Array, "b d"], start: Int[Array, ""], size: int
) -> tuple[Int[Array, " size"], Float[Array, "size d"]]:
    """The `size` distinct rows from `start` on, and their sums, of `groups` from one thread.

    Past the last one, a row is past the end of the table and its sum is zero.
    """
    slots, count = jnp.arange(size), jnp.clip(groups.spans[0, 1] - start, 0, size)
    rows = groups.rows.at[start + slots].get(mode="fill", fill_value=2**31 - 1)
    heads = groups.heads.at[start + slots].get(mode="clip")
    block = groups._replace(rows=slots, heads=heads, spans=jnp.array([[0, count]]))
    zeros = jnp.zeros((size, vectors.shape[1]))
    return rows, add_to_rows(1, zeros, block, vectors, jnp.ones(size), ())
