"""Applies an optax transformation to the rows that a gradient touches, and to no others."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PyTree

from paravec_jax.sparse.accumulation import OuterProducts, accumulate_rows
from paravec_jax.sparse.backend import get_backend
from paravec_jax.sparse.cpu import calls
from paravec_jax.sparse.gradients import SparseGradient
from paravec_jax.sparse.products import PAD, Params

RMS_COLUMN_COUNT = 128
"""A row's root mean square is estimated from this many trailing columns, which saves a pass."""


_BLOCK_FLOATS = 2**14  # of the rows that a CPU updates at a time, so that they stay in its cache


class RowScaling(optax.GradientTransformation):
    """A transformation that multiplies each row's gradient by a factor, which depends only on the
    root mean square of the row's last `RMS_COLUMN_COUNT` columns. The CPU kernels can apply it."""


class _TableUpdate(NamedTuple):
    transform: optax.GradientTransformation
    table: Float[Array, "v d"]
    state: optax.OptState
    row_multipliers: Float[Array, " v"] | None
    dependencies: PyTree  # arrays that are computed from every read of the table

    def has_nan(self) -> Array:
        """XLA copies a table unless its reads provably come first, so a write depends on this."""
        return jnp.isnan(sum(leaf.ravel()[0] for leaf in jax.tree.leaves(self.dependencies)))

    def transform_rows(
        self, rows: Int[Array, " n"], gradients: Float[Array, "n d"], values: Array | None
    ) -> tuple[Array, optax.OptState]:
        """`transform.update` on distinct rows.

        Scalars in the state, such as a count, are shared.
        """

        def write_rows(old: Array, new: Array) -> Array:
            if not old.ndim:
                return new
            return old.at[rows].set(
                new, mode="drop", unique_indices=True, wrap_negative_indices=False
            )

        state = jax.tree.map(lambda s: s.at[rows].get(mode="clip") if s.ndim else s, self.state)
        updates, state = self.transform.update(gradients, state, values)
        state = jax.tree.map(write_rows, self.state, state)
        if self.row_multipliers is None:
            return jnp.asarray(updates), state
        return updates * self.row_multipliers.at[rows].get(mode="clip")[:, None], state


def _assign_slots(ids: Int[Array, " n"], row_count: int) -> tuple[Array, Array]:
    """Deduplicates `ids` without a sort: the slot of each id, and the row of each slot or `PAD`.

    The slot of a row is the position of its last occurrence or, in a short table, the row itself.
    """
    positions = jnp.arange(len(ids))
    last_positions = jnp.full(row_count, -1).at[ids].max(positions, mode="drop")
    if row_count <= len(ids):
        return ids, jnp.where(last_positions >= 0, jnp.arange(row_count), PAD)
    slots = last_positions.at[ids].get(mode="fill", fill_value=int(PAD))
    return slots, jnp.where(slots == positions, ids, PAD)


def _apply_row_updates(update: _TableUpdate, terms: Sequence[OuterProducts]) -> PyTree:
    """One step of any transformation, on the summed gradient of each distinct row."""
    table, start, slotted_terms = update.table, 0, []
    slots, rows = _assign_slots(jnp.concatenate([term.ids.ravel() for term in terms]), len(table))
    for term in terms:
        own_slots = slots[start : start + term.ids.size].reshape(term.ids.shape)
        slotted_terms.append(term._replace(ids=own_slots))
        start += term.ids.size
    gradients = accumulate_rows(slotted_terms, len(rows))
    updates, state = update.transform_rows(rows, gradients, table.at[rows].get(mode="clip"))
    rows = jnp.where(update.has_nan(), PAD, rows)
    return table.at[rows].add(updates, mode="drop", unique_indices=True), state


def _group_terms(
    table: Array, terms: Sequence[OuterProducts], thread_count: int, column_count: int
) -> tuple[calls.RowGroups, Float[Array, "b d"]]:
    pairs = [(term.ids, term.weights) for term in terms]
    vectors = jnp.concatenate([term.vectors for term in terms])
    return calls.group_by_row(thread_count, table, pairs, vectors, column_count), vectors


