"""The input of the vector writers."""

from collections.abc import Sequence
from typing import NamedTuple

from paravec_jax.search.cosine import Vectors

_MAX_EXCERPT_LENGTH = 300  # characters


class Block(NamedTuple):
    """Consecutive rows. Only the projector and the map use texts and labels, which may be None."""

    ids: Sequence[object]
    vectors: Vectors
    texts: Sequence[object]
    labels: Sequence[object]


def excerpt(value: object) -> str:
    """Truncates a text, a token list or a label to one short line."""
    if isinstance(value, list | tuple):
        value = " ".join(map(str, value[:_MAX_EXCERPT_LENGTH]))
    text = " ".join(("" if value is None else str(value))[: 4 * _MAX_EXCERPT_LENGTH].split())
    return text if len(text) <= _MAX_EXCERPT_LENGTH else text[:_MAX_EXCERPT_LENGTH] + "…"
