"""The limits on input size."""

from paravec_jax.errors import ParavecError

MAX_TEXT_COUNT = 2_000_000_000  # a document index has 32 bits
MAX_TEXT_LENGTH = 200_000_000  # characters; tokenization takes about 30 bytes for each


def make_length_error(location: str) -> ParavecError:
    """The error for a text of more than `MAX_TEXT_LENGTH` characters."""
    return ParavecError(
        f"{location} exceeds the limit of {MAX_TEXT_LENGTH:,} characters in one text. "
        "Split it, or check that the file has one document on each line."
    )


def check_text_count(text_count: int) -> None:
    """Raises `ParavecError` for more than `MAX_TEXT_COUNT` texts."""
    if text_count > MAX_TEXT_COUNT:
        raise ParavecError(f"The limit is {MAX_TEXT_COUNT:,} texts in one call. Pass fewer.")
