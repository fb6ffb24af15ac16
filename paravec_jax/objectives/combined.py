"""Negative sampling plus the hierarchical softmax, which gensim trains if given only `hs=1`."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from paravec_jax.models.base import Inputs
from paravec_jax.objectives.base import Logits, Targets
from paravec_jax.objectives.hierarchical import HierarchicalSoftmax
from paravec_jax.objectives.negative import NegativeSampling
from paravec_jax.sparse.products import Params

_TREE = HierarchicalSoftmax()


@dataclasses.dataclass(frozen=True)
class NegativeSamplingWithHierarchicalSoftmax(NegativeSampling):
    """For the inference of converted models. U has the words' rows, and then the tree's nodes."""

    def estimate_row_curvature(self, params: Params, counts: np.ndarray) -> np.ndarray:
        padded = np.pad(counts, (0, len(params["bias"]) - len(counts)))
        return super().estimate_row_curvature(params, padded) + _TREE.estimate_row_curvature(
            params, counts
        )

    def compute_logits(self, params: Params, inputs: Inputs, targets: Targets) -> Logits:
        # Padding scores the row after the words', which bounds the solver's step in stored models.
        targets = targets._replace(word_ids=jnp.minimum(targets.word_ids, len(params["paths"]) - 1))
        sampled = super().compute_logits(params, inputs, targets)
        return sampled + _TREE.compute_logits(params, inputs, targets)

    def compute_logit_loss(
        self, params: Params, logits: Logits, targets: Targets
    ) -> Float[Array, " t"]:
        sampled = super().compute_logit_loss(params, logits[:-1], targets)
        return sampled + _TREE.compute_logit_loss(params, logits[-1:], targets)
