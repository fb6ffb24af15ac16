"""The training loop, on any number of threads, devices and processes."""

import contextlib
import functools
import operator
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

from paravec_jax.runtime import devices
from paravec_jax.runtime.compilation import jit_cached, to_abstract
from paravec_jax.runtime.memory import translate_memory_errors
from paravec_jax.runtime.threads import map_in_threads
from paravec_jax.sparse.cpu.thread_pool import start_thread_pool
from paravec_jax.sparse.products import Params
from paravec_jax.training.checkpointing import Checkpoint, CheckpointStore
from paravec_jax.training.memory import BATCH_REMEDY, check_training_memory
from paravec_jax.training.progress import Progress
from paravec_jax.training.replicas import Replicas
from paravec_jax.training.run import History, TrainingRun
from paravec_jax.training.step import TrainState

type StepTotals = list[tuple[jax.Array | np.ndarray, int]]  # stacked totals, and how many are used


class TrainingResult[Frozen](NamedTuple):
    """`loop_seconds` is the time of the steps, without initialization and compilation."""

    model: Frozen
    history: History
    loop_seconds: float


def read_totals(totals: StepTotals) -> np.ndarray:
    """Waits for the device, and gives the loss and the weight of each step."""
    return np.concatenate(
        [np.asarray(stack, np.float64)[..., :count, :] for stack, count in totals], axis=-2
    )


