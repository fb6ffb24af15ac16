"""Detects a process that was forked after JAX started, in which JAX would deadlock."""

import functools
import os

from paravec_jax.errors import ParavecError


@functools.cache
def record_jax_process() -> int:
    """The id of the process that first called this. A forked process inherits the value."""
    return os.getpid()


def check_not_forked() -> None:
    """Records that this process uses JAX, and raises if its parent already did before the fork."""
    if record_jax_process() != os.getpid():
        raise ParavecError(
            "This process was forked after a model was fitted or loaded, and JAX's threads do not "
            'survive a fork. Use threads, use the "spawn" or "forkserver" start method, or load '
            "the model in each worker after the fork (in gunicorn, without --preload)."
        )