def _apply_blocked_row_updates(update: _TableUpdate, terms: Sequence[OuterProducts]) -> PyTree:
    """`_apply_row_updates` on the CPU kernels. Its time follows the number of distinct rows."""
    groups, vectors = _group_terms(update.table, terms, thread_count=1, column_count=1)
    size = max(1, _BLOCK_FLOATS // vectors.shape[1])

    def update_block(index: Array, carry: PyTree) -> PyTree:
        table, state = carry
        rows, gradients = calls.sum_groups(groups, vectors, index * size, size)
        # Every block sees the scalars, such as a count, from before the step.
        state = jax.tree.map(lambda new, old: new if old.ndim else old, state, update.state)
        values = table.at[rows].get(mode="clip")
        updates, state = update._replace(state=state).transform_rows(rows, gradients, values)
        return table.at[rows].add(updates, mode="drop", unique_indices=True), state

    block_count = jnp.where(update.has_nan(), 0, groups.spans[0, 1] // size + 1)
    return jax.lax.fori_loop(0, block_count, update_block, (update.table, update.state))


def _apply_scaled_row_updates(update: _TableUpdate, terms: Sequence[OuterProducts]) -> PyTree:
    """`_apply_row_updates` of a `RowScaling` on the CPU kernels, which store no row's gradient.

    The transformation is applied to each row's root mean square, which reveals its factor.
    """
    table, thread_count = update.table, get_backend().thread_count
    column_count = min(RMS_COLUMN_COUNT, table.shape[1])
    groups, vectors = _group_terms(table, terms, thread_count, column_count)
    updates, state = update.transform_rows(groups.rows, groups.rms[:, None], None)
    factors = updates[:, 0] / groups.rms
    table = calls.add_to_rows(thread_count, table, groups, vectors, factors, update.dependencies)
    return table, state


type Transforms = optax.GradientTransformation | Mapping[str, optax.GradientTransformation]


def _get_transform(transforms: Transforms, name: str) -> optax.GradientTransformation:
    return transforms[name] if isinstance(transforms, Mapping) else transforms


def init_sparse_state(transforms: Transforms, params: Params) -> dict[str, optax.OptState]:
    """The state for `apply_sparse_gradients`: one optax state for each entry of `params`."""
    return {name: _get_transform(transforms, name).init(value) for name, value in params.items()}


def apply_sparse_gradients(
    transforms: Transforms,
    params: Params,
    opt_state: dict[str, optax.OptState],
    gradients: Params,
    row_multipliers: Mapping[str, Float[Array, " v"]] | None = None,
    dependencies: PyTree = None,
) -> tuple[Params, dict[str, optax.OptState]]:
    """One step along the result of `compute_sparse_gradients`: the new parameters and state.

    `transforms` is one transformation, or one for each entry of `params`. It must treat rows
    independently, as it sees only those of the step: Adam becomes lazy Adam. `row_multipliers`
    scales the update of each row of some tables. `dependencies` holds anything else that was
    computed from the tables, such as the loss, so that XLA can update them in place.
    """
    new_params, new_state = {}, {}
    for name, value in params.items():
        transform, gradient = _get_transform(transforms, name), gradients[name]
        if not isinstance(gradient, SparseGradient):
            updates, new_state[name] = transform.update(gradient, opt_state[name], value)
            new_params[name] = optax.apply_updates(value, updates)
            continue
        multipliers = (row_multipliers or {}).get(name)
        update = _TableUpdate(
            transform, jnp.asarray(value), opt_state[name], multipliers, (dependencies, gradients)
        )
        apply = _apply_row_updates
        if get_backend().use_cpu_kernels:
            is_scaling = isinstance(transform, RowScaling)
            apply = _apply_scaled_row_updates if is_scaling else _apply_blocked_row_updates
        new_params[name], new_state[name] = apply(update, gradient.terms)
    return new_params, new_state
