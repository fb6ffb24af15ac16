"""Chooses the writer for a path."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from paravec_jax.data import inputs
from paravec_jax.errors import ParavecError, format_suggestion
from paravec_jax.export import files
from paravec_jax.export.map import write_map
from paravec_jax.export.rows import Block
from paravec_jax.storage.files import PathLike

Writer = Callable[[Path, Iterable[Block], int], None]

WRITERS: dict[str, Writer] = {
    "npy": files.write_npy,
    "parquet": files.write_parquet,
    "csv": files.write_csv,
    "vec": files.write_word2vec,
    "bin": functools.partial(files.write_word2vec, binary=True),
    "html": write_map,
    "projector": files.write_projector,
}
SHOW_TEXTS = write_map, files.write_projector
_BLOCK_ROW_COUNT = 2**14


def find_writer(path: PathLike, format: str | None = None) -> Writer:
    """The writer of a format or, without one, of the path's extension."""
    name = (format or Path(path).suffix[1:]).lower()
    if name not in WRITERS:
        raise ParavecError(
            f"The format of {path} is unknown. Give it a known extension, or set format. "
            + format_suggestion(name, WRITERS)
        )
    return WRITERS[name]


def list_output_paths(path: PathLike, format: str | None = None) -> list[Path]:
    """Every file that the writer for `path` and `format` creates or replaces."""
    writer, path = find_writer(path, format), Path(path)
    if writer is files.write_projector:
        return [path / name for name in files.PROJECTOR_FILE_NAMES]
    return [path, path.with_suffix(files.IDS_SUFFIX)] if writer is files.write_npy else [path]


def write_vectors(
    path: PathLike,
    vectors: ArrayLike,
    ids: Iterable[object] | None = None,
    *,
    texts: Iterable[object] | None = None,
    labels: Iterable[object] | None = None,
    format: str | None = None,
) -> None:
    """Writes vectors in a format of `WRITERS`. The map and the projector show texts and labels."""
    writer, vectors = find_writer(path, format), np.asarray(vectors, np.float32)
    if vectors.ndim != 2:
        raise ParavecError(f"vectors must have 2 dimensions; got the shape {vectors.shape}.")
    if writer not in SHOW_TEXTS and not (texts is None and labels is None):
        raise ParavecError('texts and labels need the format "html" or "projector". Omit them.')
    row_count = len(vectors)
    ids = range(row_count) if ids is None else ids
    all_rows = Block(
        ids if isinstance(ids, range) else inputs.list_values(ids, "ids"),
        vectors,
        [None] * row_count if texts is None else list(texts),
        [None] * row_count if labels is None else list(labels),
    )
    for name in ("ids", "texts", "labels"):
        inputs.check_length(getattr(all_rows, name), name, row_count)
    blocks = (
        Block._make(column[start : start + _BLOCK_ROW_COUNT] for column in all_rows)
        for start in range(0, row_count, _BLOCK_ROW_COUNT)
    )
    writer(Path(path), blocks, vectors.shape[1])
