"""Matrices as 8-bit integers with a scale for each row."""

__lazy_modules__ = ["jax"]

from typing import Literal, get_args

import jax
import numpy as np

from paravec_jax.errors import ParavecError, format_suggestion
from paravec_jax.storage.arrays import ArrayTree

Precision = Literal["float32", "int8"]
PRECISIONS = get_args(Precision)

_CODES, _SCALES = "int8_codes", "row_scales"
_MAX_CODE = 127
_MIN_SIZE = 1024  # elements; a smaller matrix would save next to nothing
_BLOCK_ROW_COUNT = 8192


def validate_precision(precision: object) -> None:
    """Raises unless `precision` is one of `PRECISIONS`."""
    if not (isinstance(precision, str) and precision in PRECISIONS):
        suggestion = format_suggestion(precision, PRECISIONS)
        raise ParavecError(f"precision={precision!r} is unknown. {suggestion}")


def _quantize_leaf(leaf: np.ndarray) -> np.ndarray | ArrayTree:
    matrix = np.asarray(leaf)
    if matrix.dtype != np.float32 or matrix.ndim != 2 or matrix.size < _MIN_SIZE:
        return leaf
    scales = np.maximum(matrix.max(axis=1), -matrix.min(axis=1))[:, None] / np.float32(_MAX_CODE)
    if not np.isfinite(scales).all():
        return leaf
    codes, divisors = np.empty(matrix.shape, np.int8), scales.clip(np.finfo(np.float32).tiny)
    for start in range(0, len(matrix), _BLOCK_ROW_COUNT):
        rows = slice(start, start + _BLOCK_ROW_COUNT)
        codes[rows] = np.rint(matrix[rows] / divisors[rows])
    return {_CODES: codes, _SCALES: scales}


def quantize_tree(tree: ArrayTree) -> ArrayTree:
    """Rounds each float32 matrix to multiples of 1/127 of each row's largest magnitude.

    The codes of a dequantized matrix are the same again, so repeated saves add no error.
    """
    return jax.tree.map(_quantize_leaf, tree)


def _is_quantized(node: object) -> bool:
    return isinstance(node, dict) and node.keys() == {_CODES, _SCALES}


def dequantize_tree(tree: ArrayTree) -> ArrayTree:
    """The inverse of `quantize_tree`, up to its rounding."""
    return jax.tree.map(
        lambda node: node[_CODES] * node[_SCALES] if _is_quantized(node) else node,
        tree,
        is_leaf=_is_quantized,
    )
