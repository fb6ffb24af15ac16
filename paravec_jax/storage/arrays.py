"""A tree of arrays in a data directory: a .npy file for each, or one orbax checkpoint."""

__lazy_modules__ = ["jax"]

import json
import shutil
import urllib.parse
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from paravec_jax.errors import ParavecError
from paravec_jax.storage.files import create_file, find_file, open_file
from paravec_jax.storage.manifest import JsonObject

MIN_MAPPED_BYTES = 2**24  # a smaller .npy file is read into memory
_OVERHEAD_BYTES = 10**6
_ORBAX_DIRECTORY_NAME = "arrays"

ArrayTree = dict[str, Any]
"""Nested dicts and lists of arrays, whose structure only the caller knows."""

Array = NDArray[np.generic]


def _format_name(key_path: Iterable[object]) -> str:
    """A name such as "dbow.params.output0". It is unique in its tree, and valid as a file name."""
    keys = (jax.tree_util.keystr((key,), simple=True) for key in key_path)
    return ".".join(urllib.parse.quote(key, safe="").replace(".", "%2E") for key in keys)


def _flatten_by_name(tree: ArrayTree) -> dict[str, Array]:
    return {_format_name(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def _make_template(description: str) -> Array:
    """An array of the described type and shape, such as "float32[8, 3]", that takes no memory."""
    dtype, bracket, shape = description.partition("[")
    return np.broadcast_to(np.zeros((), dtype), json.loads(bracket + shape))


def _read_npy(path: Path, dtype: np.dtype[np.generic]) -> Array:
    if path.exists() and path.stat().st_size >= MIN_MAPPED_BYTES:
        array = np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    else:
        with open_file(path) as file:
            array = np.load(file, allow_pickle=False)
    return array.view(dtype) if array.dtype.kind == "V" else array  # .npy has no name for bfloat16


def _read_named_arrays(data_directory: Path, templates: Mapping[str, Array]) -> dict[str, Array]:
    arrays, orbax_templates = dict(templates), {}
    orbax_directory = data_directory / _ORBAX_DIRECTORY_NAME
    for name, template in templates.items():
        if not template.size:  # the manifest describes it completely
            continue
        if find_file(path := data_directory / f"{name}.npy") or not orbax_directory.exists():
            arrays[name] = _read_npy(path, template.dtype)
        else:
            orbax_templates[name] = template
    if orbax_templates:
        from paravec_jax.storage import orbax_arrays

        arrays |= orbax_arrays.read_arrays(orbax_directory, orbax_templates)
    return arrays


def read_tree(data_directory: Path, descriptions: JsonObject) -> ArrayTree:
    """The inverse of `write_tree`."""
    structure = jax.tree.structure(descriptions)
    templates = _flatten_by_name(jax.tree.map(_make_template, descriptions))
    return jax.tree.unflatten(structure, _read_named_arrays(data_directory, templates).values())


def write_tree(
    data_directory: Path, tree: ArrayTree, use_orbax: bool, compress: bool = False
) -> JsonObject:
    """Writes the arrays of `tree`, and returns a tree that describes their types and shapes."""
    tree = jax.tree.map(np.asarray, tree)
    arrays = {name: array for name, array in _flatten_by_name(tree).items() if array.size}
    required_bytes = _OVERHEAD_BYTES + sum(array.nbytes for array in arrays.values())
    if (free_bytes := shutil.disk_usage(data_directory).free) < required_bytes:
        raise OSError(
            f"it needs {required_bytes / 1e6:,.0f} MB, and {free_bytes / 1e6:,.0f} MB are free"
        )
    if use_orbax and arrays and jax.process_index() == 0:  # orbax skips NumPy arrays in the others
        from paravec_jax.storage import orbax_arrays

        orbax_arrays.write_arrays(data_directory / _ORBAX_DIRECTORY_NAME, arrays)
    else:
        for name, array in arrays.items():
            with create_file(data_directory / f"{name}.npy", compress) as file:
                np.save(file, array, allow_pickle=False)
    return jax.tree.map(lambda array: f"{array.dtype.name}{list(array.shape)}", tree)


def _compute_fingerprint(array: Array) -> tuple[str, tuple[int, ...], int]:
    return array.dtype.name, array.shape, zlib.crc32(array.ravel().view(np.uint8).data)


def verify_tree(data_directory: Path, descriptions: JsonObject, tree: ArrayTree) -> None:
    """Reads the arrays back, one at a time to bound the memory, and compares them with `tree`."""
    templates = _flatten_by_name(jax.tree.map(_make_template, descriptions))
    for name, expected in _flatten_by_name(tree).items():
        actual = _read_named_arrays(data_directory, {name: templates[name]})[name]
        if _compute_fingerprint(actual) != _compute_fingerprint(np.asarray(expected)):
            raise OSError(f"the array {name} differs when it is read back")


def validate_tree(node: object) -> None:
    """Raises unless JSON can record the structure of `node`, and it holds only numeric arrays."""
    if isinstance(node, dict) and all(isinstance(key, str) for key in node):
        node = list(node.values())
    if type(node) in (list, tuple) and isinstance(node, list | tuple):
        for child in node:
            validate_tree(child)
    elif node is not None and not (
        jax.tree_util.all_leaves([node]) and np.asarray(node).dtype.kind not in "OSU"
    ):
        raise ParavecError(
            "Saved parameters must be numeric arrays in lists, or in dicts with string keys; "
            f"got {node!r:.80}."
        )
