"""What the training loop needs of a store of checkpoints."""

import contextlib
from typing import NamedTuple, Protocol

import numpy as np

from paravec_jax.training.parallelism import ParallelConfig
from paravec_jax.training.run import History


class Checkpoint(NamedTuple):
    """One process's state after `call_count` compiled calls."""

    parallel: ParallelConfig
    call_count: int
    history: History
    progress: tuple[float, list[float], int]
    arrays: list[np.ndarray]


class CheckpointStore(Protocol):
    """The checkpoints of one model of one run."""

    @property
    def latest(self) -> Checkpoint | None:
        """The last checkpoint that every process has."""

    def defer_signals(self) -> contextlib.AbstractContextManager[None]:
        """Holds termination signals back until the next `save`."""

    def is_due(self, is_finished: bool) -> bool:
        """Whether to save now."""

    def save(self, checkpoint: Checkpoint) -> None:
        """Replaces the earlier checkpoints."""