class _Training[Frozen]:
    """The mutable state of a run."""

    def __init__(self, run: TrainingRun[Frozen]) -> None:
        self._run, self._program = run, jit_cached(run.step, donate=True)
        self._replicas = Replicas(
            run.parallel.device_count, run.processes, run.loader.private_names
        )
        self._inputs = run.load_inputs(self._replicas.devices)
        self._call_count = 0
        self._best_params: Params = {}
        self._history: History = []

    def initialize(
        self, thread_count: int, background: ThreadPoolExecutor, checkpoint: Checkpoint | None
    ) -> None:
        """Compiles on some threads, while another computes the initial values on the host."""
        run, replicas, empty_call = self._run, self._replicas, self._run.load_empty_call()
        init, seed = jit_cached(run.initializer), np.uint32(run.schedule.seed % 2**32)
        abstract_args = seed, run.initialization.array_shapes, self._inputs[0], empty_call.batches
        abstract_args = jax.device_put(seed, replicas.devices[0]), *abstract_args[1:]
        state = to_abstract(init.get_output_shapes(*abstract_args), replicas.devices[0])
        check_training_memory(run, state)
        if thread_count > 1:
            background.submit(run.compile_frozen, state.params)
        tasks: list[Callable[[], PyTree]] = [
            lambda: self._program.compile(state, self._inputs[0], *empty_call),
            lambda: checkpoint or run.initialization.compute_arrays(),
            lambda: checkpoint or init.compile(*abstract_args),
            lambda: replicas.compile(state.params, run.parallel.worker_count),
        ]
        temporary_bytes, arrays, _, _ = map_in_threads(operator.call, tasks, thread_count)
        check_training_memory(run, state, temporary_bytes)

        def init_worker(worker: int) -> TrainState:
            index = worker % len(replicas.devices)
            device = replicas.devices[index]
            if checkpoint:
                return jax.tree.map(
                    lambda s: jax.device_put(np.zeros(s.shape, s.dtype), device), state
                )
            arguments = (
                jax.device_put(seed, device),
                arrays,
                self._inputs[index],
                empty_call.batches,
            )
            return jax.block_until_ready(init(*arguments))

        replicas.start(
            list(map_in_threads(init_worker, range(run.parallel.worker_count), thread_count))
        )
        if run.schedule.patience:
            self._best_params = jax.tree.map(np.array, replicas.states[0].params)

    def _run_worker(self, call_index: int, worker: int) -> StepTotals:
        states, inputs, totals = self._replicas.states, self._inputs[worker % len(self._inputs)], []
        for arguments in self._run.load_call(call_index, worker):
            states[worker], stack = self._program(states[worker], inputs, *arguments)
            # An accelerator's calls are queued, and nothing is read back until the epoch ends.
            totals.append(
                (
                    stack if devices.is_accelerator() else np.asarray(stack),
                    int(arguments.step_count),
                )
            )
        return totals

    def _run_call(self, pool: ThreadPoolExecutor) -> list[StepTotals]:
        run_worker = functools.partial(self._run_worker, self._call_count)
        self._call_count += 1
        return list(pool.map(run_worker, range(self._run.parallel.worker_count)))

    def _count_epochs_since_best(self) -> int:
        return int(len(self._history) - 1 - np.argmin([h["held_out_loss"] for h in self._history]))

    def _end_epoch(self, loss: float) -> None:
        run, params = self._run, self._replicas.states[0].params
        self._history.append({"loss": loss})
        if run.validate:
            total, weight = run.processes.all_sum(run.validate(run.freeze(params)))
            self._history[-1]["held_out_loss"] = float(total / max(weight, 1e-30))
            if run.schedule.patience and self._count_epochs_since_best() == 0:
                self._best_params = jax.tree.map(np.array, params)

    def _is_finished(self) -> bool:
        patience = self._run.schedule.patience
        has_plateaued = patience and self._history and self._count_epochs_since_best() >= patience
        return bool(len(self._history) == self._run.schedule.epochs or has_plateaued)

    def _get_arrays(self) -> PyTree:
        return self._replicas.states, self._replicas.synchronized_params, self._best_params

    def _restore(self, checkpoint: Checkpoint, progress: Progress) -> None:
        leaves, structure = jax.tree.flatten(self._get_arrays())
        for i, leaf in enumerate(leaves):
            leaves[i] = checkpoint.arrays.pop(0)
            if isinstance(leaf, jax.Array):
                device = leaf.device
                leaf.delete()
                leaves[i] = jax.device_put(leaves[i], device, may_alias=False)
        restored = jax.tree.unflatten(structure, leaves)
        self._replicas.states, self._replicas.synchronized_params, self._best_params = restored
        self._call_count, self._history = checkpoint.call_count, checkpoint.history
        progress.resume(*checkpoint.progress)

    def run(self, checkpoints: CheckpointStore | None, verbose: bool) -> TrainingResult[Frozen]:
        run, unread, start_time = self._run, [], time.perf_counter()
        progress = Progress(run, verbose)
        if checkpoints and checkpoints.latest:
            self._restore(checkpoints.latest, progress)
        with (
            progress.bar,
            start_thread_pool(run.step.backend.thread_count),
            ThreadPoolExecutor(run.parallel.worker_count) as pool,
            checkpoints.defer_signals() if checkpoints else contextlib.nullcontext(),
        ):
            while not self._is_finished():
                unread.append(self._run_call(pool))
                ends_epoch = self._call_count % run.calls_per_epoch == 0
                is_last = self._call_count == run.schedule.epochs * run.calls_per_epoch
                self._replicas.synchronize(
                    self._call_count, is_last or (ends_epoch and bool(run.validate))
                )
                is_saving = checkpoints and checkpoints.is_due(is_last)
                while unread and (ends_epoch or is_saving or not devices.is_accelerator()):
                    progress.add_steps(run.processes.all_sum(sum(map(read_totals, unread.pop(0)))))
                if ends_epoch:
                    self._end_epoch(progress.end_epoch())
                if checkpoints and is_saving:
                    position = run.parallel, self._call_count, self._history, progress.get_state()
                    checkpoints.save(Checkpoint(*position, jax.tree.leaves(self._get_arrays())))
        seconds = time.perf_counter() - start_time
        params = self._best_params or self._replicas.states[0].params
        return TrainingResult(run.freeze(params), self._history, seconds)


def train[Frozen](
    run: TrainingRun[Frozen],
    thread_count: int = 1,
    checkpoints: CheckpointStore | None = None,
    verbose: bool = False,
) -> TrainingResult[Frozen]:
    """Trains from the latest of `checkpoints`, or else from the initialization."""
    with translate_memory_errors("Training", BATCH_REMEDY), ThreadPoolExecutor(1) as background:
        training = _Training(run)
        training.initialize(thread_count, background, checkpoints.latest if checkpoints else None)
        return training.run(checkpoints, verbose)
