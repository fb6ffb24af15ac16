"""Factors on a named optimizer's learning rate, by parameter and by row."""

import numpy as np

from paravec_jax.models.base import Model
from paravec_jax.models.dm import DM
from paravec_jax.objectives.base import get_output_name
from paravec_jax.objectives.hierarchical import NODE_CURVATURE

SGD_BATCH_SIZE = 64
"""SGD's step on a frequent row grows with the batch. Up to this many words it is stable."""


def compute_rate_multipliers(model: Model, context_rate: float | None) -> dict[str, float]:
    """As in word2vec, each vector in a mean receives the whole gradient of h.

    With a `context_rate`, all context words together move h that many times as fast as the
    paragraph vector does. At word2vec's rates they explain the text before it can.
    """
    if not isinstance(model, DM):
        return {}
    if model.combine == "concat":
        return dict.fromkeys(["words", get_output_name(1)], context_rate or 1.0)
    undivided = 1 / model.input_coefficient
    word_fraction = (
        context_rate / sum(model.context_sizes) if context_rate and model.paragraph else 1
    )
    return {"paragraphs": undivided, "words": undivided * word_fraction}


def compute_row_multipliers(visit_frequencies: np.ndarray, batch_size: int) -> np.ndarray:
    """For SGD on batches above `SGD_BATCH_SIZE`, given each row's visits per target word.

    A row that a batch is expected to visit more often than that steps as if it had that many
    visits.
    """
    return (SGD_BATCH_SIZE / np.maximum(batch_size * visit_frequencies, SGD_BATCH_SIZE)).astype(
        np.float32
    )


def estimate_visit_frequencies(row_curvatures: np.ndarray) -> np.ndarray:
    """The visits per target word that would give a Huffman node these curvatures."""
    return row_curvatures / NODE_CURVATURE
