"""The named optimizers, which update only the rows of a batch. All are optax transformations."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PyTree

from paravec_jax.sparse.updates import RMS_COLUMN_COUNT, RowScaling


class RowAdaGradState(NamedTuple):
    """For each row, the sum over past steps of its mean squared gradient."""

    sum_of_squares: optax.Updates


def row_adagrad(learning_rate: float | Array, initial_accumulator_value: float = 0.1) -> RowScaling:
    """AdaGrad (Duchi et al. 2011) with one accumulator per row, in place of one per element.

    `s += mean(g ** 2)`, then `row -= learning_rate * g / sqrt(s)`. In a wide row the mean is taken
    over the last `RMS_COLUMN_COUNT` columns.

    >>> transform, g = row_adagrad(0.5, initial_accumulator_value=0.0), jnp.array([[1.0, -7.0]])
    >>> transform.update(g, transform.init(g))[0]
    Array([[-0.1,  0.7]], dtype=float32)
    """

    def init(params: optax.Params) -> RowAdaGradState:
        def init_sums(rows: Array) -> Array:
            return jnp.full((*rows.shape[:-1], 1), initial_accumulator_value, rows.dtype)

        return RowAdaGradState(jax.tree.map(init_sums, params))

    def update(updates: PyTree, state: PyTree, params: PyTree = None) -> tuple[PyTree, PyTree]:
        sums = jax.tree.map(
            lambda s, g: s + jnp.mean(g[..., -RMS_COLUMN_COUNT:] ** 2, -1, keepdims=True),
            state.sum_of_squares,
            updates,
        )
        steps = jax.tree.map(lambda s, g: -learning_rate * g * jax.lax.rsqrt(s), sums, updates)
        return steps, RowAdaGradState(sums)

    return RowScaling(init, update)


@dataclasses.dataclass(frozen=True)
class NamedOptimizer:
    """`name` is a value of the option `optimizer`. It is hashable, so a step compiles once."""

    name: str
    initial_accumulator_value: float = 0.1  # of AdaGrad

    def build(self, learning_rate: float | Array, is_table: bool) -> optax.GradientTransformation:
        """The transformation of one parameter, for one step."""
        name = self.name.removeprefix("optax.").removeprefix("elementwise_")
        if name == "sgd":
            return RowScaling(*optax.sgd(learning_rate))
        factory: Callable[..., optax.GradientTransformation] = getattr(optax, name)
        if self.name in ("adagrad", "elementwise_adagrad"):
            factory = row_adagrad if is_table and self.name == "adagrad" else factory
            factory = functools.partial(
                factory, initial_accumulator_value=self.initial_accumulator_value
            )
        return factory(learning_rate)


type Optimizer = NamedOptimizer | optax.GradientTransformation
