"""The Deep Averaging Network (Iyyer et al. 2015)."""

import dataclasses
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from paravec_jax.models.base import init_table, init_uniform
from paravec_jax.models.segments import Segments
from paravec_jax.sparse.indexing import sum_by_index
from paravec_jax.sparse.products import Params, sum_rows


def apply_word_dropout(
    segments: Segments,
    text_count: int,
    uniforms: Float[Array, "t l"],
    rate: float | Float[Array, "t 1"],
) -> Segments:
    """Removes each word whose sample in `uniforms` is below `rate` (section 3.1).

    A text that would lose all of its words keeps them all.
    """
    kept = jnp.where(uniforms < rate, 0, segments.weights)
    is_empty = sum_by_index(kept.sum(axis=1), segments.document_indices, text_count) == 0
    weights = jnp.where(is_empty[segments.document_indices, None], segments.weights, kept)
    return segments._replace(weights=weights)


class Layers(nn.Module):
    """`z[i] = f(W[i] z[i - 1] + b[i])` (equation 4), and a score for each class."""

    hidden: tuple[int, ...]
    class_count: int
    ranking: bool
    kernel_init: nn.initializers.Initializer = nn.initializers.he_uniform()

    @nn.compact
    def __call__(self, z: Float[Array, "texts d"]) -> tuple[Array, Float[Array, "texts classes"]]:
        for depth, width in enumerate(self.hidden, 1):
            activation = nn.tanh if self.ranking and depth == len(self.hidden) else nn.relu
            z = activation(nn.Dense(width, kernel_init=self.kernel_init, name=f"hidden{depth}")(z))
        if self.ranking:  # the kernel's columns are then the answers' vectors (section 4.2)
            z *= jax.lax.rsqrt(jnp.sum(z**2, axis=-1, keepdims=True) + 1e-12)
        output = nn.Dense(
            self.class_count, use_bias=not self.ranking, kernel_init=self.kernel_init, name="scores"
        )
        return z, output(z)


@dataclasses.dataclass(frozen=True)
class DAN:
    """Pools a text's word vectors and passes them through `hidden` layers. With none it is NBOW."""

    dim: int
    hidden: tuple[int, ...]
    class_count: int
    pooling: Literal["mean", "sum", "sqrt"] = "mean"
    ranking: bool = False
    init_range: float = 0.0  # unless 0, every parameter starts uniform within it

    @property
    def layers(self) -> Layers:
        return Layers(tuple(self.hidden), self.class_count, self.ranking)

    def init(self, key: PRNGKeyArray, vocabulary_size: int) -> Params:
        """The table "embeddings", and the linen parameters "layers"."""
        embedding_key, layer_key = jax.random.split(key)
        params = {
            "embeddings": init_table(embedding_key, vocabulary_size, self.dim, norm=0.01),
            "layers": self.layers.init(layer_key, jnp.zeros((1, self.dim)))["params"],
        }
        return init_uniform(key, params, self.init_range) if self.init_range else params

    def pool(self, params: Params, segments: Segments, text_count: int) -> Float[Array, "texts d"]:
        """`z = sum(weight * v[w]) / sum(weight)` (equation 1).

        "sum" does not divide, and "sqrt" divides by `sqrt(sum(weight ** 2))`.
        """
        texts, _, token_ids, weights = segments
        total = sum_by_index(sum_rows(params["embeddings"], token_ids, weights), texts, text_count)
        if self.pooling == "sum":
            return total
        power = 1 if self.pooling == "mean" else 2
        norm = sum_by_index(jnp.sum(weights**power, axis=1, keepdims=True), texts, text_count)
        return total / jnp.where(norm > 0, norm, 1) ** (1 / power)

    def __call__(self, params: Params, segments: Segments, text_count: int) -> tuple[Array, Array]:
        """The last hidden layer and the class scores of texts that `segments` indexes from 0."""
        pooled = self.pool(params, segments, text_count)
        return self.layers.apply({"params": params["layers"]}, pooled)  # type: ignore[return-value]
