"""Vector files. Each is written a block at a time, and replaces its target atomically."""

import contextlib
import csv
import filecmp
import functools
import itertools
import re
import shutil
import tempfile
import urllib.parse
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from paravec_jax.errors import ParavecError
from paravec_jax.export.cells import escape_cell
from paravec_jax.export.rows import Block, excerpt
from paravec_jax.search.cosine import Vectors
from paravec_jax.storage.files import lock_directory, write_atomically

IDS_SUFFIX = ".ids.csv"
PROJECTOR_FILE_NAMES = "vectors.tsv", "metadata.tsv", "projector_config.pbtxt"
_PROJECTOR_CONFIG = 'embeddings { tensor_path: "vectors.tsv" metadata_path: "metadata.tsv" }\n'
_IDS_HEADER = "id\r\n"

_open_text = functools.partial(open, encoding="utf-8", errors="replace", newline="")


def _format_rows(vectors: Vectors, separator: str) -> Iterator[str]:
    """Nine significant digits restore a float32 exactly."""
    row_format = separator.join(["%.9g"] * vectors.shape[1])
    return (row_format % tuple(row) for row in vectors.tolist())


def _count_written_ids(ids_path: Path) -> int | None:
    """The row count of a file in the layout that `write_npy` writes, or None for another layout."""
    with contextlib.suppress(csv.Error), _open_text(ids_path) as file:
        if file.read(len(_IDS_HEADER)) == _IDS_HEADER:
            column_counts = list(map(len, csv.reader(file)))
            return len(column_counts) if set(column_counts) <= {1} else None
    return None


def _has_row_count(npy_path: Path, row_count: int) -> bool:
    with contextlib.suppress(OSError, ValueError):
        return np.lib.format.open_memmap(npy_path, "r").shape[:1] == (row_count,)
    return False


def write_npy(path: Path, blocks: Iterable[Block], width: int) -> None:
    """Writes the vectors to `path`, and the id of each row to `NAME.ids.csv`.

    An existing ids file is replaced only if it belongs to the array at `path`, or stays the same.
    """
    ids_path, is_replaceable = path.with_suffix(IDS_SUFFIX), True
    collision_error = ParavecError(
        f"The ids of {path} would replace {ids_path}, which was not written with it. "
        "Move that file, or choose another output path."
    )
    if ids_path.is_file():
        if (previous_count := _count_written_ids(ids_path)) is None:
            raise collision_error
        is_replaceable = _has_row_count(path, previous_count)
    with write_atomically(ids_path) as new_ids_path, write_atomically(path) as new_path:
        with new_path.open("wb") as file, _open_text(new_ids_path, "w") as ids_file:

            def write_header(row_count: int) -> None:  # NumPy pads it, so its length is constant
                file.seek(0)
                fields = {"descr": "<f4", "fortran_order": False, "shape": (row_count, width)}
                np.lib.format.write_array_header_1_0(file, fields)

            write_header(row_count := 0)
            ids_file.write(_IDS_HEADER)
            for block in blocks:
                file.write(block.vectors.astype("<f4").tobytes())
                csv.writer(ids_file).writerows([escape_cell(row_id)] for row_id in block.ids)
                row_count += len(block.ids)
            write_header(row_count)
        if not (is_replaceable or filecmp.cmp(ids_path, new_ids_path, shallow=False)):
            raise collision_error


def write_csv(path: Path, blocks: Iterable[Block], width: int) -> None:
    """Writes the column `id`, and a column for each dimension."""
    with write_atomically(path) as new_path, _open_text(new_path, "w") as file:
        writer = csv.writer(file)
        writer.writerow(["id", *(f"v{index}" for index in range(width))])
        for block in blocks:
            pairs = zip(block.ids, _format_rows(block.vectors, ","), strict=True)
            writer.writerows([escape_cell(row_id), *row.split(",")] for row_id, row in pairs)


def write_parquet(path: Path, blocks: Iterable[Block], width: int) -> None:
    """Writes the columns `id` and `vector`. The first block determines the type of `id`."""
    import pyarrow as pa
    import pyarrow.parquet

    blocks = iter(blocks)
    first_blocks = list(itertools.islice(blocks, 1))
    first_ids = (row_id for block in first_blocks for row_id in block.ids)
    has_integer_ids = all(isinstance(row_id, int) and abs(row_id) < 2**63 for row_id in first_ids)
    id_type = pa.int64() if has_integer_ids else pa.string()
    schema = pa.schema({"id": id_type, "vector": pa.list_(pa.float32(), width)})
    with (
        write_atomically(path) as new_path,
        new_path.open("wb") as file,
        pyarrow.parquet.ParquetWriter(file, schema) as writer,
    ):
        for block in itertools.chain(first_blocks, blocks):
            vectors = pa.FixedSizeListArray.from_arrays(block.vectors.ravel(), width)
            try:
                ids = pa.array(block.ids if has_integer_ids else map(str, block.ids), id_type)
            except (pa.ArrowException, OverflowError):
                raise ParavecError(
                    "Parquet needs ids of one type, and only some are 64-bit integers. "
                    "Convert all ids to strings."
                ) from None
            writer.write_table(pa.table([ids, vectors], schema=schema))


def _encode_word2vec_key(row_id: object) -> bytes:
    """White space ends a key, so it is percent-encoded, as is the NUL that ends a C string."""
    key = re.sub(r"[\s\0]", lambda match: urllib.parse.quote(match[0]), str(row_id))
    if not key:
        raise ParavecError("The word2vec format cannot hold an empty id. Give each row an id.")
    return key.encode(errors="replace")


def write_word2vec(path: Path, blocks: Iterable[Block], width: int, binary: bool = False) -> None:
    """The rows are spooled, because the header holds their count and must not be padded."""
    with (
        write_atomically(path) as new_path,
        tempfile.TemporaryFile(dir=new_path.parent) as spool,
        new_path.open("wb") as file,
    ):
        row_count = 0
        for block in blocks:
            rows = (
                map(np.ndarray.tobytes, block.vectors.astype("<f4"))
                if binary
                else map(str.encode, _format_rows(block.vectors, " "))
            )
            for row_id, row in zip(block.ids, rows, strict=True):
                spool.write(b"%s %s\n" % (_encode_word2vec_key(row_id), row))
            row_count += len(block.ids)
        file.write(f"{row_count} {width}\n".encode())
        spool.seek(0)
        shutil.copyfileobj(spool, file)


def write_projector(directory: Path, blocks: Iterable[Block], width: int) -> None:
    """Writes a directory for `tensorboard --logdir`."""
    paths = [directory / name for name in PROJECTOR_FILE_NAMES]
    with lock_directory(directory), contextlib.ExitStack() as stack:
        is_previous_export = paths[2].is_file() and paths[2].read_bytes() == (
            _PROJECTOR_CONFIG.encode()
        )
        if any(directory.glob("[!.]*")) and not is_previous_export:
            raise ParavecError(f"{directory} holds other files. Choose a new directory.")
        new_paths = [stack.enter_context(write_atomically(path)) for path in paths]
        vectors_file, metadata_file, config_file = (
            stack.enter_context(_open_text(path, "w")) for path in new_paths
        )
        config_file.write(_PROJECTOR_CONFIG)
        metadata_file.write("id\tlabel\ttext\n")
        for block in blocks:
            vectors_file.writelines(f"{row}\n" for row in _format_rows(block.vectors, "\t"))
            for row in zip(block.ids, block.labels, block.texts, strict=True):
                metadata_file.write("\t".join(escape_cell(excerpt(value)) for value in row) + "\n")
