"""A model as a directory of JSON and arrays, with no pickle. `docs/format.md` describes it.

A save writes a new data directory, reads it back, and then points the manifest at it with one
atomic rename. So the directory holds the complete old model or the complete new one at all times.
"""

import functools
import json
import os
import shutil
import unicodedata
import uuid
from pathlib import Path
from typing import NamedTuple

from paravec_jax.errors import ParavecError
from paravec_jax.storage.arrays import (
    ArrayTree,
    read_tree,
    validate_tree,
    verify_tree,
    write_tree,
)
from paravec_jax.storage.files import (
    LOCK_NAME,
    PathLike,
    copy_permissions,
    create_file,
    find_file,
    lock_directory,
    open_file,
    sync_to_disk,
)
from paravec_jax.storage.manifest import (
    LISTS_NAME,
    MANIFEST_NAME,
    JsonObject,
    has_model,
    list_data_directories,
    parse_manifest,
    read_manifest,
    read_verified,
    stage_manifest,
)
from paravec_jax.storage.quantization import (
    Precision,
    dequantize_tree,
    quantize_tree,
    validate_precision,
)

__all__ = [
    "CHECKPOINT_DIRECTORY_NAME",
    "SavedModel",
    "check_destination",
    "has_model",
    "load_model",
    "read_manifest",
    "read_precision",
    "save_model",
]

CHECKPOINT_DIRECTORY_NAME = ".paravec-work"
"""Where the command line keeps the checkpoints of an unfinished model."""


class SavedModel(NamedTuple):
    """The content of a model directory."""

    metadata: JsonObject  # short values, kept in the manifest
    lists: JsonObject  # long values, such as words and ids
    arrays: ArrayTree


def check_destination(directory: PathLike) -> None:
    """Raises unless `directory` is writable, and is new, is empty or holds a model."""
    directory = Path(directory).absolute()
    ancestor = next(path for path in (directory, *directory.parents) if path.exists())
    if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
        raise ParavecError(f"{ancestor} is not a writable directory. Choose another path.")
    other_paths = set(directory.glob("*")) - {
        directory / LOCK_NAME,
        directory / CHECKPOINT_DIRECTORY_NAME,
        *list_data_directories(directory),
    }
    if other_paths and not has_model(directory):
        raise ParavecError(f"{directory} holds files that are not a model. Choose a new directory.")


def _write_data(data_directory: Path, model: SavedModel, use_orbax: bool, compress: bool) -> None:
    (data_directory / MANIFEST_NAME).touch()  # marks the save as unfinished
    with create_file(data_directory / LISTS_NAME, compress) as file:
        file.write(json.dumps(model.lists).encode())
    descriptions = write_tree(data_directory, model.arrays, use_orbax, compress)
    fields = {"unicode_version": unicodedata.unidata_version} | model.metadata
    stage_manifest(data_directory, fields | {"arrays": descriptions})
    for path in (*data_directory.rglob("*"), data_directory):
        sync_to_disk(path)


def _read_lists(data_directory: Path) -> bytes:
    with open_file(data_directory / LISTS_NAME) as file:
        return file.read()


def _verify_data(data_directory: Path, model: SavedModel) -> None:
    manifest = json.loads((data_directory / MANIFEST_NAME).read_bytes())
    if _read_lists(data_directory) != json.dumps(model.lists).encode():
        raise OSError(f"{LISTS_NAME} differs when it is read back")
    verify_tree(data_directory, manifest["arrays"], model.arrays)


def _inherit_permissions(data_directory: Path, previous: Path) -> None:
    """Makes the new files no more readable than those of the model that they replace."""
    manifest_status = (previous.parent / MANIFEST_NAME).stat()
    lists_status = path.stat() if (path := find_file(previous / LISTS_NAME)) else manifest_status
    for path in data_directory.rglob("*"):
        if path.is_file():
            copy_permissions(manifest_status if path.name == MANIFEST_NAME else lists_status, path)
    copy_permissions(previous.stat(), data_directory)


def _remove_unused_data(directory: Path) -> Path | None:
    """Returns the data directory that is in use, if there is one."""
    name, current = (parse_manifest(directory) or {}).get("data"), None
    for path in list_data_directories(directory):
        if path.name == name:
            current = path
        elif name is not None or (path / MANIFEST_NAME).exists() or not any(path.iterdir()):
            shutil.rmtree(path, ignore_errors=True)
    return current


def save_model(
    directory: PathLike, model: SavedModel, mapped: bool = True, precision: Precision = "float32"
) -> None:
    """Writes `model` atomically.

    With `mapped`, the arrays are .npy files, of which the large ones load memory-mapped. Without
    it they are an orbax checkpoint, and load into memory. With `precision="int8"` the matrices are
    quantized and the files compressed, and they load into memory as float32.
    """
    validate_precision(precision)
    check_destination(directory)
    validate_tree(model.arrays)
    if is_quantized := precision == "int8":
        metadata = model.metadata | {"precision": precision}
        model = SavedModel(metadata, model.lists, quantize_tree(model.arrays))
    with lock_directory(directory) as directory:
        data_directory = directory / f"data-{uuid.uuid4().hex}"
        try:
            previous = _remove_unused_data(directory)
            data_directory.mkdir(0o700 if previous else 0o777)
            _write_data(data_directory, model, use_orbax=not mapped, compress=is_quantized)
            _verify_data(data_directory, model)
            if previous:
                _inherit_permissions(data_directory, previous)
            os.replace(data_directory / MANIFEST_NAME, directory / MANIFEST_NAME)
        except (OSError, ValueError, EOFError) as error:  # orbax raises ValueError on a full disk
            raise ParavecError(
                f"Could not save to {directory}: {error!s:.300}. Its previous content is "
                "unchanged. Check the disk's free space and permissions."
            ) from error
        else:
            sync_to_disk(directory)
        finally:
            _remove_unused_data(directory)


def _read_data(directory: Path, manifest: JsonObject) -> SavedModel:
    data_directory = directory / manifest["data"]
    arrays = read_tree(data_directory, manifest["arrays"])
    return SavedModel(manifest, json.loads(_read_lists(data_directory)), dequantize_tree(arrays))


def read_precision(directory: PathLike) -> Precision:
    """The precision that the model in `directory` was saved with."""
    return (parse_manifest(Path(directory)) or {}).get("precision", "float32")


def load_model(directory: PathLike) -> SavedModel:
    """Reads a model of any format up to the current one. Nothing in `directory` is executed."""
    return read_verified(Path(directory), functools.partial(_read_data, Path(directory).resolve()))
