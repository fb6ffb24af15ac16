"""The paper's inference: gradient descent on the paragraph vectors alone. It suits any model."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PyTree

from paravec_jax.inference.problem import Problem

type Offsets = Float[Array, "docs d"]


def _minimize(
    compute_loss: Callable[[Array], Array],
    optimizer: optax.GradientTransformation,
    vectors: Array,
    step_count: int,
) -> Array:
    """Each row of `vectors` has its own optimizer state, so no document affects another."""

    def run_step(carry: tuple[Array, PyTree], _: None) -> tuple[PyTree, None]:
        vectors, state = carry
        updates, state = jax.vmap(optimizer.update)(jax.grad(compute_loss)(vectors), state, vectors)
        return (optax.apply_updates(vectors, updates), state), None

    carry = vectors, jax.vmap(optimizer.init)(vectors)
    (vectors, _state), _ = jax.lax.scan(run_step, carry, length=step_count)
    return vectors


def descend_with_optax(
    problem: Problem, step_count: int, optimizer: optax.GradientTransformation
) -> Offsets:
    """`optimizer` sees each paragraph vector, from the prior's mean, and its text's gradient."""
    compute_loss, mean = problem.make_total_loss(), problem.prior.mean[None]
    vectors = _minimize(
        lambda p: compute_loss(p - mean), optimizer, mean + problem.zero_offsets, step_count
    )
    return jnp.where(problem.count_words() > 0, vectors - mean, 0)


def descend_with_sgd(problem: Problem, step_count: int, learning_rate: float) -> Offsets:
    """`p -= rate * gradient`, with a rate that falls linearly from `learning_rate` to 0.

    A step takes the gradient of a whole text, so for a long one the rate is limited to the stable
    `1 / curvature`. As in training, a vector in a mean receives the whole gradient of h.
    """
    compute_gradients = jax.grad(problem.make_total_loss())
    max_rates = 1 / problem.estimate_curvatures().max(axis=1, keepdims=True)
    first_rate = learning_rate / (problem.model.paragraph_coefficient or 1)

    def run_step(offsets: Offsets, rate: Array) -> tuple[Offsets, None]:
        offsets -= jnp.minimum(rate, max_rates) * compute_gradients(offsets)
        return problem.project_to_sphere(offsets), None

    rates = jnp.linspace(first_rate, 0, step_count, endpoint=False)
    return jax.lax.scan(run_step, problem.zero_offsets, rates)[0]


def descend_with_adam(problem: Problem, step_count: int) -> Offsets:
    """Adam, with a rate that falls linearly to 0.

    Each vector is in units of its expected spread, so that one rate suits every model and text.
    """
    optimizer = optax.adam(optax.linear_schedule(0.5, 0.0, step_count), b1=0.5, eps=0.3)
    units = jax.lax.rsqrt(problem.estimate_curvatures().mean(axis=1, keepdims=True))
    compute_loss = problem.make_total_loss()

    def to_offsets(vectors: Array) -> Offsets:
        return problem.project_to_sphere(units * vectors)

    return to_offsets(
        _minimize(
            lambda v: compute_loss(to_offsets(v)), optimizer, problem.zero_offsets, step_count
        )
    )
