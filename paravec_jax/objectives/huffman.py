"""The Huffman tree of a vocabulary, as each word's path from the root."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

PATH_PADDING = np.int32(2**31 - 1)
"""Pads a path after its last edge."""


@njit(cache=True)
def _compute_parent_edges(counts: np.ndarray) -> np.ndarray:
    """The edge into each leaf, by ascending count, and then into each inner node as it is made.

    Inner nodes are made in order of weight too, so the lightest node heads one of two queues.
    """
    leaf_count = len(counts)
    weights = np.zeros(2 * leaf_count - 1, np.int64)
    edges = np.full(2 * leaf_count - 1, -1, np.int64)
    weights[:leaf_count] = counts
    leaf, inner = 0, leaf_count
    for parent in range(leaf_count, 2 * leaf_count - 1):
        for bit in range(2):
            if leaf < leaf_count and (inner == parent or weights[leaf] <= weights[inner]):
                child, leaf = leaf, leaf + 1
            else:
                child, inner = inner, inner + 1
            weights[parent] += weights[child]
            edges[child] = 2 * (2 * leaf_count - 2 - parent) + bit
    return edges


def build_huffman_paths(counts: np.ndarray) -> NDArray[np.int32]:
    """Row w lists the edges from the root, node 0, to word w. An edge is `2 * node + bit`.

    Nodes are numbered by descending weight.

    >>> paths = build_huffman_paths(np.array([5, 2, 1]))
    >>> paths.tolist() == [[1, PATH_PADDING], [0, 3], [0, 2]]
    True
    """
    order = np.argsort(counts, kind="stable")
    edges = _compute_parent_edges(counts[order].astype(np.int64))
    edge, upwards = edges[np.argsort(order)], []
    while (edge >= 0).any():
        upwards.append(edge.astype(np.int32))
        edge = np.where(edge >= 0, edges[len(edges) - 1 - np.maximum(edge, 0) // 2], -1)
    paths = np.stack(upwards or [edge.astype(np.int32)], axis=1)
    # A child is numbered after its parent.
    return np.sort(np.where(paths < 0, PATH_PADDING, paths), axis=1)
