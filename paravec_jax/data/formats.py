"""Chooses the reader for a file or a directory."""

import dataclasses
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from paravec_jax.data import detection, files
from paravec_jax.data.delimited import is_delimited, read_delimited
from paravec_jax.data.json_rows import read_json
from paravec_jax.data.plain import get_label_prefix, read_document_files, read_fasttext, read_lines
from paravec_jax.data.read_options import ReadOptions, Table
from paravec_jax.data.tables import read_parquet
from paravec_jax.data.workbooks import read_workbook
from paravec_jax.errors import ParavecError

Reader = Callable[[Path, ReadOptions], Table]

FORMATS: dict[str, Reader] = {
    ".txt": read_lines,
    **dict.fromkeys([".csv", ".tsv", ".tab"], read_delimited),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], read_json),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], read_workbook),
    ".parquet": read_parquet,
}
_READERS_BY_OPTION: dict[str, tuple[Reader, ...]] = {
    **dict.fromkeys(["separator", "quote_character", "escape_character"], (read_delimited,)),
    "header": (read_delimited, read_workbook),
    "label_prefix": (read_fasttext,),
    "sheet": (read_workbook,),
}
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:|\s*\[\s*"')


def _detect_reader(file: files.TextFile, options: ReadOptions, extension: str) -> Reader:
    """The reader for a text file whose extension does not determine one."""
    if options.separator:
        return read_delimited
    lines = [line.strip() for line in file.head.split(file.newline) if line.strip()]
    lines, is_csv = lines[: detection.SAMPLE_ROW_COUNT], FORMATS.get(extension) is read_delimited
    prefix = re.escape(get_label_prefix(options))
    label = rf"{prefix}[^\s,;]+(?:[,;]{prefix}[^\s,;]+)*[,;]?" if is_csv else rf"{prefix}\S+"
    pattern = re.compile(rf"^{label}(\s|$)|\s{label}$")
    labelled_count = sum(bool(pattern.search(line)) for line in lines)
    if not is_csv and _JSON_START.match(file.head):
        return read_json
    if (labelled_count or not is_csv) and is_delimited(file, options):
        return read_delimited
    if 2 * labelled_count >= max(len(lines), 1) or (labelled_count and options.label_prefix):
        return read_fasttext
    if is_csv or options.header is not None:
        return read_delimited
    if labelled_count:
        raise ParavecError(
            f"{file.path}: only {labelled_count} of the first {len(lines)} have a label. Pass "
            f"--label_prefix {get_label_prefix(options)} to read labels, or --data_format txt."
        )
    has_tabs = 2 * sum("\t" in line for line in lines) > len(lines) > 1
    if has_tabs or any(detection.has_label_field(lines, s) for s in detection.SEPARATORS):
        return read_delimited
    if extension not in ("", ".txt"):
        raise ParavecError(
            f"Cannot tell how to read {file.path}. Pass --data_format: one of {[*FORMATS]}."
        )
    return read_lines


def _get_requested_reader(options: ReadOptions) -> Reader | None:
    if not options.data_format:
        return None
    if (reader := FORMATS.get("." + options.data_format.lower().lstrip("."))) is None:
        raise ParavecError(f"--data_format must be one of {[*FORMATS]}; got {options.data_format}.")
    return read_fasttext if reader is read_lines and options.label_prefix else reader


def check_options_apply(source_name: str, options: ReadOptions, reader: Reader | None) -> None:
    """Refuses an option that `reader` would ignore."""
    for name, readers in _READERS_BY_OPTION.items():
        if getattr(options, name) is not None and reader not in readers:
            raise ParavecError(f"{source_name} has no {name} in its format. Remove --{name}.")


def _read_file(path: Path, options: ReadOptions) -> Table:
    if (reader := _get_requested_reader(options)) is None:
        reader = FORMATS.get(extension := files.get_extension(path))
        if reader in (None, read_lines, read_delimited):
            file = files.TextFile(path, options.encoding)
            options = dataclasses.replace(options, encoding=file.encoding)
            reader = _detect_reader(file, options, extension)
    check_options_apply(str(path), options, reader)
    assert reader is not None
    return reader(path, options)


def _read_directory(directory: Path, options: ReadOptions) -> Iterator[Table]:
    paths, requested = list(files.list_files(directory)), _get_requested_reader(options)
    readers = {path: FORMATS.get(files.get_extension(path), read_lines) for path in paths}
    shards = [path for path in paths if readers[path] is not read_lines]
    if requested is None and 0 < len(shards) < len(paths):
        other = next(path for path in paths if readers[path] is read_lines)
        raise ParavecError(
            f"{directory} contains both tables ({shards[0].name}) and other files ({other.name}). "
            f"Pass --data_format {files.get_extension(shards[0])[1:]} to read the rows of those "
            "tables, or --data_format txt to read each file as a document."
        )
    if requested not in (None, read_lines):
        shards = [path for path in paths if readers[path] is requested] or paths
    if shards and requested is not read_lines:
        yield from (_read_file(path, options) for path in shards)
    else:
        check_options_apply(str(directory), options, None)
        yield read_document_files(directory, paths, options)


def read_path(path: Path, options: ReadOptions) -> Iterator[Table]:
    """The table in a file or in a directory of documents, or a table for each shard."""
    return _read_directory(path, options) if path.is_dir() else iter([_read_file(path, options)])
