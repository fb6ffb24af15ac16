"""The JAX processes that train one model together, and collectives on NumPy arrays."""

import contextlib
import dataclasses
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence, Sized

import jax
import numpy as np
from numpy.typing import ArrayLike

from paravec_jax.errors import ParavecError

_ROWS_PER_MESSAGE = 2**16
_COLLECTIVE_ERROR = re.compile("gloo|nccl|coordination", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class ProcessGroup:
    """This is process `index` of `count`. All must call the same methods in the same order."""

    count: int = 1
    index: int = 0

    def all_gather(self, value: ArrayLike) -> np.ndarray:
        """Every process's `value`, stacked. It must have the same shape and dtype in all."""
        array = np.asarray(value)
        if self.count == 1:
            return array[None]
        from jax.experimental.multihost_utils import process_allgather

        stacked = process_allgather(np.frombuffer(array.tobytes(), np.uint8))  # keeps 64 bits
        return np.array(stacked).view(array.dtype).reshape(-1, *array.shape)

    def all_sum(self, value: ArrayLike) -> np.ndarray:
        """The sum of every process's `value`."""
        return self.all_gather(value).sum(axis=0)

    def broadcast(self, value: ArrayLike) -> np.ndarray:
        """The `value` of process 0."""
        return self.all_gather(value)[0]

    def all_gather_ragged(self, rows: np.ndarray) -> list[np.ndarray]:
        """Every process's `rows`, whose number may differ."""
        if self.count == 1:
            return [rows]
        lengths = self.all_gather(len(rows))
        padded = np.zeros((max(1, lengths.max()), *rows.shape[1:]), rows.dtype)
        padded[: len(rows)] = rows
        return [own[:length] for own, length in zip(self.all_gather(padded), lengths, strict=True)]

    def shard_texts[T: Sized](self, blocks: Iterable[Sequence[T]]) -> Iterator[Sequence[T]]:
        """Every `count`-th text of a stream that all processes are given."""
        text_count = checksum = 0
        for block in blocks:
            yield block[(self.index - text_count) % self.count :: self.count]
            text_count += len(block)
            if self.count > 1:
                checksum = zlib.crc32(np.fromiter(map(len, block), np.int64).data, checksum)
        if np.ptp(self.all_gather([text_count, checksum]), axis=0).any():
            raise ParavecError(
                "The processes were given different texts. Give each the whole corpus, in the same "
                "order: it keeps its own shard."
            )

    def gather_shards(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """From a row for each text of this shard, blocks of the whole corpus's rows in order."""
        for start in range(0, int(self.broadcast(len(rows))), _ROWS_PER_MESSAGE):
            shards = self.all_gather_ragged(rows[start : start + _ROWS_PER_MESSAGE])
            block = np.empty((sum(map(len, shards)), *rows.shape[1:]), rows.dtype)
            for index, shard in enumerate(shards):
                block[index :: self.count] = shard
            yield block

    @contextlib.contextmanager
    def translate_collective_errors(self) -> Iterator[None]:
        """Explains the error that a collective raises when a process has exited."""
        try:
            yield
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if self.count == 1 or isinstance(error, ParavecError):
                raise
            if not _COLLECTIVE_ERROR.search(str(error)):
                raise
            raise ParavecError(
                "Another process of this job was lost; its own log may say why. Start all of them "
                "again with the same command, and they resume from their last checkpoint."
            ) from error


def get_process_group(distributed: bool) -> ProcessGroup:
    """The processes that `jax.distributed.initialize` has joined, or else this one alone."""
    if not distributed:
        return ProcessGroup()
    if not jax.distributed.is_initialized():
        raise ParavecError(
            "distributed=True, but this process has joined no others. "
            "Call jax.distributed.initialize first, before any other use of JAX."
        )
    processes = ProcessGroup(jax.process_count(), jax.process_index())
    processes.all_sum(0)  # the first collective connects the processes, with a short timeout
    return processes
