"""Calls a numba kernel from a jitted function, through XLA's foreign function interface.

The offsets below count 8-byte words in the structs of `xla/ffi/api/c_api.h`. XLA promises to keep
them within a major version of that header, which jaxlib ships; `is_available` checks it.
"""

import functools
import os
import re
import threading
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import numpy as np
from llvmlite import binding
from numba import float32, int32, int64
from numba.core.ccallback import CFunc

from paravec_jax.runtime import cache
from paravec_jax.runtime.native import compile_callback, njit
from paravec_jax.sparse.cpu.intrinsics import pointer, symbol
from paravec_jax.sparse.cpu.thread_pool import run_parallel

Kernel = Callable[[int, int, int], None]

_EXTENSION, _ARG_COUNT, _ARGS, _RESULTS = 1, 7, 9, 14  # in XLA_FFI_CallFrame
_DATA, _DIMS = 3, 5  # in XLA_FFI_Buffer
_TYPE, _METADATA, _IS_METADATA = 1, 3, 1  # in XLA_FFI_Metadata_Extension
_VERSION = 3  # in XLA_FFI_Metadata

# The API version, then a (key, address) pair per kernel. A program names a kernel by its key,
# which is the same in every process, so that XLA can cache the program on disk.
_REGISTRY = np.zeros(8192, np.int64)
binding.add_symbol("paravec_kernel_registry", _REGISTRY.ctypes.data)
_compiled: dict[int, CFunc] = {}
_lock = threading.Lock()


@functools.cache
def _read_api_version() -> tuple[int, ...]:
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text()
    return tuple(map(int, re.findall(r"#define XLA_FFI_API_(?:MAJOR|MINOR) (\d+)", header)))


def is_available() -> bool:
    """Whether this jaxlib and system are ones that the kernels were written for."""
    return os.name == "posix" and _read_api_version()[0] == 0


@njit()
def get_operand_count(frame: int) -> int:
    """Without the last operand, which is for `_handle_call`."""
    return pointer(frame, int64)[_ARG_COUNT] - 1


@njit()
def _get_buffer(frame: int, index: int) -> np.ndarray:
    words, count = pointer(frame, int64), get_operand_count(frame)
    listed = words[_ARGS] + 8 * index if index < count else words[_RESULTS] + 8 * (index - count)
    return pointer(pointer(listed, int64)[0], int64)


@njit()
def get_floats(frame: int, index: int) -> np.ndarray:
    """A float32 buffer of the call. Operands are numbered first, then results."""
    return pointer(_get_buffer(frame, index)[_DATA], float32)


@njit()
def get_ints(frame: int, index: int) -> np.ndarray:
    """An int32 buffer of the call."""
    return pointer(_get_buffer(frame, index)[_DATA], int32)


@njit()
def get_size(frame: int, index: int, axis: int) -> int:
    """The length of a buffer's axis."""
    return pointer(_get_buffer(frame, index)[_DIMS], int64)[axis]


def _handle_call(frame: int) -> int:
    words, registry = pointer(frame, int64), symbol("paravec_kernel_registry")
    if words[_EXTENSION] and pointer(words[_EXTENSION], int32)[2 * _TYPE] == _IS_METADATA:
        pointer(pointer(words[_EXTENSION], int64)[_METADATA], int64)[_VERSION] = registry[0]
        return 0
    last = pointer(pointer(words[_ARGS], int64)[words[_ARG_COUNT] - 1], int64)
    header, offset = pointer(last[_DATA], int32), 1
    while registry[offset] != header[0]:
        offset += 2
    run_parallel(registry[offset + 1], frame, header[1])
    return 0


@functools.cache
def _register_handler() -> object:
    _REGISTRY[:1].view(np.int32)[:] = _read_api_version()
    handler = compile_callback(_handle_call, "int64(int64)")
    jax.ffi.register_ffi_target("paravec", jax.ffi.pycapsule(handler.ctypes), platform="cpu")
    return handler


def _compile_kernel(make_kernel: Callable[[int], Kernel], width: int) -> int:
    name = f"{make_kernel.__name__}_{width}"
    key = zlib.crc32(name.encode()) >> 1
    with _lock:
        if key not in _compiled:
            _register_handler()
            kernel = make_kernel(width)
            kernel.__qualname__ = name  # numba names the symbol and the cache file after this
            compiled = compile_callback(kernel, "void(int64, int64, int64)")
            _REGISTRY[1 + 2 * len(_compiled) :][:2] = np.array([key, compiled.address])
            _compiled[key] = compiled
            cache.prerequisites.append(functools.partial(_compile_kernel, make_kernel, width))
    return key


def launch_kernel(
    make_kernel: Callable[[int], Kernel],
    width: int,
    thread_count: int,
    operands: Sequence[jax.Array | np.ndarray],
    results: Sequence[jax.ShapeDtypeStruct],
    in_place: bool = False,
) -> Sequence[jax.Array]:
    """Calls the kernel `make_kernel(width)`.

    With `in_place`, its first operand is also its result.
    """
    function = jax.ffi.ffi_call(
        "paravec",
        results,
        input_output_aliases={0: 0} if in_place else {},
        vmap_method="sequential",
    )
    # The kernels read raw memory, so nothing but 32 bits may reach them.
    typed = [a.astype(np.int32 if a.dtype.kind in "iu" else np.float32) for a in operands]
    return function(*typed, np.array([_compile_kernel(make_kernel, width), thread_count], np.int32))
