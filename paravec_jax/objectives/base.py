"""What an objective must provide, and the output layer that all of them share."""

import abc
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from paravec_jax.models.base import Inputs
from paravec_jax.sparse.indexing import gather_by_index
from paravec_jax.sparse.products import Packing, Params, dot_rows, dot_shared_rows

type Logits = tuple[Float[Array, "t #l n"], ...]


def get_output_name(block_index: int = 0) -> str:
    """The name in `Params` of the columns of U that multiply one block of h."""
    return f"output{block_index}"


class Targets(NamedTuple):
    """The words to predict, in segments."""

    word_ids: Int[Array, "t l"]
    weights: Float[Array, "t l"]
    start_positions: Int[Array, " t"]  # of each segment in its document
    noise_ids: Int[Array, " k"]  # samples of the noise distribution, which all segments share
    is_input_shared: bool  # whether the words of a segment all have the same h
    packing: Packing | None = None  # of the words' Huffman paths


class Objective(abc.ABC):
    """A frozen dataclass that derives from this can score every model."""

    uses_noise = True
    """Whether it reads `Targets.noise_ids`."""
    is_spherical = False
    """Whether only the directions of h and of U's rows count. Then none is initialized to zero."""

    def init(self, key: PRNGKeyArray, counts: Float[Array, " v"], widths: Sequence[int]) -> Params:
        """The trained parameters, for blocks of h of these `widths`: a zero row of U per word."""
        return init_output_tables(len(counts), widths)

    def make_constants(self, counts: np.ndarray, noise_probabilities: np.ndarray) -> Params:
        """The arrays that are not trained, such as a tree."""
        return {}

    def estimate_rows_per_target(self, vocabulary_size: int, is_input_shared: bool) -> float:
        """About how many rows of U a target reads, from which the batch size is chosen."""
        return 1 if is_input_shared else 6

    @abc.abstractmethod
    def compute_loss(self, params: Params, inputs: Inputs, targets: Targets) -> Float[Array, " t"]:
        """The loss of each segment: the sum of its words' losses, times `targets.weights`."""


class LogitObjective(Objective):
    """An objective in two stages: logits, and a loss of those.

    Unless it `is_spherical`, the logits must be linear in h but for a parameter named "bias", and
    the loss convex in them. The inference solver and the SVD initialization rely on that.
    """

    @abc.abstractmethod
    def compute_logits(self, params: Params, inputs: Inputs, targets: Targets) -> Logits:
        """Every score that the loss depends on."""

    @abc.abstractmethod
    def compute_logit_loss(self, params: Params, logits: Logits, targets: Targets) -> Array:
        """The loss of each segment."""

    def compute_loss(self, params: Params, inputs: Inputs, targets: Targets) -> Float[Array, " t"]:
        return self.compute_logit_loss(
            params, self.compute_logits(params, inputs, targets), targets
        )

    def estimate_row_curvature(self, params: Params, counts: np.ndarray) -> np.ndarray:
        """For each row of U, the typical second derivative of a word's loss in that row's logit."""
        return counts / counts.sum()

    def project_to_output_rows(self, constants: Params, vectors: np.ndarray) -> np.ndarray:
        """The U for which each word's gradient at `h = 0` points along its row of `vectors`."""
        return vectors


@jax.custom_jvp
def log_sigmoid(z: Array) -> Array:
    """`jax.nn.log_sigmoid` without its `log1p`, which XLA does not vectorize on a CPU."""
    return jnp.minimum(z, 0) - jnp.log(1 + jnp.exp(-jnp.abs(z)))


log_sigmoid.defjvps(lambda dz, _, z: dz * jax.nn.sigmoid(-z))


def init_output_tables(row_count: int, widths: Sequence[int]) -> Params:
    """The paper's U, as a table of zeros for each block of h."""
    return {get_output_name(i): jnp.zeros((max(row_count, 1), w)) for i, w in enumerate(widths)}


def pair_with_tables(params: Params, inputs: Inputs) -> list[tuple[Array, Array]]:
    """Each block of U, beside its block of h."""
    return [(params[get_output_name(i)], block) for i, block in enumerate(inputs)]


def _gather_bias(params: Params, rows: Int[Array, "*n"]) -> Float[Array, "*n"]:
    return gather_by_index(params["bias"], rows) if "bias" in params else jnp.zeros(rows.shape)


def score_rows(
    params: Params, inputs: Inputs, rows: Int[Array, "t l n"], packing: Packing | None = None
) -> Float[Array, "t l n"]:
    """`b[row] + U[row] . h`, with rows listed for each target."""
    products = (dot_rows(u, rows, h, packing) for u, h in pair_with_tables(params, inputs))
    return sum(products, _gather_bias(params, rows))


def score_shared_rows(
    params: Params, inputs: Inputs, rows: Int[Array, " n"]
) -> Float[Array, "t #l n"]:
    """`b[row] + U[row] . h`, with the same rows for every target: a matrix product."""
    products = (dot_shared_rows(u, rows, h) for u, h in pair_with_tables(params, inputs))
    bias = _gather_bias(params, rows)[None, None]
    return sum((z.reshape(len(z), -1, len(rows)) for z in products), bias)
