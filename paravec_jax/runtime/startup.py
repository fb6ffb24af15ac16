"""What a process that runs only this package's code can do to start faster."""

import atexit
import gc
import sys

# None of their modules is imported for a side effect. Those of JAX and numba are.
_LAZY_PACKAGES = {"paravec_jax", "sklearn", "scipy", "optax", "flax", "joblib"}

is_standalone = False
"""Whether no user's code can have changed what a function does, so that its name identifies it."""


def _skip_final_collections() -> None:
    if "torch" not in sys.modules:  # which would report its uncollected objects as leaks
        gc.freeze()


def declare_standalone() -> None:
    """For the command line, before it imports anything large."""
    global is_standalone
    is_standalone = True
    gc.set_threshold(2_000_000)  # the imports make many objects, and no garbage
    atexit.register(_skip_final_collections)
    if sys.version_info >= (3, 15):
        sys.set_lazy_imports_filter(
            lambda importer, *_: importer.partition(".")[0] in _LAZY_PACKAGES
        )
        sys.set_lazy_imports("all")
