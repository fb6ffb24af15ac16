"""`model.json`, which names a model's data directory and holds the checksum of every file."""

import json
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from paravec_jax.errors import ParavecError
from paravec_jax.storage.files import PathLike, find_file

FORMAT_NAME, FORMAT_VERSION = "paravec", 2
MANIFEST_NAME, LISTS_NAME = "model.json", "lists.json"
_DATA_DIRECTORY_NAME = re.compile(r"data-[0-9a-f]{32}")

JsonObject = dict[str, Any]
"""Parsed JSON, whose value types only the caller knows."""


def _make_corruption_error(directory: Path, cause: str) -> ParavecError:
    return ParavecError(f"The model in {directory} is damaged: {cause}. Copy it again, or retrain.")


def parse_manifest(directory: Path) -> JsonObject | None:
    """The manifest in `directory`, unverified, or None if there is none."""
    try:
        manifest = json.loads((directory / MANIFEST_NAME).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    is_manifest = isinstance(manifest, dict) and manifest.get("format") == FORMAT_NAME
    return manifest if is_manifest else None


def has_model(directory: Path) -> bool:
    """Whether a save to `directory` has completed."""
    return parse_manifest(directory) is not None


def list_data_directories(directory: Path) -> list[Path]:
    """The current data directory, and those of unfinished saves."""
    return [path for path in directory.glob("data-*") if _DATA_DIRECTORY_NAME.fullmatch(path.name)]


def _compute_file_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _compute_manifest_checksum(manifest: JsonObject) -> int:
    return zlib.crc32(json.dumps(manifest | {"seal": None}, sort_keys=True).encode())


def stage_manifest(data_directory: Path, fields: JsonObject) -> None:
    """Writes the manifest into `data_directory`. Moving it to the parent commits the save."""
    manifest_path = data_directory / MANIFEST_NAME
    paths = sorted(path for path in data_directory.rglob("*") if path.is_file())
    manifest = {"format": FORMAT_NAME, "version": FORMAT_VERSION}
    manifest = manifest | fields | manifest | {"data": data_directory.name}
    manifest["checksums"] = {
        path.relative_to(data_directory).as_posix(): _compute_file_checksum(path)
        for path in paths
        if path != manifest_path
    }
    manifest = json.loads(json.dumps(manifest))  # as a reader will see it: keys become strings
    manifest["seal"] = _compute_manifest_checksum(manifest)
    manifest_path.write_text(json.dumps(manifest, indent=1))


def _verify_manifest(directory: Path, manifest: JsonObject | None) -> JsonObject:
    data_directories = {path.name: path for path in list_data_directories(directory)}
    if manifest is None:
        # A data directory holds the staged manifest from before its lists until its commit.
        if any(
            find_file(path / LISTS_NAME) and not (path / MANIFEST_NAME).exists()
            for path in data_directories.values()
        ):
            raise _make_corruption_error(directory, f"{MANIFEST_NAME} is missing or unreadable")
        raise ParavecError(
            f"There is no model in {directory}. Give the directory that a model was saved to."
        )
    try:
        if manifest["version"] > FORMAT_VERSION:
            raise ParavecError(
                f"The model in {directory} has format {manifest['version']}, and this release "
                f"reads formats up to {FORMAT_VERSION}. Upgrade paravec_jax."
            )
        if manifest["seal"] != _compute_manifest_checksum(manifest):
            raise _make_corruption_error(directory, f"{MANIFEST_NAME} has changed")
        data_directory = data_directories[manifest["data"]]
        paths = {
            path.relative_to(data_directory).as_posix(): path for path in data_directory.rglob("*")
        }
        for name, checksum in manifest["checksums"].items():
            if name not in paths or _compute_file_checksum(paths[name]) != checksum:
                cause = f"{data_directory.name}/{name} is missing or has changed"
                raise _make_corruption_error(directory, cause)
    except (KeyError, TypeError, AttributeError) as error:
        cause = f"{MANIFEST_NAME} does not match the files"
        raise _make_corruption_error(directory, cause) from error
    return manifest


def read_verified[Result](directory: Path, read: Callable[[JsonObject], Result]) -> Result:
    """Returns `read(manifest)` after verifying every checksum.

    A concurrent save removes the old files only after it has replaced the manifest. So a failure
    is retried if the manifest has changed, and readers need neither a lock nor write access.
    """
    while True:
        manifest = parse_manifest(directory)
        try:
            return read(_verify_manifest(directory, manifest))
        except Exception:
            if repr(parse_manifest(directory)) == repr(manifest):  # repr, because NaN != NaN
                raise


def read_manifest(directory: PathLike) -> JsonObject:
    """The manifest of a model that this release can read, and whose files are intact."""
    return read_verified(Path(directory), lambda manifest: manifest)
