"""What a paragraph model must provide."""

import abc

import jax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from paravec_jax.sparse.products import Params

type Inputs = tuple[Array, ...]
"""The vector h, as blocks that stand for their concatenation and are never copied together.

A block is `[t, d]` if a segment's words all share it, and `[t, l, d]` if each has its own.
"""


class Model(abc.ABC):
    """A frozen dataclass that derives from this trains and infers with every objective."""

    dim: int
    """The width of a paragraph vector."""

    @property
    def context_sizes(self) -> tuple[int, int]:
        """How many tokens it reads before and after a target."""
        return 0, 0

    @property
    def is_bag(self) -> bool:
        """Without context, word order plays no part, and a text comes as its distinct words."""
        return tuple(self.context_sizes) == (0, 0)

    @property
    def paragraph_coefficient(self) -> float | None:
        """c, if the first block of h is `c * p` plus other terms, and no other block has p.

        None, the default, assumes nothing of h. 0 means that the model has no paragraph vectors.
        """
        return None

    def init(self, key: PRNGKeyArray, vocabulary_size: int) -> Params:
        """The parameters that all paragraphs share, on the input side."""
        return {}

    @abc.abstractmethod
    def __call__(
        self, params: Params, paragraphs: Float[Array, "t d"], token_ids: Int[Array, "t l+context"]
    ) -> Inputs:
        """The h from which each of the l target words is predicted."""


def init_table(key: PRNGKeyArray, row_count: int, dim: int, norm: float | None = None) -> Array:
    """Uniform rows of about this `norm` or, by default, between `-1 / dim` and `1 / dim`."""
    limit = 1 / dim if norm is None else (3 / dim) ** 0.5 * norm
    return jax.random.uniform(key, (row_count, dim), minval=-limit, maxval=limit)


def init_uniform(key: PRNGKeyArray, params: Params, limit: float) -> Params:
    """Arrays of the shapes of `params`, uniform between `-limit` and `limit`."""
    leaves, structure = jax.tree.flatten(params)
    pairs = zip(jax.random.split(key, len(leaves)), leaves, strict=True)
    samples = (jax.random.uniform(k, x.shape, minval=-limit, maxval=limit) for k, x in pairs)
    return jax.tree.unflatten(structure, samples)
