"""Standard streams: input that arrives line by line, and output whose reader may exit early."""

import io
import os
from collections.abc import Iterator
from typing import TextIO

from paravec_jax.data import limits
from paravec_jax.errors import ParavecError

_READ_BYTES = 2**20
_MAX_BYTES_PER_CHARACTER = 4


def iterate_line_blocks(stream: io.BufferedReader) -> Iterator[list[str]]:
    """The UTF-8 lines of `stream`. A block is all that have arrived, so none waits for the next."""
    pending, line_count, is_open = bytearray(), 0, True
    while is_open:
        pending += (chunk := stream.read1(_READ_BYTES))
        is_open = bool(chunk)
        if is_open and b"\n" not in chunk:
            if len(pending) > _MAX_BYTES_PER_CHARACTER * limits.MAX_TEXT_LENGTH:
                raise limits.make_length_error(f"Standard input, line {line_count + 1}")
            continue
        end = pending.rfind(b"\n") + 1 if is_open else len(pending)
        try:
            text = pending[:end].decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line_number = line_count + pending.count(b"\n", 0, error.start) + 1
            raise ParavecError(
                f"Standard input, line {line_number}: the bytes are not valid UTF-8. Convert "
                "them, or pass --data - with their --encoding."
            ) from error
        del pending[:end]
        if text:
            lines = text.removesuffix("\n").split("\n")
            line_count += len(lines)
            yield lines


def discard_output(stream: TextIO) -> None:
    """Points `stream` at the null device, so that later writes and the final flush succeed."""
    with open(os.devnull, "wb") as null_device:
        os.dup2(null_device.fileno(), stream.fileno())


class MessageStream:
    """Wraps a stream of progress messages. A failure to write one must not abort the command."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            discard_output(self._stream)
        return len(text)
