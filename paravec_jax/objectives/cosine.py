"""Negative sampling on scaled cosines (Thongtan and Phienthrakul 2019)."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from paravec_jax.models.base import Inputs
from paravec_jax.objectives.base import get_output_name, pair_with_tables
from paravec_jax.objectives.negative import NegativeSampling
from paravec_jax.sparse.products import Params, take_rows

SCALE = 6.0
_EPSILON = 1e-12  # for a padding row, which is zero


@dataclasses.dataclass(frozen=True)
class CosineNegativeSampling(NegativeSampling):
    """Negative sampling with `y[w] = SCALE * cos(U[w], h)`."""

    is_spherical = True

    def make_constants(self, counts: np.ndarray, noise_probabilities: np.ndarray) -> Params:
        return {}

    def estimate_row_curvature(self, params: Params, counts: np.ndarray) -> np.ndarray:
        names = params.keys() & map(get_output_name, range(len(params)))
        squares = sum(np.einsum("vd,vd->v", params[name], params[name]) for name in sorted(names))
        return SCALE**2 * counts / counts.sum() / squares

    def _score(self, params: Params, inputs: Inputs, rows: Int[Array, "*n"]) -> Array:
        h_squares = sum(jnp.sum(h**2, axis=-1).reshape(len(h), -1, 1) for h in inputs)
        tables = (table for table, _ in pair_with_tables(params, inputs))
        u_squares = jnp.array(sum(jnp.sum(take_rows(u, rows) ** 2, -1) for u in tables), ndmin=3)
        inverse_norms = jax.lax.rsqrt(h_squares + _EPSILON) * jax.lax.rsqrt(u_squares + _EPSILON)
        return SCALE * super()._score(params, inputs, rows) * inverse_norms
