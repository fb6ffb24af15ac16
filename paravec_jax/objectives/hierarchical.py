"""The hierarchical softmax on a Huffman tree (Mikolov et al. 2013, equation 3)."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from scipy import sparse

from paravec_jax.models.base import Inputs
from paravec_jax.objectives.base import (
    LogitObjective,
    Logits,
    Targets,
    get_output_name,
    init_output_tables,
    log_sigmoid,
    pair_with_tables,
    score_rows,
)
from paravec_jax.objectives.huffman import PATH_PADDING, build_huffman_paths
from paravec_jax.sparse.products import Params, take_rows

NODE_CURVATURE = 0.2
"""The typical second derivative of `log sigmoid` in a node's logit."""


def compute_edge_log_probability(logit: Float[Array, "*n"], edge: Int[Array, "*n"]) -> Array:
    """`log sigmoid(logit)` for bit 1, `log sigmoid(-logit)` for bit 0, and 0 for padding."""
    return jnp.where(edge == PATH_PADDING, 0, log_sigmoid(jnp.where(edge & 1, logit, -logit)))


def compute_path_log_probability(
    h: Float[Array, " d"], nodes: Float[Array, "depth d"], edges: Int[Array, " depth"]
) -> Float[Array, ""]:
    """`log p(w | h) = sum over the nodes n on w's path of log sigmoid(+-u[n] . h)`."""

    def add_edge(total: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
        node, edge = step
        return total + compute_edge_log_probability(node @ h, edge), None

    return jax.lax.scan(add_edge, jnp.zeros((), h.dtype), (nodes, edges))[0]


def _scan_paths(h: Array, nodes: Array, edges: Array, targets: Targets) -> Float[Array, " t"]:
    log_probabilities = jax.vmap(jax.vmap(compute_path_log_probability))(h, nodes, edges)
    return -jnp.sum(targets.weights * log_probabilities, axis=1)


def _gather_edges(params: Params, targets: Targets) -> Int[Array, "t l depth"]:
    return jnp.take(params["paths"], targets.word_ids, axis=0, mode="clip")


@dataclasses.dataclass(frozen=True)
class HierarchicalSoftmax(LogitObjective):
    """`-log p(w | h)` of `compute_path_log_probability`.

    "scan" evaluates that definition. "vectorized" regroups its sum, to score all nodes in one
    product.
    """

    implementation: Literal["scan", "vectorized"] = "vectorized"
    uses_noise = False

    def __post_init__(self) -> None:
        if self.implementation not in ("scan", "vectorized"):
            raise ValueError(f'implementation must be "scan" or "vectorized"; got {self}.')

    def init(self, key: PRNGKeyArray, counts: Float[Array, " v"], widths: Sequence[int]) -> Params:
        return init_output_tables(len(counts) - 1, widths)

    def make_constants(self, counts: np.ndarray, noise_probabilities: np.ndarray) -> Params:
        paths = build_huffman_paths(counts)  # padding gets an empty path, in one more row
        return {"paths": np.pad(paths, ((0, 1), (0, 0)), constant_values=PATH_PADDING)}

    def compute_loss(self, params: Params, inputs: Inputs, targets: Targets) -> Float[Array, " t"]:
        if self.implementation == "vectorized":
            return super().compute_loss(params, inputs, targets)
        edges = _gather_edges(params, targets)
        nodes = [take_rows(table, edges >> 1) for table, _ in pair_with_tables(params, inputs)]
        blocks = [block.reshape(len(block), -1, block.shape[-1]) for block in inputs]
        h = [jnp.broadcast_to(block, (*edges.shape[:2], block.shape[-1])) for block in blocks]
        return _scan_paths(jnp.concatenate(h, -1), jnp.concatenate(nodes, -1), edges, targets)

    def compute_logits(self, params: Params, inputs: Inputs, targets: Targets) -> Logits:
        return (score_rows(params, inputs, _gather_edges(params, targets) >> 1, targets.packing),)

    def compute_logit_loss(
        self, params: Params, logits: Logits, targets: Targets
    ) -> Float[Array, " t"]:
        (z,), edges = logits, _gather_edges(params, targets)
        if self.implementation == "scan":  # a logit is a node of width 1, for h = 1
            return _scan_paths(jnp.ones_like(z[..., :1]), z[..., None], edges, targets)
        weights = jnp.broadcast_to(targets.weights[..., None], z.shape)
        z, edges, weights = (x.reshape(len(x), -1) for x in (z, edges, weights))  # to vectorize
        return -jnp.sum(weights * compute_edge_log_probability(z, edges), axis=1)

    def estimate_rows_per_target(self, vocabulary_size: int, is_input_shared: bool) -> float:
        return 10

    def estimate_row_curvature(self, params: Params, counts: np.ndarray) -> np.ndarray:
        paths = np.asarray(params["paths"])
        word, depth = np.nonzero(paths != PATH_PADDING)
        visits = np.bincount(paths[word, depth] >> 1, counts[word], len(params[get_output_name()]))
        return NODE_CURVATURE * visits / counts.sum()

    def project_to_output_rows(self, constants: Params, vectors: np.ndarray) -> np.ndarray:
        """A Haar transform: a node's mean is that of its children, and its row their difference.

        At `h = 0` the gradient along a path then telescopes to the word's vector less the root's.
        """
        paths = np.asarray(constants["paths"])[:-1]
        word, depth = np.nonzero(paths != PATH_PADDING)
        edge, height = paths[word, depth], np.bincount(word)[word] - depth - 1
        coefficients = (np.where(edge & 1, 1, -1) * 0.5**height).astype(np.float32)
        shape = max(1, len(vectors) - 1), len(vectors)
        return np.asarray(sparse.csr_array((coefficients, (edge >> 1, word)), shape) @ vectors)
