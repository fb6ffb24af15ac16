"""Streams pretrained word vectors from GloVe, word2vec and fastText vector files."""

import contextlib
import functools
import itertools
import os
import re
import struct
from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from paravec_jax.data import files
from paravec_jax.errors import ParavecError

if TYPE_CHECKING:
    from paravec_jax.text.tokenizer import Tokenizer

Vector = NDArray[np.float32]
Entry = tuple[bytes, Callable[[], Vector]]  # a word, and a function that parses its vector

_FASTTEXT_MAGIC = struct.pack("<i", 793712314)
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_NUMBER = re.compile(rb"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)


def _count_numbers(line: bytes) -> int:
    """The number of numeric fields at the end of a line, after at least one field of its word."""
    return len(list(itertools.takewhile(_NUMBER.fullmatch, reversed(line.split()[1:]))))


def _iterate_text_entries(
    lines: Iterable[bytes], width: int, declared_count: int | None
) -> Iterator[Entry]:
    """The last `width` fields of a line are the vector, so a word may contain spaces."""
    row_count, has_width = 0, False
    for row_count, line in enumerate(filter(bytes.strip, lines), 1):
        fields = line.split()
        has_width = has_width or _count_numbers(line) == width
        if len(fields) < width + (not line[:1].isspace()):  # a word can be a space
            raise ValueError(f"row {row_count} has {len(fields) - 1} numbers; expected {width}")
        yield b" ".join(fields[:-width]), functools.partial(np.array, fields[-width:], np.float32)
    if row_count and not has_width:
        raise ValueError(f"no row has the {width} numbers that the header declares")
    if declared_count not in (None, row_count):
        raise ValueError(f"the header declares {declared_count} rows, and there are {row_count}")


def _parse_binary_vector(content: bytes) -> Vector:
    return np.frombuffer(content, np.dtype(np.float32).newbyteorder("<"))


def _iterate_binary_entries(stream: IO[bytes], width: int, declared_count: int) -> Iterator[Entry]:
    buffer, start = b"", 0
    for row_count in range(declared_count):
        while (space := buffer.find(b" ", start)) < 0 or len(buffer) < space + 1 + 4 * width:
            if not (block := stream.read(1 << 20)):
                raise ValueError(
                    f"the header declares {declared_count} rows, and there are {row_count}"
                )
            buffer, start = buffer[start:] + block, 0
        word, start = buffer[start:space].lstrip(b"\n"), space + 1 + 4 * width
        yield word, functools.partial(_parse_binary_vector, buffer[space + 1 : start])
    if (buffer[start:] + stream.read(1024)).strip():
        raise ValueError(f"it has data after the {declared_count} rows that the header declares")


def _is_text(sample: bytes, width: int) -> bool:
    """Whether the first row has its numbers as text, or the bytes are text of another shape."""
    if _count_numbers(sample.lstrip().partition(b"\n")[0]) >= width:
        return True
    return not _CONTROL_BYTE.search(sample) and sample.decode(errors="replace").count("\ufffd") < 2


def _parse_entries(stream: IO[bytes]) -> tuple[int, Iterator[Entry]]:
    first = next(filter(bytes.strip, stream), b"").removeprefix(b"\xef\xbb\xbf")
    if first.startswith(_FASTTEXT_MAGIC):
        raise ValueError("it is a complete fastText model, and its .vec file is required")
    if b"\r" in first.rstrip():
        raise ValueError("its lines end with a carriage return, and not with a line feed")
    fields = first.split()
    if len(fields) == 2 and all(map(bytes.isdigit, fields)) and int(fields[1]):
        declared_count, width, start = int(fields[0]), int(fields[1]), stream.tell()
        is_text = _is_text(stream.read(1 << 18), width)
        stream.seek(start)
        iterate_entries = _iterate_text_entries if is_text else _iterate_binary_entries
        return width, iterate_entries(stream, width, declared_count)
    if not (width := _count_numbers(first)):
        raise ValueError("its first line is not a word followed by numbers")
    return width, _iterate_text_entries(itertools.chain([first], stream), width, None)


class VectorFile:
    """A file of word vectors. The constructor reads only its width."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        with self._open() as (width, _):
            self.width = width

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[int, Iterator[Entry]]]:
        with files.open_bytes(self.path) as stream:
            try:
                yield _parse_entries(stream)
            except (ValueError, *files.READ_ERRORS) as error:
                raise ParavecError(
                    f"Cannot read {self.path}: {error}. Use a complete GloVe text file, or a "
                    "word2vec or fastText vector file."
                ) from error

    def read(
        self, tokenizer: "Tokenizer", words: Container[str], extra_word_count: int
    ) -> dict[str, Vector]:
        """The vectors of `words`, and of the file's first `extra_word_count` other tokens.

        Words are normalized by `tokenizer`. Of "the" and "The", the first in the file is used.
        """
        vectors: dict[str, Vector] = {}
        with self._open() as (_, entries):
            for spelling, parse_vector in entries:
                word = tokenizer.normalize(spelling.decode(errors="replace"))
                if word in vectors:
                    continue
                if word in words or (extra_word_count and tokenizer(word) == [word]):
                    vectors[word] = parse_vector().copy()
                    extra_word_count -= word not in words
                    if not np.isfinite(vectors[word]).all():
                        raise ValueError(f"the vector of {word!r} is not finite")
        return vectors
