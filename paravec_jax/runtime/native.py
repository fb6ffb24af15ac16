"""numba's decorators, with a disk cache that loads without numba's compiler.

Before it looks in its cache, numba imports and registers all that it can compile, which takes a
third as long as importing JAX. Cached code needs only numba's runtime.
"""

import sys
from collections.abc import Callable
from typing import cast

import numba
from numba.core import caching, ccallback, sigutils
from numba.core.base import BaseContext
from numba.core.runtime import rtsys


class _Cache(caching.FunctionCache):
    def load_overload(self, signature: object, target_context: BaseContext) -> object:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            if overload := self._load_overload(signature, target_context):
                return overload
        # numba will compile, and reads the function's globals without resolving lazy imports.
        module = sys.modules[self._py_func.__module__]
        for name in list(vars(module)):
            getattr(module, name)
        return None


def njit[F: Callable[..., object]](**options: object) -> Callable[[F], F]:
    """`numba.njit(cache=True, **options)`."""

    def decorate(function: F) -> F:
        dispatcher = numba.njit(**options)(function)
        dispatcher._cache = _Cache(function)
        return cast(F, dispatcher)

    return decorate


def compile_callback(function: Callable[..., object], signature: str) -> ccallback.CFunc:
    """`numba.cfunc(signature, cache=True, error_model="numpy")(function)`."""
    options = {"error_model": "numpy"}
    callback = ccallback.CFunc(function, sigutils.normalize_signature(signature), {}, options)
    callback._cache = _Cache(function)
    callback.compile()
    return callback
