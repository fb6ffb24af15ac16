"""CSV and other delimited text. Every cell stays a string."""

import csv
import io
import itertools
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from paravec_jax.data import detection, files, limits
from paravec_jax.data.columns import list_known_names, split_header
from paravec_jax.data.read_options import DISABLED, ReadOptions, Row, Table
from paravec_jax.errors import ParavecError

_ABSENT_SEPARATOR = "\x1f"  # for a table of one column
_LOOKAHEAD_LINE_COUNT = 100
_MARKS_UNQUOTED_CELLS = sys.version_info >= (3, 13)  # 3.12's reader ignores QUOTE_NOTNULL


class _Dialect(NamedTuple):
    separator: str
    quote: str | None = '"'
    escape: str | None = None
    skips_space: bool = False  # after a separator


def _read_cell_lines(lines: Iterator[str], quote: str, location: str) -> list[str]:
    """The remaining lines of an open quoted cell. Raises once they exceed the text limit."""
    cell_lines, length = [], 0
    for line in lines:
        cell_lines.append(line)
        if quote in line and quote in line.replace(quote * 2, ""):
            break
        if (length := length + len(line)) > limits.MAX_TEXT_LENGTH:
            raise limits.make_length_error(location)
    return cell_lines


def _parse_rows(
    lines: Iterable[str], dialect: _Dialect, source_name: object = "", is_strict: bool = True
) -> Iterator[Row]:
    """The rows that are not empty. An unquoted empty cell is None, and a quoted one is a text."""
    csv.field_size_limit(2**31 - 1)
    if not (dialect.quote or dialect.escape):  # csv rejects a carriage return outside quotes
        lines = (line.rstrip("\r\n").replace("\r", " ") + "\n" for line in lines)
    line_number = 1

    def feed_lines(lines: Iterator[str]) -> Iterator[str]:
        """Measures a very long quoted cell before the csv module, which is slower, parses it."""
        for line in lines:
            yield line
            if dialect.quote and reader.line_num - line_number >= _LOOKAHEAD_LINE_COUNT:
                yield from _read_cell_lines(
                    lines, dialect.quote, f"{source_name}, line {line_number}"
                )

    reader = csv.reader(
        feed_lines(iter(lines)),
        delimiter=dialect.separator,
        quotechar=dialect.quote,
        quoting=csv.QUOTE_NOTNULL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape,
        skipinitialspace=dialect.skips_space,
        strict=is_strict,
    )
    try:
        for cells in reader:
            strings = [cell or "" for cell in cells] if None in cells else cells
            is_quoted = dialect.quote and (_MARKS_UNQUOTED_CELLS or len(cells) == 1)
            if any(map(str.strip, strings)) or (is_quoted and "" in cells):
                yield line_number, strings
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise ParavecError(
            f"{source_name}, line {line_number}: a quotation mark is not closed or not doubled "
            f'({error}). Enclose the cell in quotation marks and write each inner one as "", or '
            "pass the file's --escape_character or --quote_character (none, if quotes are text)."
        ) from None


def _get_newline(file: files.TextFile, dialect: _Dialect) -> str:
    return "" if dialect.quote or dialect.escape else file.newline


def _parse_file(file: files.TextFile, dialect: _Dialect) -> Iterator[Row]:
    return _parse_rows(file.iterate_lines(_get_newline(file, dialect)), dialect, file.path)


def _parse_sample(file: files.TextFile, dialect: _Dialect) -> list[detection.Cells]:
    lines = io.StringIO(file.head, newline=_get_newline(file, dialect))
    rows = _parse_rows(lines, dialect, file.path, is_strict=False)
    return [cells for _, cells in itertools.islice(rows, detection.SAMPLE_ROW_COUNT)]


def _get_header(sample: list[detection.Cells], options: ReadOptions) -> detection.Cells:
    index = detection.find_header_row(sample, list_known_names(options, "text"))
    return sample[index] if sample else []


def is_delimited(file: files.TextFile, options: ReadOptions) -> bool:
    """Whether a file without a table's extension has a header that names the text column."""
    names = list_known_names(options, "text")
    for separator in detection.SEPARATORS:
        sample = _parse_sample(file, _Dialect(separator))
        header = _get_header(sample, options)
        is_unpadded = separator == "\t" or all(cell == str(cell).strip() for cell in header)
        if is_unpadded and detection.has_name(header, names) and detection.is_table(sample, names):
            return len(sample) > 1
    return False


def _detect_separator(file: files.TextFile, options: ReadOptions) -> str:
    """The separator under which the header names the text column, or the rows are regular."""
    names = list_known_names(options, "text")
    named, regular, present = [], [], []
    for separator, quote in itertools.product(detection.SEPARATORS, ('"', "'", None)):
        sample = _parse_sample(file, _Dialect(separator, quote, skips_space=True))
        header = _get_header(sample, options)
        if quote == '"' and sample and len(sample[0]) > 1:
            present.append(separator)
        if len(header) > 1 and detection.has_name(header, names):
            named.append(separator)
        if detection.is_table(sample, names) and (quote == '"' or separator in present):
            regular.append((len(set(map(len, sample))) == 1, separator))
    uniform = [separator for is_uniform, separator in regular if is_uniform]
    candidates = list(dict.fromkeys(named or uniform or [s for _, s in regular] or present))
    if len(candidates) > 1 and "\t" not in candidates:
        raise ParavecError(f"{file.path} fits the separators {candidates}. Pass its --separator.")
    default = _ABSENT_SEPARATOR if files.get_extension(file.path) == ".csv" else "\t"
    return "\t" if "\t" in candidates else next(iter(candidates), default)


