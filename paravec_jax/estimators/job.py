"""From an estimator's options to the resources, schedule and checkpoints of one `fit`."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import cast

import jax
import jax.numpy as jnp
import optax

from paravec_jax import __version__
from paravec_jax.errors import DivergenceError
from paravec_jax.options.common import RUNTIME_OPTION_NAMES, CommonOptions
from paravec_jax.options.stored import POST_TRAINING_OPTION_NAMES, to_format_1
from paravec_jax.runtime import devices
from paravec_jax.runtime.compilation import warm_up_accelerator
from paravec_jax.runtime.processes import get_process_group
from paravec_jax.runtime.resources import Resources
from paravec_jax.storage import checkpoints
from paravec_jax.storage.checkpoints import CheckpointDirectory
from paravec_jax.storage.files import lock_directory
from paravec_jax.training.loop import TrainingResult, train
from paravec_jax.training.optimizers import NamedOptimizer, Optimizer
from paravec_jax.training.parallelism import ParallelConfig
from paravec_jax.training.run import Schedule, TrainingRun
from paravec_jax.training.trials import train_together

_FORMAT_1_VERSION = "0.1.0"


def _start_device() -> None:
    if devices.is_accelerator():
        warm_up_accelerator()


@contextlib.contextmanager
def acquire_resources(options: CommonOptions, thread_count: int) -> Iterator[Resources]:
    """Locks the workdir against other runs, and starts the device while the corpus is read."""
    processes = get_process_group(options.distributed)
    with contextlib.ExitStack() as stack:
        stack.enter_context(processes.translate_collective_errors())
        stack.enter_context(ThreadPoolExecutor(1)).submit(_start_device)
        directory = None
        if options.workdir is not None:
            subdirectory = f"process-{processes.index}" if processes.count > 1 else ""
            directory = stack.enter_context(lock_directory(Path(options.workdir, subdirectory)))
        # Averaging workers' copies is part of neither the papers' algorithms nor optax's semantics.
        has_one_worker = options.preset == "paper" or not isinstance(options.optimizer, str)
        yield Resources(thread_count, options.devices, processes, directory, has_one_worker)


def make_schedule(
    options: CommonOptions,
    batch_size: int | None,
    patience: int | None = None,
    initial_accumulator_value: float = 0.1,
) -> Schedule:
    """From resolved options."""
    optimizer: Optimizer = (
        NamedOptimizer(options.optimizer, initial_accumulator_value)
        if isinstance(options.optimizer, str)
        else cast(optax.GradientTransformation, options.optimizer)
    )
    rate, decay = options.learning_rate or 0.0, bool(options.learning_rate_decay)
    return Schedule(
        options.epochs,
        optimizer,
        rate,
        decay,
        options.seed,
        batch_size,
        options.validation_fraction,
        patience,
    )


def describe_computation(function: Callable[[], object]) -> str:
    """What `function` computes, which unlike its address is the same in every process."""
    return re.sub("0x[0-9a-f]+", "", str(jax.make_jaxpr(function)()))


def _describe_option(value: object) -> object:
    if not isinstance(value, optax.GradientTransformation):
        return value
    params = {"table": jnp.ones((2, 2))}
    optimizer = optax.with_extra_args_support(value)
    extra_args = {"value": 1.0, "grad": params, "value_fn": optax.tree.sum}
    with contextlib.suppress(KeyError, ValueError):  # it masks or labels parameters by name
        return describe_computation(
            lambda: optimizer.update(params, optimizer.init(params), params, **extra_args)
        )
    return value


def open_checkpoints(
    model_names: Iterable[str],
    options: CommonOptions,
    resources: Resources,
    data: Sequence[object],
) -> dict[str, CheckpointDirectory | None]:
    """By model, the checkpoints of a run with these `options` on this `data`."""
    directory, processes = resources.directory, resources.processes
    if directory is None:
        return dict.fromkeys(model_names)
    machine = jax.default_backend(), resources.device_count or jax.local_device_count()

    def compute_digest(version: str, values: dict[str, object]) -> str:
        ignored = {*RUNTIME_OPTION_NAMES, *POST_TRAINING_OPTION_NAMES, "word_vectors"}
        settings = {name: _describe_option(v) for name, v in values.items() if name not in ignored}
        return checkpoints.compute_digest([version, settings, machine, *data], processes)

    digests = [compute_digest(__version__, vars(options))]
    has_others = processes.all_sum(len(checkpoints.list_run_digests(directory) - {*digests}))
    if has_others and (stored := to_format_1(options)):
        digests.append(compute_digest(_FORMAT_1_VERSION, stored))
    checkpoints.warn_of_other_runs(directory, digests)
    interval = options.checkpoint_seconds
    return {
        name: CheckpointDirectory(directory, digests, name, interval, processes)
        for name in model_names
    }


def get_resumed_parallel_config(store: CheckpointDirectory | None) -> ParallelConfig | None:
    """A resumed run keeps its workers, whatever `n_jobs` now is."""
    return store.latest.parallel if store and store.latest else None


def train_trials[Frozen](
    build: Callable[[int, float], TrainingRun[Frozen]],
    trials: Sequence[CommonOptions],
    resources: Resources,
    store: CheckpointDirectory | None,
) -> Sequence[TrainingResult[Frozen] | DivergenceError]:
    """One result for each of `trials`. A single one raises its `DivergenceError`."""
    devices.warn_if_gpu_is_unused()
    runs = [build(trial.seed, trial.learning_rate or 0.0) for trial in trials]
    if len(runs) > 1:
        return train_together(runs, resources.thread_count)
    return [train(runs[0], resources.thread_count, store, trials[0].verbose)]
