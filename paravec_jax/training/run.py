"""All that defines one training run, and the sequence of compiled calls that it makes."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree

from paravec_jax.batching.loader import BatchLoader
from paravec_jax.batching.segments import EMPTY
from paravec_jax.errors import ParavecError
from paravec_jax.runtime.processes import ProcessGroup
from paravec_jax.sparse.products import Params
from paravec_jax.training.optimizers import Optimizer
from paravec_jax.training.parallelism import ParallelConfig
from paravec_jax.training.step import StateInitializer, StepInputs, TrainStep

_MIN_SYNCHRONIZATIONS = 15  # in a run, for each worker

type History = list[dict[str, float]]
"""For each epoch, its "loss" and, with validation, its "held_out_loss"."""


@dataclasses.dataclass(frozen=True)
class Schedule:
    """How long and how fast to train."""

    epochs: int
    optimizer: Optimizer
    learning_rate: float  # of a named optimizer
    decay: bool  # whether that falls linearly to 0
    seed: int
    batch_size: int | None = None  # None chooses by the model and the device
    validation_fraction: float = 0.0
    patience: int | None = None  # epochs without a better held-out loss; the best epoch is kept
    decay_epochs: int | None = None  # after which the rate would reach 0, if not `epochs`

    def get_decay_epochs(self) -> int:
        return self.decay_epochs or self.epochs


def split_held_out(count: int, fraction: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the texts to train on, and of a random `fraction` to validate on."""
    order = np.random.default_rng(seed).permutation(count)
    held_out_count = max(1, round(count * fraction))
    if held_out_count >= count:
        raise ParavecError(
            f"validation_fraction={fraction} leaves none of {count} texts to train on. Lower "
            "it, or add texts."
        )
    return np.sort(order[held_out_count:]), np.sort(order[:held_out_count])


class Initialization(NamedTuple):
    """The initial parameters are `init_params(key, compute_arrays())`."""

    init_params: Callable[[PRNGKeyArray, PyTree], Params]  # hashable
    array_shapes: PyTree
    compute_arrays: Callable[[], PyTree]  # on the host, while the step compiles


class CallArguments(NamedTuple):
    """The last three arguments of a `TrainStep`."""

    batches: PyTree
    learning_rates: np.ndarray
    step_count: np.int32


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingRun[Frozen]:
    """`freeze` turns the trained parameters into the model that users keep."""

    step: TrainStep
    initialization: Initialization
    loader: BatchLoader
    schedule: Schedule
    parallel: ParallelConfig
    processes: ProcessGroup
    inputs: StepInputs  # without the resident segments
    freeze: Callable[[Params], Frozen]
    compile_frozen: Callable[[Params], object]  # from shapes, ahead of its first use
    validate: Callable[[Frozen], np.ndarray] | None = None  # a summed loss, and its summed weight

    @property
    def initializer(self) -> StateInitializer:
        return StateInitializer(self.step, self.initialization.init_params)

    @functools.cached_property
    def steps_per_call(self) -> int:
        """Workers synchronize between calls, so a short run has short calls."""
        steps = self.loader.steps_per_epoch
        call_count = _MIN_SYNCHRONIZATIONS * self.parallel.worker_count * self.processes.count
        return min(
            self.loader.max_steps_per_call,
            steps,
            max(4, self.schedule.get_decay_epochs() * steps // call_count),
        )

    @property
    def calls_per_epoch(self) -> int:
        return -(-self.loader.steps_per_epoch // self.steps_per_call)

    def load_inputs(self, devices: list[jax.Device]) -> list[StepInputs]:
        """What every step reads, on each of `devices`."""
        inputs = self.inputs._replace(resident=self.loader.load_resident_segments())
        return [jax.device_put(inputs, device) for device in devices]

    def load_empty_call(self) -> CallArguments:
        """Arguments of the usual shapes, to compile for."""
        batches, _ = next(self.loader.load_steps(0, 0, np.full(self.steps_per_call, EMPTY)))
        return CallArguments(batches, np.zeros(self.steps_per_call, np.float32), np.int32(0))

    def load_call(self, call_index: int, worker: int) -> Iterator[CallArguments]:
        """The arguments of one worker's call, or of several where the steps' shapes differ."""
        schedule, steps_per_epoch = self.schedule, self.loader.steps_per_epoch
        epoch, index = divmod(call_index, self.calls_per_epoch)
        first_step = index * self.steps_per_call
        steps = first_step + np.arange(self.steps_per_call)
        steps[steps >= steps_per_epoch] = EMPTY
        for batches, count in self.loader.load_steps(worker, epoch, steps):
            stacked_steps = first_step + np.arange(len(jax.tree.leaves(batches)[0]))
            progress = (epoch + stacked_steps / steps_per_epoch) / schedule.get_decay_epochs()
            rates = schedule.learning_rate * (1 - schedule.decay * progress)
            yield CallArguments(batches, rates.astype(np.float32), np.int32(count))
            first_step += count
