"""Trains several runs of one shape together, under `vmap` on one device."""

import dataclasses
import operator
import time
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from paravec_jax.errors import DivergenceError
from paravec_jax.runtime.compilation import jit_cached, to_abstract
from paravec_jax.runtime.memory import translate_memory_errors
from paravec_jax.runtime.threads import map_in_threads
from paravec_jax.training.loop import StepTotals, TrainingResult, read_totals
from paravec_jax.training.memory import check_training_memory
from paravec_jax.training.progress import Progress
from paravec_jax.training.run import CallArguments, History, TrainingRun
from paravec_jax.training.step import StepInputs, TrainState, TrainStep


@dataclasses.dataclass(frozen=True)
class _VectorizedStep:
    step: TrainStep

    def __call__(
        self, states: list[TrainState], inputs: StepInputs, *arguments: PyTree
    ) -> tuple[list[TrainState], list[Array]]:
        stacked = jax.tree.map(lambda *arrays: jnp.stack(arrays), *states)
        # The CPU kernels take one trial at a time, which would copy its tables at every step.
        backend = dataclasses.replace(self.step.backend, use_cpu_kernels=False)
        step = dataclasses.replace(self.step, backend=backend)
        stacked, totals = jax.vmap(step, (0, None, 0, 0, None))(stacked, inputs, *arguments)
        return [jax.tree.map(operator.itemgetter(i), stacked) for i in range(len(states))], list(
            totals
        )


def _get_signature(calls: list[CallArguments]) -> PyTree:
    return [(jax.tree.map(np.shape, call.batches), call.step_count) for call in calls]


def _stack_calls(calls: Sequence[CallArguments]) -> CallArguments:
    stacked = jax.tree.map(lambda *arrays: np.stack(arrays), *calls)
    return stacked._replace(step_count=calls[0].step_count)


def _run_call[Frozen](
    runs: Sequence[TrainingRun[Frozen]],
    states: list[TrainState],
    inputs: StepInputs,
    call_index: int,
) -> list[StepTotals]:
    """Advances `states` in place. Runs whose steps differ in shape take this call in turn."""
    calls = [list(run.load_call(call_index, 0)) for run in runs]
    totals: list[StepTotals] = [[] for _ in runs]
    if all(_get_signature(own) == _get_signature(calls[0]) for own in calls):
        program = jit_cached(_VectorizedStep(runs[0].step), donate=True)
        for call in map(_stack_calls, zip(*calls, strict=True)):
            states[:], stacks = program(states, inputs, *call)
            for own, stack in zip(totals, stacks, strict=True):
                own.append((stack, int(call.step_count)))
        return totals
    for i, run in enumerate(runs):
        for call in calls[i]:
            states[i], stack = jit_cached(run.step, donate=True)(states[i], inputs, *call)
            totals[i].append((stack, int(call.step_count)))
    return totals


def _init_states[Frozen](
    runs: Sequence[TrainingRun[Frozen]], inputs: StepInputs, thread_count: int
) -> list[TrainState]:
    first, device, empty_call = runs[0], jax.local_devices()[0], runs[0].load_empty_call()
    init = jit_cached(first.initializer)
    seeds = [jax.device_put(np.uint32(run.schedule.seed % 2**32), device) for run in runs]
    abstract_args = seeds[0], first.initialization.array_shapes, inputs, empty_call.batches
    state = to_abstract(init.get_output_shapes(*abstract_args), device)
    check_training_memory(first, state, trial_count=len(runs))
    program = jit_cached(_VectorizedStep(first.step), donate=True)
    by_seed = {run.schedule.seed: run.initialization.compute_arrays for run in runs}
    tasks: list[Callable[[], PyTree]] = [
        lambda: program.compile(
            [state] * len(runs), inputs, *_stack_calls([empty_call] * len(runs))
        ),
        lambda: init.compile(*abstract_args),
        lambda: first.compile_frozen(state.params),
        *by_seed.values(),
    ]
    temporary_bytes, _, _, *arrays = map_in_threads(operator.call, tasks, thread_count)
    check_training_memory(first, state, temporary_bytes, len(runs))
    arrays_by_seed = dict(zip(by_seed, arrays, strict=True))
    return [
        init(seed, arrays_by_seed[run.schedule.seed], inputs, empty_call.batches)
        for seed, run in zip(seeds, runs, strict=True)
    ]


def train_together[Frozen](
    runs: Sequence[TrainingRun[Frozen]], thread_count: int = 1
) -> list[TrainingResult[Frozen] | DivergenceError]:
    """`train` of single-worker `runs` on one corpus that differ only in seed and learning rate.

    They have no validation and no checkpoints. A run that diverges stops no other.
    """
    first, errors = runs[0], dict[int, DivergenceError]()
    histories: list[History] = [[] for _ in runs]
    with translate_memory_errors("Training", "Train fewer trials together, or lower batch_size."):
        (inputs,) = first.load_inputs(jax.local_devices()[:1])
        states = _init_states(runs, inputs, thread_count)
        progresses, start_time = [Progress(run, verbose=False) for run in runs], time.perf_counter()
        for epoch in range(first.schedule.epochs):
            indices = range(epoch * first.calls_per_epoch, (epoch + 1) * first.calls_per_epoch)
            results = [_run_call(runs, states, inputs, index) for index in indices]
            for i, progress in enumerate(progresses):
                try:
                    for totals in results:
                        progress.add_steps(read_totals(totals[i]))
                    histories[i].append({"loss": progress.end_epoch()})
                except DivergenceError as error:
                    errors.setdefault(i, error)
        seconds = time.perf_counter() - start_time
    return [
        errors.get(i) or TrainingResult(run.freeze(states[i].params), histories[i], seconds)
        for i, run in enumerate(runs)
    ]
