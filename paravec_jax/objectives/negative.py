"""Negative sampling (Mikolov et al. 2013, equation 4)."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from paravec_jax.models.base import Inputs
from paravec_jax.objectives.base import (
    LogitObjective,
    Logits,
    Targets,
    log_sigmoid,
    score_rows,
    score_shared_rows,
)
from paravec_jax.sparse.products import Params


@dataclasses.dataclass(frozen=True)
class NegativeSampling(LogitObjective):
    """`-log sigmoid(y[w]) - negatives * E[log sigmoid(-y[noise])]`, where `y = b + U h`.

    word2vec has no b. With `frequency_bias` it is a constant at its optimum for `h = 0`, as in
    noise-contrastive estimation, so no steps or dimensions are spent on the words' frequencies.

    Words that share their h also share the expectation, which is taken over all of the batch's
    noise words. A word with its own h takes `sample_count` of them, by default `negatives`.
    """

    negatives: int = 5
    frequency_bias: bool = False
    sample_count: int | None = None

    def make_constants(self, counts: np.ndarray, noise_probabilities: np.ndarray) -> Params:
        odds = counts / counts.sum() / (self.negatives * noise_probabilities)
        return {"bias": np.log(odds).astype(np.float32)} if self.frequency_bias else {}

    def estimate_rows_per_target(self, vocabulary_size: int, is_input_shared: bool) -> float:
        return 1 if is_input_shared else 1 + self.negatives

    def estimate_row_curvature(self, params: Params, counts: np.ndarray) -> np.ndarray:
        return counts / counts.sum() / (1 + np.exp(params.get("bias", 0)))

    def _score(self, params: Params, inputs: Inputs, rows: Int[Array, "*n"]) -> Array:
        return (
            score_shared_rows(params, inputs, rows)
            if rows.ndim == 1
            else score_rows(params, inputs, rows)
        )

    def compute_logits(self, params: Params, inputs: Inputs, targets: Targets) -> Logits:
        word_ids, noise_ids = targets.word_ids[..., None], jnp.asarray(targets.noise_ids)
        if targets.is_input_shared:
            return self._score(params, inputs, word_ids), self._score(params, inputs, noise_ids)
        count = self.sample_count or self.negatives
        indices = (
            targets.start_positions[:, None] * count + jnp.arange(word_ids.shape[1] * count)[None]
        )
        noise_ids = noise_ids[indices % len(noise_ids)].reshape(*targets.word_ids.shape, count)
        logits = self._score(params, inputs, jnp.concatenate([word_ids, noise_ids], axis=-1))
        return logits[..., :1], logits[..., 1:]

    def compute_logit_loss(
        self, params: Params, logits: Logits, targets: Targets
    ) -> Float[Array, " t"]:
        word_logits, noise_logits = logits
        positive_term = log_sigmoid(word_logits[..., 0])
        negative_term = self.negatives * log_sigmoid(-noise_logits).mean(axis=-1)
        return -jnp.sum(targets.weights * (positive_term + negative_term), axis=1)
