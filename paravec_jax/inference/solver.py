"""Inference as convex optimization: preconditioned conjugate gradients, with no random numbers.

Every logit is affine in the paragraph vector, so each step costs two sparse products at the
paragraph vector's own width.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from paravec_jax.inference.problem import Problem
from paravec_jax.objectives.base import Logits
from paravec_jax.sparse.products import dot_rows, sum_rows

_TRUST_RADIUS = 4.0  # of a logit
_EPSILON = 1e-30


class _SolverState(NamedTuple):
    offsets: Float[Array, "docs d"]
    logits: Logits
    direction: Float[Array, "docs d"]
    gradient: Float[Array, "docs d"]
    squared_norm: Float[Array, "docs 1"]  # of that gradient, in the preconditioner's metric


def _dot(a: Array, b: Array) -> Array:
    return jnp.sum(a * b, axis=1, keepdims=True)


def _precondition(gradient: Array, basis: Float[Array, "d d"], curvatures: Array) -> Array:
    """Divides each document's `gradient` by its typical Hessian."""
    if len(gradient) > 1:
        return (gradient @ basis / curvatures) @ basis.T
    rows = jnp.arange(len(basis))[None]  # XLA's product with one vector takes 8 times as long
    return dot_rows(basis, rows, sum_rows(basis, rows, gradient) / curvatures)


def solve(problem: Problem, step_count: int) -> Float[Array, "docs d"]:
    """Each document's optimum, as an offset from the prior's mean."""
    precision, zeros = problem.prior.precision, problem.zero_offsets
    first_logits, compute_change, compute_loss = problem.linearize()
    curvatures = problem.estimate_curvatures()
    _, transpose_change = jax.vjp(compute_change, problem.gather_by_segment(zeros))

    def run_step(state: _SolverState, _: None) -> tuple[_SolverState, None]:
        cotangent, hvp = jax.linearize(jax.grad(compute_loss), state.logits)
        gradient = (
            problem.sum_by_document(transpose_change(cotangent)[0]) + precision * state.offsets
        )
        preconditioned = _precondition(gradient, problem.prior.basis, curvatures)
        polak_ribiere = _dot(gradient - state.gradient, preconditioned) / state.squared_norm
        direction = jnp.maximum(0, polak_ribiere) * state.direction - preconditioned
        changes = compute_change(problem.gather_by_segment(direction))
        terms = (jnp.sum(h * dz, axis=(1, 2)) for h, dz in zip(hvp(changes), changes, strict=True))
        curvature = problem.sum_by_document(functools.reduce(jnp.add, terms))[:, None]
        newton_step = -_dot(gradient, direction) / (
            curvature + precision * _dot(direction, direction) + _EPSILON
        )
        # Curvature can grow exponentially with a logit, so a step that changes one much is damped.
        max_change = functools.reduce(jnp.maximum, (abs(dz).max(axis=(1, 2)) for dz in changes))
        indices = problem.batch.segments.document_indices
        max_change = jax.ops.segment_max(max_change, indices, problem.document_count)[:, None]
        damping = jnp.maximum(max_change / _TRUST_RADIUS, 1e-12)
        step_size = jnp.sign(newton_step) * jnp.log1p(damping * abs(newton_step)) / damping
        segment_steps = problem.gather_by_segment(step_size)[..., None]
        logits = tuple(z + segment_steps * dz for z, dz in zip(state.logits, changes, strict=True))
        offsets = state.offsets + step_size * direction
        squared_norm = _dot(gradient, preconditioned) + _EPSILON
        return _SolverState(offsets, logits, direction, gradient, squared_norm), None

    first = _SolverState(zeros, first_logits, zeros, zeros, jnp.ones((problem.document_count, 1)))
    # Unrolled, a few steps lose their dead code, and XLA keeps a single text on one thread.
    return jax.lax.scan(run_step, first, length=step_count, unroll=step_count <= 2)[0].offsets
