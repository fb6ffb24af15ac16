"""PV-DM, the distributed memory model (Le and Mikolov 2014, section 2.2)."""

import dataclasses
from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from paravec_jax.models.base import Inputs, Model, init_table
from paravec_jax.sparse.products import Params, take_rows


def slice_contexts(segments: Array, left: int, right: int) -> list[Array]:
    """`segments` shifted to each context position: `left` before a target, `right` after it."""
    length = segments.shape[1] - left - right
    return [segments[:, i : i + length] for i in range(left + 1 + right) if i != left]


@dataclasses.dataclass(frozen=True)
class DM(Model):
    """`h(p, w[t - k], ..., w[t - 1])` of the paper's equation 1: a concatenation, mean or sum.

    `window` counts the context words on a side. Without `paragraph` this is the word-vector model
    of section 2.1.
    """

    dim: int
    window: int
    combine: Literal["concat", "mean", "sum"] = "concat"
    context: Literal["left", "both"] = "left"
    paragraph: bool = True

    def __post_init__(self) -> None:
        if self.combine not in ("concat", "mean", "sum") or self.context not in ("left", "both"):
            raise ValueError(
                f"combine must be concat, mean or sum, and context left or both; got {self}."
            )

    @property
    def context_sizes(self) -> tuple[int, int]:
        return self.window, self.window if self.context == "both" else 0

    @property
    def input_coefficient(self) -> float:
        """The factor on each vector in h."""
        return 1 / (sum(self.context_sizes) + self.paragraph) if self.combine == "mean" else 1.0

    @property
    def paragraph_coefficient(self) -> float:
        return self.input_coefficient * self.paragraph

    def init(self, key: PRNGKeyArray, vocabulary_size: int) -> Params:
        return {"words": init_table(key, vocabulary_size + 1, self.dim)}  # the last row is NULL

    def __call__(
        self, params: Params, paragraphs: Float[Array, "t d"], token_ids: Int[Array, "t l+context"]
    ) -> Inputs:
        token_ids = jnp.minimum(token_ids, len(params["words"]) - 1)  # padding is the NULL word
        if self.combine == "concat":
            context = jnp.stack(slice_contexts(token_ids, *self.context_sizes), axis=-1)
            words = take_rows(params["words"], context).reshape(*context.shape[:2], -1)
            return (paragraphs, words) if self.paragraph else (words,)
        # Adjacent targets share most of their context, so each word is fetched once.
        words, window = take_rows(params["words"], token_ids), self.window
        sums = jax.lax.reduce_window(words, 0.0, jax.lax.add, (1, window, 1), (1, 1, 1), "VALID")
        left, right = sums[:, : -1 - self.context_sizes[1]], sums[:, window + 1 :]
        h = left + right if self.context == "both" else left
        return (self.input_coefficient * (h + paragraphs[:, None] if self.paragraph else h),)
