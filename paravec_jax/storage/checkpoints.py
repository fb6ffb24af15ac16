"""When to save a run, and which saved state to resume from.

A checkpoint is a directory named `checkpoint-RUN-MODEL-CALL`, where RUN is a digest of all that
decides the result. So a run never sees the checkpoints of other data or options.
"""

import contextlib
import functools
import hashlib
import shutil
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from types import FrameType

import numpy as np

from paravec_jax.runtime.processes import ProcessGroup
from paravec_jax.storage.models import SavedModel, has_model, load_model, save_model
from paravec_jax.training.checkpointing import Checkpoint
from paravec_jax.training.parallelism import ParallelConfig

_PREFIX = "checkpoint"
# Under submitit, Slurm announces a time limit or a preemption with SIGUSR2.
_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR2") if hasattr(signal, name)
]
_FINAL_CHECKPOINT_FRACTION = 1 / 20  # of the interval; more work is saved when training ends


def compute_digest(parts: Iterable[object], processes: ProcessGroup) -> str:
    """Of every process's arrays and plain values."""
    digest = hashlib.sha256()
    for part in parts:
        data = part.data if isinstance(part, np.ndarray) else repr(part).encode()
        digest.update(hashlib.sha256(data).digest())
    digests = processes.all_gather(np.frombuffer(digest.digest(), np.uint8))
    return hashlib.sha256(digests.data).hexdigest()[:24]


def list_run_digests(directory: Path) -> set[str]:
    """Those of the runs that have checkpoints in `directory`."""
    return {path.name.split("-")[1] for path in directory.glob(f"{_PREFIX}-*")}


def warn_of_other_runs(directory: Path, run_digests: Sequence[str]) -> None:
    """Warns if `directory` has checkpoints, and none is of this run."""
    if (present := list_run_digests(directory)) and present.isdisjoint(run_digests):
        warnings.warn(
            f"The checkpoints in {directory} are of other data, options or devices, so training "
            "starts from the beginning.",
            stacklevel=2,
        )


class CheckpointDirectory:
    """The checkpoints of one model of one run. Each process has its own directory."""

    def __init__(
        self,
        directory: Path,
        run_digests: Sequence[str],
        model_name: str,
        interval: float,
        processes: ProcessGroup,
    ) -> None:
        """It saves under the first of `run_digests`, and resumes from any.

        `interval` is in seconds.
        """
        self._directory, self._interval, self._processes = directory, interval, processes
        self._stems = [f"{_PREFIX}-{digest}-{model_name}-" for digest in run_digests]
        self._last_save_time, self._pending_signal = time.monotonic(), 0
        self._handlers: dict[int, Callable[[int, FrameType | None], object] | int] = {}

    def _list_paths(self) -> dict[int, Path]:
        paths = (path for stem in self._stems[::-1] for path in self._directory.glob(f"{stem}*"))
        return {int(path.name.rpartition("-")[2]): path for path in paths}

    @functools.cached_property
    def latest(self) -> Checkpoint | None:
        """The last checkpoint that every process has completed."""
        paths = self._list_paths()
        complete = np.array([count for count, path in paths.items() if has_model(path)], np.int64)
        common = functools.reduce(np.intersect1d, self._processes.all_gather_ragged(complete))
        if not len(common):
            return None
        metadata, _, arrays = load_model(paths[common.max()])
        position = metadata["rounds"], metadata["history"], metadata["progress"]
        leaves = [np.asarray(arrays[str(i)]) for i in range(len(arrays))]
        return Checkpoint(ParallelConfig(*metadata["plan"]), *position, leaves)

    def _record_signal(self, number: int, _: FrameType | None) -> None:
        self._pending_signal = number
        signal.signal(number, self._handlers[number])  # so that a second one acts at once

    def _install_handlers(self) -> None:
        if threading.current_thread() is threading.main_thread():
            self._handlers = {n: signal.getsignal(n) or signal.SIG_DFL for n in _SIGNALS}
            for number in _SIGNALS:
                signal.signal(number, self._record_signal)

    def _deliver_pending_signal(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        number, self._pending_signal = self._pending_signal, 0
        if number:
            signal.raise_signal(number)

    @contextlib.contextmanager
    def defer_signals(self) -> Iterator[None]:
        """Holds Ctrl-C, SIGTERM and SIGUSR2 back until the next `save`."""
        self._last_save_time = time.monotonic()
        self._install_handlers()
        try:
            yield
        finally:
            self._deliver_pending_signal()

    def is_due(self, is_finished: bool) -> bool:
        """Whether to save now. A signal to one process counts for all."""
        interval = self._interval * (_FINAL_CHECKPOINT_FRACTION if is_finished else 1)
        local = [self._pending_signal, int(time.monotonic() - self._last_save_time >= interval)]
        number, has_elapsed = self._processes.all_gather(local).max(axis=0).tolist()
        self._pending_signal = self._pending_signal or number
        return bool(number or has_elapsed)

    def save(self, checkpoint: Checkpoint) -> None:
        """Deletes earlier checkpoints once every process has saved.

        Then delivers a pending signal.
        """
        metadata = dict(zip(("plan", "rounds", "history", "progress"), checkpoint, strict=False))
        model = SavedModel(
            metadata, {}, {str(i): np.asarray(a) for i, a in enumerate(checkpoint.arrays)}
        )
        save_model(
            self._directory / f"{self._stems[0]}{checkpoint.call_count}", model, mapped=False
        )
        self._pending_signal = (
            int(self._processes.all_gather(self._pending_signal).max()) or self._pending_signal
        )
        for call_count, path in self._list_paths().items():
            if call_count != checkpoint.call_count:
                shutil.rmtree(path, ignore_errors=True)
        self._deliver_pending_signal()
        self._install_handlers()
        self._last_save_time = time.monotonic()
