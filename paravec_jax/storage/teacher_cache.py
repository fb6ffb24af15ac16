"""A teacher's vectors in a workdir, by the hash of their input."""

import contextlib
import uuid
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from paravec_jax.search.cosine import Vectors
from paravec_jax.storage.files import write_atomically

_PREFIX = "teacher-"


def write_cached_vectors(directory: Path, keys: NDArray[np.int64], vectors: Vectors) -> None:
    """Adds a file with the vector of each of `keys`."""
    with write_atomically(directory / f"{_PREFIX}{uuid.uuid4().hex}.npz") as path:
        np.savez(path, keys=keys, vectors=vectors)


def iterate_cached_vectors(
    directory: Path, keys: NDArray[np.int64]
) -> Iterator[tuple[NDArray[np.int64], Vectors]]:
    """For each intact file with some of the distinct `keys`, their indices and their vectors."""
    for path in sorted(directory.glob(f"{_PREFIX}*.npz")):
        damage_errors = zipfile.BadZipFile, EOFError, KeyError, ValueError
        with contextlib.suppress(*damage_errors), path.open("rb") as file, np.load(file) as arrays:
            _, indices, rows = np.intersect1d(keys, arrays["keys"], True, return_indices=True)
            if len(indices):
                yield indices, arrays["vectors"][rows]
