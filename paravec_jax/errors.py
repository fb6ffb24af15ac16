"""The errors and warnings that are meant for users. Each names a cause and a remedy."""

import difflib
from collections.abc import Iterable


class ParavecError(ValueError):
    """Something is wrong with the input, the options or a model directory."""


class DivergenceError(ParavecError):
    """Training blew up."""


class UnknownTextWarning(UserWarning):
    """Some texts hold no word that the model knows."""


def format_suggestion(name: object, known: Iterable[str]) -> str:
    """A sentence that names the likeliest of the known names, or all of them."""
    close = difflib.get_close_matches(str(name), known := list(known), 1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(known)}."
