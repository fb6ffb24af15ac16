"""Unpickles a gensim file into inert records. Neither gensim nor any stored code runs.

Every global that the file names is replaced by one of this module. That includes NumPy's array
constructors, because they trust their pickled state.
"""

import pickle
import re
from collections.abc import Callable, Sequence
from typing import IO

import numpy as np
from numpy.typing import NDArray

from paravec_jax.errors import ParavecError

Array = NDArray[np.generic]


class Record:
    """Stands in for an instance of any class, and keeps its pickled state."""

    state: object = None

    def __init__(self, *arguments: object) -> None:
        self.arguments = arguments

    def __setstate__(self, state: object) -> None:
        self.state = state


class Doc2VecRecord(Record):
    """A `gensim.models.Doc2Vec`."""


class _DTypeRecord(Record):
    def to_dtype(self) -> np.dtype[np.generic]:
        match self.arguments, self.state:
            case (str(code), *_), (_, str(order), *_) if re.fullmatch(r"[biufOU]\d+", code):
                return np.dtype(object) if code[0] == "O" else np.dtype(order + code)
        raise pickle.UnpicklingError(f"unsupported array type {self.arguments!r:.40}")


class _ArrayRecord(Record):
    def to_array(self) -> Array:
        match self.state:
            case (_, tuple(shape), _DTypeRecord() as dtype, is_fortran, bytes(data)):
                return _make_array(data, dtype, shape, "F" if is_fortran else "C")
            case (_, (_,), _DTypeRecord(), _, list(items)):  # such as the Huffman codes
                return np.fromiter(map(restore_array, items), object, len(items))
        raise pickle.UnpicklingError("unsupported array state")


def restore_array(value: object) -> object:
    """The array that `value` stands for, or `value` itself if it is not an array's record."""
    return value.to_array() if isinstance(value, _ArrayRecord) else value


def _make_array(data: bytes, dtype: _DTypeRecord, shape: Sequence[int], order: str) -> Array:
    return np.frombuffer(data, dtype.to_dtype()).reshape(shape, order="F" if order == "F" else "C")


def _make_scalar(dtype: _DTypeRecord, data: bytes) -> object:
    return np.frombuffer(data, dtype.to_dtype()).item() if data else ""


_REPLACEMENTS: dict[str, Callable[..., object]] = {
    "gensim.models.doc2vec.Doc2Vec": Doc2VecRecord,
    "gensim.models.keyedvectors.KeyedVectors": Record,
    "gensim.utils.call_on_class_only": Record,
    "builtins.hash": Record,  # the default `hashfxn`
    "builtins.int": Record,
    "builtins.bytes": lambda: b"",  # pickle protocol 2 writes bytes with this and the next
    "_codecs.encode": lambda text, _: str.encode(text, "latin-1"),
    "collections.defaultdict": lambda _: {},
    "numpy.dtype": _DTypeRecord,
    "numpy.ndarray": Record,
    "numpy.core.multiarray._reconstruct": _ArrayRecord,
    "numpy.core.multiarray.scalar": _make_scalar,
    "numpy.core.numeric._frombuffer": _make_array,  # pickle protocol 5
    "numpy.random._pickle.__bit_generator_ctor": Record,
    "numpy.random._pickle.__generator_ctor": Record,
    "numpy.random._pickle.__randomstate_ctor": Record,
    "numpy.random._mt19937.MT19937": Record,
    "numpy.random._pcg64.PCG64": Record,
    "numpy.random.bit_generator.SeedSequence": Record,
    "numpy.random.bit_generator.__pyx_unpickle_SeedSequence": Record,
}
_OLD_GENSIM_GLOBAL = re.compile(
    r"gensim\..*(deprecated.*|Vocab|Trainables|\wKeyedVectors|DocvecsArray|Doctag)"
    r"|numpy\.random\.__RandomState_ctor"
)
OLD_GENSIM_MESSAGE = (
    "it was saved by gensim 3 or earlier. Load it with gensim 4, which reads the files of "
    "gensim 3.8, and save it again."
)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Callable[..., object]:
        module = module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        qualified_name = f"{module}.{name}".replace("builtins.long", "builtins.int")
        if qualified_name in _REPLACEMENTS:
            return _REPLACEMENTS[qualified_name]
        if _OLD_GENSIM_GLOBAL.fullmatch(qualified_name):
            raise ParavecError(OLD_GENSIM_MESSAGE)
        if module.startswith("gensim.models."):
            raise ParavecError(f"it holds {qualified_name!r}, which is not a Doc2Vec.")
        raise ParavecError(
            f"it refers to {qualified_name!r}, which is not part of a plain Doc2Vec and was not "
            "run. If that is a custom hashfxn, a callback or a subclass, load the model with "
            "gensim, remove it (for example model.hashfxn = hash), and save the model again."
        )


def unpickle_records(file: IO[bytes]) -> object:
    """Raises `ParavecError`, with the cause alone as its message, for a global not allowed."""
    return _Unpickler(file, encoding="latin-1").load()
