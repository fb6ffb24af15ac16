"""Runs a sweep's trials in local worker processes, or as submitit jobs."""

import functools
import itertools
import multiprocessing
import os
import queue
import signal
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import jax

from experiments.grid import Trial
from experiments.groups import group_trials, record_failure, run_group
from experiments.machine import CORE_COUNT
from paravec_jax.errors import ParavecError

if TYPE_CHECKING:
    from submitit.helpers import DelayedSubmission

type Environment = dict[str, str]

_ACCELERATOR_GROUP_SIZE = 8
_NO_PREALLOCATION = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}  # JAX takes 75% of a GPU otherwise


class Devices(NamedTuple):
    """JAX's default backend, and its number of local devices."""

    platform: str
    device_count: int


def _terminate_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)  # training saves a checkpoint first


def _initialize_worker(environment: Environment) -> None:
    os.environ.update(environment)
    threading.Thread(target=_terminate_with_parent, daemon=True).start()


def _start_process(environment: Environment = _NO_PREALLOCATION) -> ProcessPoolExecutor:
    """A worker process. JAX reads `environment` when the worker first uses a device."""
    return ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), _initialize_worker, (environment,)
    )


def get_devices() -> Devices:
    """Initializes JAX's backend, so a launcher calls it in another process."""
    return Devices(jax.default_backend(), jax.local_device_count())


@functools.cache
def query_devices() -> Devices:
    """`get_devices` of a worker process."""
    with _start_process() as process:
        return process.submit(get_devices).result()


def get_worker_environments(devices: Devices, parallel: int) -> list[Environment]:
    """The environments of `parallel` workers on the CPU, or on each GPU in turn."""
    if devices.platform != "gpu":
        return [{}] * (parallel if devices.platform == "cpu" else 1)  # one process owns a TPU
    all_gpus = ",".join(map(str, range(devices.device_count)))
    visible_gpus = (os.environ.get("CUDA_VISIBLE_DEVICES") or all_gpus).split(",")
    memory = _NO_PREALLOCATION if parallel > 1 else {}
    return [{"CUDA_VISIBLE_DEVICES": gpu} | memory for gpu in visible_gpus] * parallel


def _divide_cores(trials: Sequence[Trial], worker_count: int) -> None:
    for trial in trials:
        if worker_count > 1 and trial.config.model.n_jobs is None:
            trial.config.model.n_jobs = max(1, CORE_COUNT // worker_count)


def run_locally(
    trials: Sequence[Trial], data_dir: str | None, parallel: int, group_size: int | None
) -> None:
    """Worker processes outlive their trials, to reuse compiled programs."""
    devices = query_devices()
    group_size = group_size or (1 if devices.platform == "cpu" else _ACCELERATOR_GROUP_SIZE)
    groups = group_trials(trials, group_size, data_dir)
    environments = get_worker_environments(devices, parallel)[: len(groups)]
    _divide_cores(trials, len(environments))
    pending_groups: queue.SimpleQueue[list[Trial] | None] = queue.SimpleQueue()
    for item in [*groups, *[None] * len(environments)]:
        pending_groups.put(item)

    def run_worker(environment: Environment) -> None:
        while group := pending_groups.get():
            with _start_process(environment) as process:
                try:
                    while group:
                        process.submit(run_group, group, data_dir).result()
                        group = pending_groups.get()
                    return
                except BrokenProcessPool as error:
                    for trial in group or ():
                        record_failure(trial.directory, error)

    with ThreadPoolExecutor(len(environments)) as threads:
        list(threads.map(run_worker, environments))


class _TrialJob:
    """submitit requeues a job at its time limit only if the callable has `checkpoint`."""

    def __call__(self, trial: Trial, data_dir: str | None, environment: Environment) -> None:
        os.environ.update(environment)
        run_group([trial], data_dir)

    def checkpoint(self, *arguments: object) -> "DelayedSubmission":
        """Training has saved its checkpoint by now, and the same call resumes from it."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, *arguments)


def get_local_job_environments(
    devices: Devices, job_count: int, parameters: Mapping[str, object]
) -> list[Environment]:
    """submitit's local executor empties CUDA_VISIBLE_DEVICES unless `gpus_per_node` is set.

    Its `visible_gpus` takes only indices, and gives every job the same ones.
    """
    if parameters.get("gpus_per_node"):
        return [_NO_PREALLOCATION] * job_count
    jobs_per_device = -(-job_count // devices.device_count)
    environments = itertools.cycle(get_worker_environments(devices, jobs_per_device))
    return list(itertools.islice(environments, job_count))


def run_with_submitit(
    trials: Sequence[Trial],
    data_dir: str | None,
    cluster: str,
    log_directory: Path,
    parameters: dict[str, object],
) -> None:
    """Submits the trials as a job array, and waits for it."""
    import submitit

    try:
        executor = submitit.AutoExecutor(log_directory, cluster=cluster)
        executor.update_parameters(**{"timeout_min": 720} | parameters)
    except (RuntimeError, NameError, ValueError) as error:
        raise ParavecError(f"submitit failed: {error} Check --launcher and --submitit.") from error
    environments: list[Environment] = [{}] * len(trials)
    if cluster == "local":
        environments = get_local_job_environments(query_devices(), len(trials), parameters)
        _divide_cores(trials, len(trials))
    jobs = executor.map_array(_TrialJob(), trials, [data_dir] * len(trials), environments)
    for trial, job in zip(trials, jobs, strict=True):
        if failure := job.exception():
            record_failure(trial.directory, failure)
