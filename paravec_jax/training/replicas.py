"""Keeps the workers' copies of the shared parameters synchronized.

Each worker trains its own copy on its own documents, with no communication inside a compiled call.
Between calls their deltas are combined row by row, whether the workers are threads, devices or
processes.
"""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, PyTree

from paravec_jax.runtime.compilation import jit_cached
from paravec_jax.runtime.processes import ProcessGroup
from paravec_jax.sparse.products import Params
from paravec_jax.training.step import TrainState

_BLOCK_ELEMENTS = 2**18
_AXIS = "devices"

type AllReduce = Callable[[PyTree], PyTree]  # sums a tree of arrays over the devices


def _identity(tree: PyTree) -> PyTree:
    return tree


def combine_deltas(
    deltas: Sequence[Float[Array, "n d"]], all_reduce: AllReduce = _identity
) -> Array:
    """Combines per-worker `deltas` row by row. Orthogonal ones are summed, identical ones averaged.

    A row that one worker touched gets exactly that worker's delta, which a mean would shrink. A row
    that all moved alike moves once, where a sum would overshoot. The rule is that of Adasum (Maleki
    et al. 2021): the sum, scaled by `sum(|delta| ** 2) / |sum(delta)| ** 2`.
    """
    squares = (jnp.sum(delta**2, axis=-1, keepdims=True) for delta in deltas)
    total, sum_of_squares = all_reduce((sum(deltas[1:], deltas[0]), sum(squares)))
    square_of_sum = jnp.sum(total**2, axis=-1, keepdims=True)
    return total * jnp.minimum(1, sum_of_squares / (square_of_sum + 1e-30))


def _synchronize_array(
    copies: list[Array], block_count: Array, all_reduce: AllReduce
) -> list[Array]:
    shape = copies[0].shape
    copies = [copy.reshape(shape[0] if shape else 1, -1) for copy in copies]
    row_count, width = copies[0].shape
    block_rows = min(row_count, max(1, _BLOCK_ELEMENTS // width))

    def synchronize_block(i: Array, copies: list[Array]) -> list[Array]:
        start = jnp.where(i, (i - 1) * block_rows, row_count - 1)
        read = functools.partial(
            jax.lax.dynamic_slice_in_dim, start_index=start, slice_size=block_rows
        )
        write = functools.partial(jax.lax.dynamic_update_slice_in_dim, start_index=start, axis=0)
        old, *others = map(read, copies)
        base = write(copies[0], old + combine_deltas([other - old for other in others], all_reduce))
        return [base, *(write(copy, read(base)) for copy in copies[1:])]

    count = jnp.minimum(block_count, -(-row_count // block_rows)) + 1
    return [copy.reshape(shape) for copy in jax.lax.fori_loop(0, count, synchronize_block, copies)]


def _synchronize_trees(
    copies: list[Params], block_count: Array, all_reduce: AllReduce = _identity
) -> list[Params]:
    """Synchronizes the first `block_count` blocks of rows, and the last.

    `copies[0]` is the base.
    """
    leaves = zip(*map(jax.tree.leaves, copies), strict=True)
    results = [_synchronize_array(list(same), block_count, all_reduce) for same in leaves]
    structure = jax.tree.structure(copies[0])
    return [jax.tree.unflatten(structure, copy) for copy in zip(*results, strict=True)]


def _make_global_array(sharding: NamedSharding, *shards: Array) -> Array:
    """One array whose blocks of rows are the devices' copies. No data moves."""
    shape = (sharding.mesh.size * len(shards[0]), *shards[0].shape[1:])
    return jax.make_array_from_single_device_arrays(shape, sharding, list(shards))


def _get_shard(device: jax.Device, tree: PyTree) -> PyTree:
    return jax.tree.map(
        lambda x: next(s.data for s in x.addressable_shards if s.device == device), tree
    )


@functools.cache
def _map_over_mesh(mesh: Mesh) -> Callable[[list[Params], Array], list[Params]]:
    all_reduce = functools.partial(jax.lax.psum, axis_name=_AXIS)
    synchronize = functools.partial(_synchronize_trees, all_reduce=all_reduce)
    sharded, replicated = PartitionSpec(_AXIS), PartitionSpec()
    return jax.shard_map(
        synchronize, mesh=mesh, in_specs=(sharded, replicated), out_specs=sharded, check_vma=False
    )


class Replicas:
    """The state of each of this process's workers. Worker w is on device `w % len(devices)`."""

    def __init__(
        self, device_count: int, processes: ProcessGroup, private_names: tuple[str, ...]
    ) -> None:
        indices = range(processes.count) if processes.count > 1 else [jax.process_index()]
        devices_by_process = [
            [device for device in jax.devices() if device.process_index == index][:device_count]
            for index in indices
        ]
        self._mesh, self._private_names = Mesh(np.ravel(devices_by_process), _AXIS), private_names
        self.devices = devices_by_process[processes.index]
        self.states: list[TrainState] = []
        self.synchronized_params: list[Params] = []  # on each device; none for a single worker

    def _select_shared(self, params: Params) -> Params:
        return {name: value for name, value in params.items() if name not in self._private_names}

    def start(self, states: list[TrainState]) -> None:
        """Takes the workers' initial states, whose shared parameters are equal."""
        self.states = states
        if len(states) > 1 or self._mesh.size > 1:
            shared = [self._select_shared(state.params) for state in states[: len(self.devices)]]
            self.synchronized_params = jax.block_until_ready(
                jax.device_put(shared, may_alias=False)
            )

    def compile(self, params: Params, worker_count: int) -> None:
        """Compiles the synchronization of threads, from the shapes of one worker's `params`."""
        if worker_count > 1 and self._mesh.size == 1:
            copies = [self._select_shared(params)] * (1 + worker_count)
            jit_cached(_synchronize_trees, donate=True).compile(copies, np.int32(0))

    def synchronize(self, call_count: int, all_rows: bool) -> None:
        """Successive calls synchronize 1, 2, 1, 4, 1, 2, 1, 8, ... blocks of rows.

        Rows are sorted by frequency, so by Zipf's law each waits for about as many updates.
        """
        if not self.synchronized_params:
            return
        block_count = np.int32(2**30 if all_rows else call_count & -call_count)
        count = len(self.devices)
        copies = [*self.synchronized_params, *(self._select_shared(s.params) for s in self.states)]
        if self._mesh.size == 1:
            copies = jit_cached(_synchronize_trees, donate=True)(copies, block_count)
        else:
            sharding = NamedSharding(self._mesh, PartitionSpec(_AXIS))
            by_device = (copies[index::count] for index in range(count))
            arrays = jax.tree.map(functools.partial(_make_global_array, sharding), *by_device)
            arrays = jit_cached(_map_over_mesh(self._mesh), donate=True)(arrays, block_count)
            copies = [_get_shard(device, copy) for copy in arrays for device in self.devices]
        self.synchronized_params = copies[:count]
        for state, shared in zip(self.states, copies[count:], strict=True):
            state.params.update(shared)
