"""Splits a class's score among the tokens of a text."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree
from numpy.typing import NDArray

from paravec_jax.batching.segments import grow_capacity
from paravec_jax.inference.predictor import Predictor
from paravec_jax.models.dan import DAN
from paravec_jax.models.segments import Segments
from paravec_jax.runtime.compilation import jit_cached
from paravec_jax.text.corpus import Corpus
from paravec_jax.text.features import split_unknown_tokens
from paravec_jax.text.index import UNKNOWN
from paravec_jax.text.subwords import SubwordVocabulary
from paravec_jax.text.tokenizer import Tokens
from paravec_jax.text.vocabulary import Vocabulary

_MIN_CAPACITY = 256  # features


@dataclasses.dataclass(frozen=True)
class _ContributionProgram:
    """Each row times the gradient of `direction . scores` with respect to that row."""

    model: DAN

    def __call__(
        self, layers: PyTree, rows: Float[Array, "n d"], weights: Array, direction: Array
    ) -> Float[Array, " n"]:
        zero = jnp.zeros(1, jnp.int32)
        segments = Segments(zero, zero, jnp.arange(len(rows))[None], weights[None])

        def compute_score(rows: Array) -> Array:
            _, scores = self.model({"embeddings": rows, "layers": layers}, segments, 1)
            return scores[0] @ direction

        with jax.default_matmul_precision("highest"):
            return jnp.sum(jax.grad(compute_score)(rows) * rows, axis=1)


def compute_feature_contributions(
    predictor: Predictor, features: Corpus, direction: np.ndarray
) -> NDArray[np.float32]:
    """What each of one text's `features` adds to `direction . scores`.

    Without hidden layers the sum is exact. With them, it holds for the text's active units.
    """
    count = len(features.ids)
    padding = 0, grow_capacity(_MIN_CAPACITY, count) - count
    weights = predictor.word_weights[features.ids]
    weights = weights if features.counts is None else weights * features.counts
    rows = np.asarray(predictor.params["embeddings"])[np.pad(features.ids, padding)]
    contributions = jit_cached(_ContributionProgram(predictor.model))(
        predictor.params["layers"], rows, np.pad(weights, padding), direction.astype(np.float32)
    )
    return np.asarray(contributions)[:count]


def distribute_to_tokens(
    feature_ids: NDArray[np.int32],
    contributions: NDArray[np.float32],
    vocabulary: Vocabulary,
    subwords: SubwordVocabulary | None,
    tokens: Corpus,
    scanned: Tokens,
) -> NDArray[np.float64]:
    """Divides each feature's contribution evenly among the tokens of its occurrences."""
    all_ids, all_positions = [], []
    for last_offset, ids in enumerate(vocabulary.iterate_ngram_ids(tokens)):
        ends = np.flatnonzero(ids != UNKNOWN)
        all_ids += [ids[ends]] * (last_offset + 1)
        all_positions += [ends - offset for offset in range(last_offset + 1)]
    if subwords:
        positions, parts = split_unknown_tokens(subwords, tokens, scanned)
        all_ids.append(parts.ids + len(vocabulary))
        all_positions.append(np.repeat(positions, parts.lengths))
    distinct_ids, indices, counts = np.unique(
        np.concatenate(all_ids), return_inverse=True, return_counts=True
    )
    totals = np.bincount(np.searchsorted(distinct_ids, feature_ids), contributions, len(counts))
    shares = (totals / counts)[indices]
    return np.bincount(np.concatenate(all_positions), shares, len(tokens.ids)).astype(float)
