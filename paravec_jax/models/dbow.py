"""PV-DBOW, the distributed bag of words (Le and Mikolov 2014, section 2.3)."""

import dataclasses

from jaxtyping import Array, Float, Int

from paravec_jax.models.base import Inputs, Model
from paravec_jax.sparse.products import Params


@dataclasses.dataclass(frozen=True)
class DBOW(Model):
    """`h = p`: every word of a paragraph is predicted from the paragraph vector alone."""

    dim: int
    paragraph_coefficient = 1.0

    def __call__(
        self, params: Params, paragraphs: Float[Array, "t d"], token_ids: Int[Array, "t l"]
    ) -> Inputs:
        return (paragraphs,)
