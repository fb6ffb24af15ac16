"""Atomic writes and directory locks."""

import contextlib
import gzip
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

import filelock

from paravec_jax.errors import ParavecError

PathLike = str | os.PathLike[str]
LOCK_NAME = ".paravec.lock"


def create_file(path: Path, compress: bool) -> BinaryIO:
    """Opens a new file for writing: `path` or, with `compress`, `path` with ".gz" appended."""
    if compress:
        return cast(BinaryIO, gzip.GzipFile(f"{path}.gz", "xb", compresslevel=6, mtime=0))
    return path.open("xb")


def find_file(path: Path) -> Path | None:
    """The file that `create_file` made for `path`, if there is one."""
    return next((p for p in (path, path.with_name(f"{path.name}.gz")) if p.exists()), None)


def open_file(path: Path) -> BinaryIO:
    """Opens the file that `create_file` made for `path`, for reading."""
    return path.open("rb") if path.exists() else cast(BinaryIO, gzip.open(f"{path}.gz"))


def sync_to_disk(path: Path) -> None:
    """Flushes the content of a file, or the entries of a directory."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def copy_permissions(source: os.stat_result, target: Path) -> None:
    """Gives `target` the mode of `source` and, where the user may, its owner and group."""
    mode = stat.S_IMODE(source.st_mode)
    if os.name == "posix":
        with contextlib.suppress(OSError):
            os.chown(target, -1, source.st_gid)
            os.chown(target, source.st_uid, -1)
        if target.stat().st_gid != source.st_gid:  # the group bits were meant for another group
            mode &= ~stat.S_IRWXG
    with contextlib.suppress(PermissionError):  # some file systems have no modes
        target.chmod(mode | stat.S_IRWXU if target.is_dir() else mode)


@contextlib.contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yields a temporary file, which replaces `path` if the block raises nothing.

    A symbolic link is followed, and a file that is replaced keeps its permissions.
    """
    target = Path(os.path.realpath(path))
    previous = path.stat() if path.exists() else None
    if not target.parent.is_dir():
        raise ParavecError(f"Cannot write {path}: the directory {target.parent} does not exist.")
    if previous and not (stat.S_ISREG(previous.st_mode) and os.access(path, os.W_OK)):
        raise ParavecError(
            f"Cannot write {path}: it is not a writable regular file. Choose another path."
        )
    temporary_path = target.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        temporary_path.touch(0o600 if previous else 0o666, exist_ok=False)
        yield temporary_path
        sync_to_disk(temporary_path)
        if previous:
            copy_permissions(previous, temporary_path)
        os.replace(temporary_path, target)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextlib.contextmanager
def lock_directory(directory: PathLike) -> Iterator[Path]:
    """Creates `directory`, and excludes other writers. Removes it if it is new and stays empty."""
    directory = Path(directory).resolve()
    is_new = not directory.exists()
    directory.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(directory / LOCK_NAME, blocking=False, is_singleton=True)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise ParavecError(
            f"Another run is writing to {directory}. Wait for it, or choose another directory."
        ) from None
    try:
        yield directory
    finally:
        if is_new and set(directory.glob("*")) == {directory / LOCK_NAME}:
            shutil.rmtree(directory, ignore_errors=True)
        lock.release()
