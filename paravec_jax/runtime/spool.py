"""Arrays that grow at their end, in memory while they are small and in a mapped file after that."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import DTypeLike, NDArray

from paravec_jax.errors import ParavecError

MAX_IN_MEMORY_BYTES = 2**27


class Spool:
    """The file has no name, so it is deleted with the array or the process."""

    def __init__(self, dtype: DTypeLike, directory: Path | None = None) -> None:
        self._dtype, self._directory = dtype, directory
        self._buffer = bytearray()
        self._file: IO[bytes] | None = None

    @contextlib.contextmanager
    def _translate_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ParavecError(
                f"Could not write to {self._directory or tempfile.gettempdir()}: {error}. "
                "Free some space, or set workdir to a directory on a larger disk."
            ) from error

    def append(self, values: np.ndarray) -> None:
        data = np.ascontiguousarray(values, self._dtype).ravel().data
        if self._file is None and len(self._buffer) + data.nbytes <= MAX_IN_MEMORY_BYTES:
            self._buffer += data
            return
        # A write reports a full disk, where a store into mapped memory would kill the process.
        with self._translate_write_errors():
            self._file = self._file or tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115
            self._file.writelines([self._buffer, data])
        self._buffer = bytearray()

    def to_array(self) -> np.ndarray:
        """All that was appended, flat and writable. This ends the spool."""
        if self._file is None:
            return np.frombuffer(self._buffer, self._dtype)
        with self._translate_write_errors(), self._file:
            self._file.flush()
            return np.asarray(np.memmap(self._file, self._dtype, "r+"))


def allocate_zeros(size: int, dtype: DTypeLike) -> np.ndarray:
    """A writable array, which is in a temporary file if it is large."""
    spool, block = Spool(dtype), np.zeros(min(size, 2**22), dtype)
    for start in range(0, size, 2**22):
        spool.append(block[: size - start])
    return spool.to_array()


def concatenate_blocks(
    blocks: Iterable[np.ndarray], directory: Path | None = None
) -> NDArray[np.float32]:
    """Blocks of floats, flat and end to end."""
    spool = Spool(np.float32, directory)
    for block in blocks:
        spool.append(block)
    return spool.to_array()
