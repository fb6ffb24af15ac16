"""The losses of a classifier, for each text. `targets` has a 1 for each of a text's classes."""

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

Scores = Float[Array, "*texts classes"]


def cross_entropy(scores: Scores, targets: Scores) -> Float[Array, "*texts"]:
    """`-sum(targets * log softmax(scores))` (Iyyer et al. 2015, equations 2 and 3)."""
    return optax.softmax_cross_entropy(scores, targets)


def binary_cross_entropy(scores: Scores, targets: Scores) -> Float[Array, "*texts"]:
    """An independent decision for each class, where a text can have several."""
    return optax.sigmoid_binary_cross_entropy(scores, targets).sum(axis=-1)


def margin_ranking(scores: Scores, targets: Scores) -> Float[Array, "*texts"]:
    """`sum over wrong answers of max(0, 1 - correct score + wrong score)` (their section 4.2)."""
    correct = jnp.sum(targets * scores, axis=-1, keepdims=True)
    return jnp.sum((1 - targets) * jnp.maximum(0, 1 - correct + scores), axis=-1)
