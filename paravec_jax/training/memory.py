"""Estimates a run's memory before any table is allocated, and refuses one that cannot fit."""

import jax
from jaxtyping import PyTree

from paravec_jax.runtime.memory import check_memory, get_device_bytes
from paravec_jax.training.run import TrainingRun
from paravec_jax.training.step import TrainState

BATCH_REMEDY = "Lower batch_size or dim."
_TABLE_REMEDY = "Lower dim or max_vocabulary, or raise min_count."
_DOCUMENT_REMEDY = "Lower dim, train on fewer documents, or shard them over more processes."


def count_bytes(tree: PyTree) -> int:
    """The size of the arrays, or of the shapes, in `tree`."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def check_training_memory[Frozen](
    run: TrainingRun[Frozen], state: TrainState, temporary_bytes: int = 0, trial_count: int = 1
) -> None:
    """`state` has one worker's shapes, and `temporary_bytes` is from XLA's compiled step."""
    loader, (worker_count, _, device_count, *_) = run.loader, run.parallel
    private = count_bytes([state.params.get(name) for name in loader.private_names])
    shared = count_bytes(state.params) - private
    copy_count = worker_count * trial_count
    table_bytes = copy_count * (count_bytes(state) - private) + device_count * shared * (
        worker_count > 1
    )
    document_bytes = (
        copy_count * private + device_count * loader.is_resident * loader.segmented.nbytes
    )
    loader_bytes = 20 * len(loader.segmented) + 60 * len(loader.segmented.corpus)
    remedies = {
        _TABLE_REMEDY: table_bytes,
        _DOCUMENT_REMEDY: document_bytes + loader_bytes,
        BATCH_REMEDY: worker_count * temporary_bytes,
    }
    device_bytes = table_bytes + document_bytes + worker_count * temporary_bytes
    check_memory(
        "Training",
        max(remedies, key=remedies.__getitem__),
        device_bytes=device_bytes / (device_count if get_device_bytes() else 1),
        host_bytes=loader_bytes + count_bytes(run.initialization.array_shapes),
    )
