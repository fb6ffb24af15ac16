"""The exact softmax (Le and Mikolov 2014, equation 1). Its cost grows with the vocabulary."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from paravec_jax.models.base import Inputs
from paravec_jax.objectives.base import (
    LogitObjective,
    Logits,
    Targets,
    get_output_name,
    score_rows,
    score_shared_rows,
)
from paravec_jax.sparse.products import Params


@dataclasses.dataclass(frozen=True)
class Softmax(LogitObjective):
    """`-log(exp(y[w]) / sum(exp(y)))`, where `y = b + U h`.

    With `frequency_bias`, b is initialized to the words' log frequencies and not to 0.
    """

    frequency_bias: bool = False
    uses_noise = False

    def init(self, key: PRNGKeyArray, counts: Float[Array, " v"], widths: Sequence[int]) -> Params:
        bias = jnp.log(counts / counts.sum()) if self.frequency_bias else jnp.zeros(len(counts))
        return super().init(key, counts, widths) | {"bias": bias}

    def estimate_rows_per_target(self, vocabulary_size: int, is_input_shared: bool) -> float:
        return vocabulary_size / (32 if is_input_shared else 4)  # a matrix product is cheaper

    def compute_logits(self, params: Params, inputs: Inputs, targets: Targets) -> Logits:
        all_ids = jnp.arange(len(params[get_output_name()]))
        word_logits = score_rows(params, inputs, targets.word_ids[..., None])
        return word_logits, score_shared_rows(params, inputs, all_ids)

    def compute_logit_loss(
        self, params: Params, logits: Logits, targets: Targets
    ) -> Float[Array, " t"]:
        word_logits, all_logits = logits
        log_probabilities = word_logits[..., 0] - jax.nn.logsumexp(all_logits, axis=-1)
        return -jnp.sum(targets.weights * log_probabilities, axis=1)
