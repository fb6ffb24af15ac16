"""Opens a file, which may be compressed, as bytes or as text."""

import bz2
import codecs
import contextlib
import functools
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from paravec_jax.data import detection, limits
from paravec_jax.errors import ParavecError

READ_ERRORS = (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)

_DECOMPRESSORS = {".gz": gzip.GzipFile, ".bz2": bz2.BZ2File, ".xz": lzma.LZMAFile}
_SYSTEM_FILE_NAMES = ("__macosx", "thumbs.db", "desktop.ini", "_success")
_BYTE_ORDER_MARK = "\ufeff"
_HEAD_LENGTH = 1 << 20  # characters


def is_hidden_or_system_file(relative_path: str) -> bool:
    """Whether a path is hidden, or was created by a file manager or by Spark."""
    parts = Path(relative_path.lower()).parts
    return any(part.startswith(".") or part in _SYSTEM_FILE_NAMES for part in parts)


def list_files(directory: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The visible files under `directory`, sorted. Symbolic links are followed."""
    if directory.resolve() in ancestors:
        raise ParavecError(f"{directory} links to a directory that contains it. Remove the link.")
    for path in sorted(directory.iterdir()):
        if is_hidden_or_system_file(path.name):
            continue
        if path.is_dir():
            yield from list_files(path, ancestors | {directory.resolve()})
        elif path.is_file():
            yield path
        elif path.is_symlink():
            raise ParavecError(f"{path} links to {path.readlink()}, which is no file. Remove it.")


def _get_only_member(archive: zipfile.ZipFile) -> str:
    names = [n for n in archive.namelist() if not (n.endswith("/") or is_hidden_or_system_file(n))]
    if len(names) != 1:
        raise ParavecError(
            f"{archive.filename} contains {len(names)} files. Extract it, and pass one file or "
            "the directory."
        )
    return names[0]


def get_extension(path: Path) -> str:
    """The file's extension in lower case, ignoring the extension of its compression."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            return Path(_get_only_member(archive)).suffix.lower()
    return (path.with_suffix("") if path.suffix.lower() in _DECOMPRESSORS else path).suffix.lower()


def open_bytes(path: Path) -> IO[bytes]:
    """The file's content, decompressed."""
    if not path.exists():
        raise ParavecError(f"There is no file {path}. Check the path.")
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:  # an open member keeps the archive's file open
            return archive.open(_get_only_member(archive))
    decompressor = _DECOMPRESSORS.get(path.suffix.lower())
    return cast(IO[bytes], decompressor(path)) if decompressor else path.open("rb")


class TextFile:
    """A file that is decoded strictly, in `encoding` or else in the detected encoding."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        if encoding is None:
            with open_bytes(path) as stream:
                encoding = detection.detect_encoding(stream)
        try:
            "a".encode(encoding)
        except LookupError:
            raise ParavecError(f"--encoding {encoding} is unknown. Try utf-8 or cp1252.") from None
        self.path, self.encoding = path, encoding

    def _find_undecodable_line(self) -> int:
        decoder, line_number = codecs.getincrementaldecoder(self.encoding)(), 1
        with open_bytes(self.path) as stream, contextlib.suppress(UnicodeError):
            for line in stream:
                line_number += decoder.decode(line).count("\n")
        return line_number

    @contextlib.contextmanager
    def _open(self, newline: str | None) -> Iterator[IO[str]]:
        try:
            with io.TextIOWrapper(open_bytes(self.path), self.encoding, newline=newline) as stream:
                yield stream
        except UnicodeError as error:
            raise ParavecError(
                f"{self.path}, line {self._find_undecodable_line()}: the bytes are not valid "
                f"{self.encoding}. Pass the file's --encoding, such as cp1252, or correct the line."
            ) from error

    def read(self, max_length: int = -1, newline: str | None = None) -> str:
        """The text, up to `max_length` characters. `newline` is as in `open`."""
        with self._open(newline) as stream:
            return stream.read(max_length).removeprefix(_BYTE_ORDER_MARK)

    @functools.cached_property
    def head(self) -> str:
        """The start of the text, from which the format is detected."""
        head = self.read(_HEAD_LENGTH, newline="")
        if "\0" in head[:4]:
            raise ParavecError(
                f"{self.path}, line 1: the text has NUL characters. Pass its --encoding, such as "
                "utf-16-le, or its --data_format."
            )
        return head if len(head) < _HEAD_LENGTH - 1 else head.rpartition("\n")[0] or head

    @property
    def newline(self) -> str:
        """A carriage return ends a line only in a file without line feeds."""
        return "\r" if "\r" in self.head and "\n" not in self.head else "\n"

    def iterate_lines(self, newline: str | None = None, is_limited: bool = True) -> Iterator[str]:
        """The lines with their terminators. A line over the text limit raises, if `is_limited`."""
        max_length = limits.MAX_TEXT_LENGTH + len("\ufeff\r\n") + 1 if is_limited else -1
        with self._open(self.newline if newline is None else newline) as stream:
            lines = iter(functools.partial(stream.readline, max_length), "")
            for line_number, line in enumerate(lines, 1):
                if len(line) == max_length:
                    raise limits.make_length_error(f"{self.path}, line {line_number}")
                yield line.removeprefix(_BYTE_ORDER_MARK)  # concatenated files have several
