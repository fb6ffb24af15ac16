"""The training step, and a compiled run of steps."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from paravec_jax.batching.loader import select_step
from paravec_jax.models.segments import Segments
from paravec_jax.runtime.random import make_key
from paravec_jax.sparse.backend import Backend, use_backend
from paravec_jax.sparse.gradients import (
    SparseGradient,
    compute_sparse_gradients,
    densify_gradients,
    find_tables,
)
from paravec_jax.sparse.products import Params
from paravec_jax.sparse.updates import apply_sparse_gradients, init_sparse_state
from paravec_jax.training.optimizers import NamedOptimizer, Optimizer


class TrainState(NamedTuple):
    """What a step changes."""

    params: Params
    opt_state: optax.OptState


class StepInputs(NamedTuple):
    """What every step reads."""

    constants: Params
    resident: Segments | None = None  # the whole corpus, if it is on the device
    row_multipliers: dict[str, Array] | None = None  # of the learning rate, for some tables


@dataclasses.dataclass(frozen=True)
class TrainStep:
    """Descends along the gradient of `loss(params, batch)`. It is hashable, so it compiles once."""

    loss: Callable[[Params, PyTree], Float[Array, ""]]
    optimizer: Optimizer
    backend: Backend
    learning_rate_multipliers: tuple[tuple[str, float], ...] = ()  # by parameter
    assemble_batch: Callable[[Segments, PyTree], PyTree] = lambda _, batch: batch

    def _get_batch(self, inputs: StepInputs, batches: PyTree, index: int | Array) -> PyTree:
        batch = select_step(batches, index)
        if self.backend.use_cpu_kernels:
            # Slices that are fused into their consumers make many operations ready at once. With
            # more than 8, XLA moves the step to another thread, which costs a third of its time.
            batch = jax.lax.optimization_barrier(batch)
        return batch if inputs.resident is None else self.assemble_batch(inputs.resident, batch)

    def init_state(self, params: Params, inputs: StepInputs, batches: PyTree) -> TrainState:
        """The loss is traced on the first of `batches`, to find which parameters are tables."""
        if not isinstance(self.optimizer, NamedOptimizer):
            return TrainState(params, self.optimizer.init(params))
        batch = self._get_batch(inputs, batches, 0)
        tables = find_tables(lambda p: self.loss(p | inputs.constants, batch), params)
        transforms = {name: self.optimizer.build(1.0, name in tables) for name in params}
        return TrainState(params, init_sparse_state(transforms, params))

    def apply(
        self, state: TrainState, inputs: StepInputs, batch: PyTree, learning_rate: float | Array
    ) -> tuple[TrainState, Array]:
        """One step, and its loss. An optax object sees dense gradients, and no `learning_rate`."""

        def compute_loss(params: Params) -> Array:
            return self.loss(params | inputs.constants, batch)

        loss, gradients = compute_sparse_gradients(compute_loss, state.params)
        if not isinstance(self.optimizer, NamedOptimizer):
            gradients = densify_gradients(gradients)
            updates, opt_state = optax.with_extra_args_support(self.optimizer).update(
                gradients,
                state.opt_state,
                state.params,
                value=loss,
                grad=gradients,
                value_fn=compute_loss,
            )
            return TrainState(optax.apply_updates(state.params, updates), opt_state), loss
        multipliers = dict(self.learning_rate_multipliers)
        transforms = {
            name: self.optimizer.build(
                learning_rate * multipliers.get(name, 1), isinstance(gradient, SparseGradient)
            )
            for name, gradient in gradients.items()
        }
        updated = apply_sparse_gradients(
            transforms, *state, gradients, inputs.row_multipliers, loss
        )
        return TrainState(*updated), loss

    def __call__(
        self,
        state: TrainState,
        inputs: StepInputs,
        batches: PyTree,
        learning_rates: Float[Array, " steps"],
        step_count: Array,
    ) -> tuple[TrainState, Float[Array, "steps 2"]]:
        """Runs the first `step_count` of stacked `batches`. Returns each one's loss and weight."""

        def run_step(i: Array, carry: tuple[TrainState, Array]) -> tuple[TrainState, Array]:
            batch = self._get_batch(inputs, batches, i)
            state, loss = self.apply(carry[0], inputs, batch, learning_rates[i])
            totals = jnp.stack([loss, batch.sum_weights()])
            return state, jax.lax.dynamic_update_index_in_dim(carry[1], totals, i, 0)

        with use_backend(self.backend):
            totals = jnp.zeros((len(learning_rates), 2))
            bounds = jnp.uint32(0), jnp.uint32(step_count)  # a signed index is wrapped at each use
            return jax.lax.fori_loop(*bounds, run_step, (state, totals))


@dataclasses.dataclass(frozen=True)
class StateInitializer:
    """The first `TrainState`, as one compiled program."""

    step: TrainStep
    init_params: Callable[[PRNGKeyArray, PyTree], Params]

    def __call__(
        self, seed: Array, arrays: PyTree, inputs: StepInputs, batches: PyTree
    ) -> TrainState:
        return self.step.init_state(self.init_params(make_key(seed), arrays), inputs, batches)
