"""The JAX key of a seed."""

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray


def make_key(seed: int | Array) -> PRNGKeyArray:
    """The key from which an estimator with this `seed` initializes its parameters.

    It is a Philox key: on a CPU that compiles and runs 4 times faster than JAX's default generator.
    """
    return jax.random.key(
        np.uint32(seed % 2**32) if isinstance(seed, int) else seed, impl="philox2x32"
    )