def _count_regular_rows(file: files.TextFile, dialect: _Dialect) -> int:
    """The number of rows in the sample if all have as many cells as the header, else 0."""
    sample = _parse_sample(file, dialect)
    widths = list(map(len, sample[detection.find_header_row(sample, ()) :]))
    return len(widths) if len(set(widths)) == 1 else 0


def _detect_quote(file: files.TextFile, dialect: _Dialect) -> str | None:
    """A single quote where it encloses cells that need it. In TSV, quotes are often text."""
    separator = re.escape(dialect.separator)
    cell = rf"(?:^|(?<=[{separator}\r]))'((?:[^']|'')*+)'(?=[{separator}\r]|$)"
    enclosed = re.findall(cell, file.head, re.MULTILINE)
    if enclosed and (row_count := _count_regular_rows(file, dialect._replace(quote="'"))):
        standard_count = _count_regular_rows(file, dialect)
        is_doubled = any("''" in content for content in enclosed)
        is_needed = any(re.search(rf"[{separator}\r\n]", content) for content in enclosed)
        is_evident = is_doubled or len(enclosed) >= max(2, row_count - 1)
        if (is_needed and not standard_count) or (is_evident and standard_count <= row_count):
            return "'"
    if dialect.separator != "\t":
        return '"'
    widths = [len(cells) for _, cells in _parse_file(file, dialect._replace(quote=None))]
    try:
        row_count = sum(1 for _ in _parse_file(file, dialect))
    except ParavecError:
        return None
    is_regular = len(set(itertools.dropwhile(lambda width: width == 1, widths))) == 1
    return None if is_regular and row_count != len(widths) else '"'


def _find_escaped_quote(head: str) -> re.Match[str] | None:
    """A backslash before a quotation mark, if every quotation mark inside a cell has one."""
    boundary = r",;\t|\r\n"
    for quote in "\"'":
        match = re.search(rf"\\{quote}", head)
        if match and not re.search(rf"[^\\{boundary}]{quote}[^{boundary}]", head):
            return match
    return None


def _get_character(options: ReadOptions, name: str) -> str | None:
    value: str = getattr(options, name).replace("\\t", "\t")
    if name != "separator" and value in DISABLED:
        return None
    if len(value) != 1 or value in "\r\n":
        raise ParavecError(f"--{name} must be one character; got {value!r}.")
    return value


def _choose_dialect(file: files.TextFile, options: ReadOptions) -> _Dialect:
    separator = options.separator and _get_character(options, "separator")
    dialect = _Dialect(separator or _detect_separator(file, options))
    if options.escape_character is not None:
        dialect = dialect._replace(escape=_get_character(options, "escape_character"))
    elif match := _find_escaped_quote(file.head):
        line_number = file.head.count("\n", 0, match.start()) + 1
        raise ParavecError(
            f"{file.path}, line {line_number}: cannot tell whether the backslash escapes a "
            "quotation mark. Pass --escape_character '\\' if it does, or --escape_character none."
        )
    if options.quote_character is None:
        dialect = dialect._replace(quote=_detect_quote(file, dialect))
    else:
        dialect = dialect._replace(quote=_get_character(options, "quote_character"))
    characters = [character for character in dialect[:3] if character]
    if len(set(characters)) < len(characters):
        raise ParavecError(
            f"--separator, --quote_character and --escape_character must differ; got {characters}."
        )
    cells = _get_header(_parse_sample(file, dialect), options)[1:]
    is_padded = bool(cells) and all(str(cell).startswith(" ") for cell in cells)
    return dialect._replace(skips_space=is_padded and " " not in characters)


def _check_row_widths(table: Table, separator: str) -> Iterator[Row]:
    """A row may omit its last cells, unless it can be a part of a row that a line break split."""
    width, previous_width = len(table.column_names), 0
    for line_number, cells in table.rows:
        if len(cells) != width:
            is_split = len(cells) == 1 or previous_width + len(cells) - 1 == width
            if detection.get_width(cells) > width or (len(cells) < width and is_split):
                raise ParavecError(
                    f"{table.source_name}, line {line_number}: {len(cells)} cells in a table of "
                    f"{width} columns. Quote any text that contains {separator!r} or a line break, "
                    "or pass the file's --separator, --quote_character or --escape_character."
                )
        previous_width = len(cells) if len(cells) < width else 0
        yield line_number, cells


def read_delimited(path: Path, options: ReadOptions) -> Table:
    """Streams the rows, and checks each against the dialect and the number of columns."""
    file = files.TextFile(path, options.encoding)
    dialect = _choose_dialect(file, options)
    table = split_header(str(path), _parse_file(file, dialect), options)
    return table._replace(rows=_check_row_widths(table, dialect.separator))
