"""A command that trains: the processes that it joins, and the directory that it works in."""

import atexit
import contextlib
import os
import shutil
import signal
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

import jax
from absl import flags

from paravec_jax.errors import ParavecError
from paravec_jax.runtime.processes import ProcessGroup
from paravec_jax.storage.files import lock_directory
from paravec_jax.storage.models import CHECKPOINT_DIRECTORY_NAME

_HEARTBEAT_TIMEOUT = 60  # seconds of silence after which a process counts as lost


def define_cluster_flags(values: flags.FlagValues) -> None:
    """The flags of `initialize_distributed`."""
    help_text = "HOST:PORT at which process 0 listens, for a job of several processes."
    flags.DEFINE_string("coordinator", None, help_text, flag_values=values)
    help_text = "How many processes the job has, with --coordinator."
    flags.DEFINE_integer("processes", None, help_text, lower_bound=1, flag_values=values)
    help_text = "Which of them this is, counted from 0."
    flags.DEFINE_integer("process_id", None, help_text, lower_bound=0, flag_values=values)


def _initialize(values: flags.FlagValues) -> None:
    jax.config.update("jax_enable_preemption_service", False)  # which would swallow SIGTERM
    try:
        jax.distributed.initialize(
            values.coordinator,
            values.processes,
            values.process_id,
            cluster_detection_method="deactivate" if values.coordinator else None,
            coordinator_bind_address=values.coordinator,
            heartbeat_timeout_seconds=_HEARTBEAT_TIMEOUT,
        )
    except (ValueError, RuntimeError) as error:
        raise ParavecError(
            f"Could not join the other processes: {error!s:.200} Outside Slurm and TPU pods, give "
            "each --coordinator, --processes and --process_id."
        ) from error


@contextlib.contextmanager
def initialize_distributed(values: flags.FlagValues, distributed: bool) -> Iterator[bool]:
    """Joins other processes if the flags name them or `distributed` is set, and says whether."""
    named = [values.coordinator, values.processes, values.process_id]
    if named != [None] * 3 and (None in named or values.process_id >= values.processes):
        raise ParavecError(
            "Give --coordinator, --processes and --process_id together, the id below the count."
        )
    distributed = distributed or bool(values.coordinator)
    if distributed:
        _initialize(values)
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield distributed
    except BaseException as error:
        if distributed:  # JAX's own exit would wait for the others, while they wait for us
            code = error.code if isinstance(error, SystemExit) else 1
            atexit.register(os._exit, code if isinstance(code, int) else 1)
        raise
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextlib.contextmanager
def acquire_workdir(out: Path, parent: str | None, processes: ProcessGroup) -> Iterator[Path]:
    """Locks `out`, and gives a workdir in it or in `parent`, which is deleted on success."""
    directory = out / CHECKPOINT_DIRECTORY_NAME
    if parent:
        directory = Path(
            parent, f"{CHECKPOINT_DIRECTORY_NAME}-{zlib.crc32(bytes(out.resolve())):08x}"
        )
    with (
        processes.translate_collective_errors(),
        contextlib.nullcontext() if processes.index else lock_directory(out),
    ):
        try:
            yield directory
            processes.all_sum(0)  # every checkpoint is needed until the first process has saved
            shutil.rmtree(directory, ignore_errors=True)
        finally:
            with contextlib.suppress(OSError):
                directory.rmdir()
