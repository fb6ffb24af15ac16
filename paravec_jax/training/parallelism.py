"""How a training run uses cores, devices and processes."""

from typing import NamedTuple

import jax
import numpy as np

from paravec_jax.batching.segments import SegmentedCorpus
from paravec_jax.errors import ParavecError
from paravec_jax.runtime import devices, memory
from paravec_jax.runtime.resources import Resources

_MAX_REPLICA_BYTES, _MAX_REPLICA_MEMORY_FRACTION = 2e9, 1 / 8  # for all workers' copies
_MIN_STEPS_PER_WORKER = 1000  # with fewer in a run, a worker would barely start to learn
_STEPS_PER_CUBED_WORKER = 40  # a run has this many steps, or more, for each of `worker_count ** 3`
_MIN_WORK_PER_THREAD = 200_000  # table elements that a step must read, per thread that shares it
_MIN_ACCELERATOR_STEPS = 2000  # in a run, below which larger batches lose accuracy
_MAX_BATCH_SIZE_MULTIPLIER = 64


class ParallelConfig(NamedTuple):
    """In a process, workers each train a copy of the model, or threads share kernel calls."""

    worker_count: int = 1
    thread_count: int = 1
    device_count: int = 1  # over which the workers are distributed
    batch_size_multiplier: int = 1  # relative to a CPU's batch
    is_format_1: bool = True  # a checkpoint of that format resumes with the batches that it had


class Workload(NamedTuple):
    """A run in one process, at a CPU's batch size."""

    shared_bytes: int  # of the parameters that each worker copies
    step_count: int
    elements_per_step: float  # that it reads from the tables


def _configure_cpu(
    thread_count: int, device_count: int, max_workers: int, workload: Workload
) -> ParallelConfig:
    """Copies scale best, since cores then rarely communicate.

    Tables too large to copy are shared.
    """
    limit = min(_MAX_REPLICA_BYTES, _MAX_REPLICA_MEMORY_FRACTION * memory.get_total_host_bytes())
    workers = max(1, min(thread_count, int(limit // max(1, workload.shared_bytes)), max_workers))
    if device_count > 1:
        return ParallelConfig(max(1, workers // device_count) * device_count, 1, device_count)
    threads = max(1, min(thread_count, int(workload.elements_per_step // _MIN_WORK_PER_THREAD)))
    return (
        ParallelConfig(workers)
        if workers > 1 and 2 * workers > threads
        else ParallelConfig(1, threads)
    )


def choose_parallel_config(resources: Resources, workload: Workload) -> ParallelConfig:
    """Every process follows the choice of process 0."""
    processes, available_count = resources.processes, jax.local_device_count()
    if (resources.device_count or 1) > available_count:
        raise ParavecError(
            f"devices={resources.device_count}, but this process has {available_count}. Lower it, "
            "or on a CPU set JAX_NUM_CPU_DEVICES."
        )
    requested = resources.device_count or (available_count if processes.count > 1 else None)
    steps = workload.step_count
    if devices.is_accelerator():  # a second one pays only once the first one's batches are full
        headroom = steps // _MIN_ACCELERATOR_STEPS
        useful_count = 1 if resources.has_one_worker else headroom // _MAX_BATCH_SIZE_MULTIPLIER
        count = requested or int(np.clip(useful_count, 1, available_count))
        config = ParallelConfig(
            count, 1, count, int(np.clip(headroom // count, 1, _MAX_BATCH_SIZE_MULTIPLIER))
        )
    else:
        # Both the number of synchronizations and the cost of each grow with the workers.
        cube_root = int((steps * processes.count / _STEPS_PER_CUBED_WORKER) ** (1 / 3))
        max_workers = max(1, min(steps // _MIN_STEPS_PER_WORKER, cube_root // processes.count))
        max_workers = 1 if resources.has_one_worker else max_workers
        count = requested or min(available_count, max_workers)
        config = _configure_cpu(resources.thread_count, count, max_workers, workload)
    return ParallelConfig(*processes.broadcast(config._replace(is_format_1=False)).tolist())


def should_reside_on_device(segmented: SegmentedCorpus) -> bool:
    """Whether to keep all segments on an accelerator: they may take a quarter of its memory."""
    if not devices.is_accelerator():
        return False
    host_bytes = memory.get_available_host_bytes()
    return segmented.nbytes <= min(memory.get_device_bytes() or host_bytes, host_bytes, 2**35) / 4
