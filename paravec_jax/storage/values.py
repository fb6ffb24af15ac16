"""Labels and options as JSON. Decoding restores their types, and executes no stored code."""

import datetime
import decimal
import os
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from paravec_jax.errors import ParavecError
from paravec_jax.storage.manifest import JsonObject

_OBJECT_OPTION_NAMES = {"optimizer", "inference_optimizer", "model", "objective", "teacher_model"}
_PATH_OPTION_NAMES = {"word_vectors", "teacher_model"}

type _Converter = Callable[[Any], object]

# By tag: the type, its encoder and its decoder. A subclass precedes its base class.
_CODECS: dict[str, tuple[type, _Converter, _Converter]] = {
    "tuple": (tuple, lambda v: list(map(encode, v)), lambda v: tuple(map(decode, v))),
    "dict": (dict, lambda v: list(map(encode, v.items())), lambda v: dict(map(decode, v))),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "datetime": (datetime.datetime, str, datetime.datetime.fromisoformat),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "datetime64": (np.datetime64, str, np.datetime64),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
}


def encode(value: object) -> object:
    """Converts `value` to what `json` can write."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, list):
        return list(map(encode, value))
    for tag, (value_type, encode_value, _) in _CODECS.items():
        if isinstance(value, value_type):
            return {tag: encode_value(value)}
    raise ParavecError(
        f"{value!r} cannot be saved: loading a {type(value).__name__} would mean running code. "
        "Fit with strings, numbers, dates or tuples of those."
    )


def decode(value: object) -> Any:
    """The inverse of `encode`."""
    if isinstance(value, dict):
        ((tag, encoded),) = value.items()
        return _CODECS[tag][2](encoded)
    return list(map(decode, value)) if isinstance(value, list) else value


def _encode_option(name: str, value: object) -> object:
    if name in _OBJECT_OPTION_NAMES and not isinstance(value, str | os.PathLike | None):
        return "custom"
    if isinstance(value, os.PathLike) or (name in _PATH_OPTION_NAMES and isinstance(value, str)):
        return Path(value).name if os.path.isabs(value) else os.fspath(value)
    return encode(value)


def encode_options(options: Mapping[str, object]) -> JsonObject:
    """Encodes options for the manifest.

    A user's object becomes "custom". An absolute path becomes its file name, because it would
    disclose directory names.
    """
    return {name: _encode_option(name, value) for name, value in options.items()}


def decode_options(options: Mapping[str, object]) -> JsonObject:
    """The inverse of `encode_options`."""
    return {name: decode(value) for name, value in options.items()}
