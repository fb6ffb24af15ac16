"""A gather and its transpose, for small arrays. Both are deterministic in the library's loops."""

import functools
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from paravec_jax.sparse.accumulation import OuterProducts, accumulate_rows
from paravec_jax.sparse.backend import Backend, get_backend, use_backend


def _gather(count: int, values: Array, indices: Array) -> Array:
    return jnp.asarray(values).at[indices].get(mode="fill", fill_value=0)


def _sum_in_fixed_point(count: int, values: Array, indices: Array) -> Array:
    shape, ids = values.shape[indices.ndim :], indices.reshape(-1, 1)
    vectors = values.reshape(len(ids), math.prod(shape))
    with use_backend(Backend(use_fixed_point=True)):  # a backward pass is traced later
        total = accumulate_rows([OuterProducts(ids, jnp.ones(ids.shape), vectors)], count)
    return total.reshape(count, *shape)


_deterministic_gather = jax.custom_vjp(_gather, nondiff_argnums=(0,))
_deterministic_sum = jax.custom_vjp(_sum_in_fixed_point, nondiff_argnums=(0,))


def _forward(function: jax.custom_vjp[Array], count: int, *args: Array) -> tuple[Array, Array]:
    return function(count, *args), args[1]


def _backward(
    transpose: jax.custom_vjp[Array], count: int, indices: Array, cotangent: Array
) -> tuple[Array, None]:
    return transpose(count, cotangent, indices), None


_deterministic_gather.defvjp(
    functools.partial(_forward, _deterministic_gather),
    functools.partial(_backward, _deterministic_sum),
)
_deterministic_sum.defvjp(
    functools.partial(_forward, _deterministic_sum),
    functools.partial(_backward, _deterministic_gather),
)


def gather_by_index(values: Float[Array, "n *d"], indices: Int[Array, "*b"]) -> Float[Array, "..."]:
    """`values[indices]`, with zeros for an index past the end."""
    gather = _deterministic_gather if get_backend().use_fixed_point else _gather
    return gather(len(values), values, indices)


def sum_by_index(
    values: Float[Array, "b *d"], indices: Int[Array, " b"], count: int
) -> Float[Array, "count *d"]:
    """`jax.ops.segment_sum`: result i is the sum of the `values` whose index is i."""
    if get_backend().use_fixed_point:
        return _deterministic_sum(count, values, indices)
    return jax.ops.segment_sum(values, indices, count)
