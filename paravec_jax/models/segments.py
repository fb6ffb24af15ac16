"""The fixed-shape form in which models see documents."""

from typing import NamedTuple

from jaxtyping import Array, Float, Int


class Segments(NamedTuple):
    """t runs of up to l tokens, each from one document.

    Beyond the ends of its document a segment holds `PAD`, at weight 0. An empty segment's document
    index is past the end of any table.
    """

    document_indices: Int[Array, "*t"]
    start_positions: Int[Array, "*t"]  # of each segment in its document
    token_ids: Int[Array, "*t l+context"]  # with the model's context tokens on either side
    weights: Float[Array, "*t l"]
