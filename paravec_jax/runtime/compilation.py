"""How the loops are compiled."""

import functools
import pickle
import re
import threading
from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import PyTree

from paravec_jax.runtime import cache, startup

_COMPILER_OPTIONS: dict[str, dict[str, bool | int | str]] = {
    # The cores belong to our own threads, so XLA keeps each program on one.
    "cpu": {
        "xla_cpu_multi_thread_eigen": False,
        "xla_cpu_prefer_vector_width": 512,
        "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
        "xla_cpu_enable_concurrency_optimized_scheduler": False,
        # YNNPACK is the fastest at matrix products, and several times slower than a loop at sums.
        "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    },
    # Autotuning takes seconds per matrix product, and its choice, which affects rounding, depends
    # on timings. Without it, cuBLAS chooses by shape alone.
    "gpu": {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False},
}
# The text of a program lacks the values of its large constants, and the code of its callbacks.
_EXTERNAL_STATE = re.compile(r"jax\.const|callback")
_LOOKUP_LOCK = threading.Lock()


@functools.cache
def get_compiler_options() -> dict[str, bool | int | str] | None:
    """The options for the default device, or None if this XLA has renamed one of them."""
    options = _COMPILER_OPTIONS.get(jax.default_backend())
    try:
        jax.jit(lambda: 0, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:
        return None
    return options


def _square_matrix(matrix: jax.Array) -> jax.Array:
    return matrix @ matrix


def warm_up_accelerator() -> None:
    """Starts the driver, the compiler and the matrix library, which take seconds on first use."""
    jit_cached(_square_matrix)(np.ones((128, 128), np.float32)).block_until_ready()


type _Signature = tuple[object, tuple[object, ...], jax.sharding.Sharding | None]


def _get_signature(args: PyTree) -> _Signature:
    leaves, structure = jax.tree.flatten(args)
    shapes = tuple([(x.shape, x.dtype) for x in leaves])
    return structure, shapes, getattr(leaves[0], "sharding", None)


class Program[Result]:
    """A function of arrays, compiled once for each set of shapes and kept on disk.

    It runs on the device of its first array. Threads that call it together wait for one of them to
    compile it.
    """

    def __init__(self, function: Callable[..., Result], donate: bool) -> None:
        def call_in_32_bits(*args: PyTree) -> Result:  # whatever the calling program has set
            with jax.enable_x64(False):
                return function(*args)

        self._function, self._donate, self._lock = function, donate, threading.Lock()
        self.lower = jax.jit(call_in_32_bits, donate_argnums=(0,) if donate else ()).lower
        self._compiled: dict[_Signature, jax.stages.Compiled] = {}

    def _load(self, args: PyTree) -> tuple[str | None, jax.stages.Compiled | None]:
        """The program's key on disk, if it can be stored, and the program, if it is there."""
        structure, shapes, sharding = _get_signature(args)
        device, *others = sharding.device_set if sharding else jax.local_devices()[:1]
        if others:
            return None, None
        if startup.is_standalone:
            code: object = pickle.dumps(self._function)
        else:
            lowered = self.lower(*args)
            code = text, _ = lowered.as_text(), lowered.out_tree
            if _EXTERNAL_STATE.search(text):
                return None, None
        key = cache.compute_key(code, self._donate, structure, shapes, device.id)
        return key, cache.load_program(key, device)

    def _compile_and_store(self, key: str | None, args: PyTree) -> jax.stages.Compiled:
        compiled = self.lower(*args).compile(get_compiler_options())
        if key:
            cache.store_program(key, compiled)
        return compiled

    def _get_compiled(self, args: PyTree) -> jax.stages.Compiled:
        if compiled := self._compiled.get(signature := _get_signature(args)):
            return compiled
        with self._lock:
            if signature not in self._compiled:
                key, compiled = self._load(args)
                self._compiled[signature] = compiled or self._compile_and_store(key, args)
        return self._compiled[signature]

    def get_output_shapes(self, *args: PyTree) -> PyTree:
        """`jax.eval_shape`, which compiles nothing."""
        signature = _get_signature(args)
        if startup.is_standalone and (compiled := self._load(args)[1]):
            self._compiled[signature] = compiled
        return (self._compiled.get(signature) or self.lower(*args)).out_info

    def compile(self, *args: PyTree) -> int:
        """Compiles for arguments of these shapes. Returns the bytes of the temporaries."""
        statistics = self._get_compiled(args).memory_analysis()
        return statistics.temp_size_in_bytes if statistics else 0

    def __call__(self, *args: PyTree) -> Result:
        return self._get_compiled(args)(*args)


_get_program = functools.lru_cache(maxsize=64)(Program)


def jit_cached[Result](function: Callable[..., Result], *, donate: bool = False) -> Program[Result]:
    """`jax.jit(function)`, shared by equal functions. `donate` donates the first argument."""
    with _LOOKUP_LOCK:
        return _get_program(function, donate)


def to_abstract(tree: PyTree, device: jax.Device) -> PyTree:
    """The shapes of `tree` on `device`, to compile for before the arrays exist."""
    sharding = jax.device_put(np.float32(0), device).sharding
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), tree)
