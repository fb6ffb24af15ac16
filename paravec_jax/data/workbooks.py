"""Excel and OpenDocument workbooks."""

import contextlib
import functools
import itertools
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING

from paravec_jax.data import detection, files
from paravec_jax.data.columns import list_known_names, split_header
from paravec_jax.data.read_options import ReadOptions, Row, Table, UnreadableCell
from paravec_jax.errors import ParavecError, format_suggestion

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_UNCOMPUTED_FORMULA = re.compile(rb'<c r="([A-Z]+)(\d+)"(?: s="\d+")?><f>[^<]*</f><v(?: ?/>|></v>)')
_UNCOMPUTED_CELL = UnreadableCell(
    "a formula has no value. Store it as text, or save the file in Excel"
)


def _convert_cell(cell: object) -> object:
    """The cell as a string. A workbook stores every number as a 64-bit float."""
    if isinstance(cell, UnreadableCell):
        return cell
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float) and cell.is_integer():
        is_exact = abs(cell) < 2**53
        return (
            str(int(cell)) if is_exact else UnreadableCell(f"{cell} is rounded. Store it as text")
        )
    return str(getattr(cell, "value", cell)).replace("\r\n", "\n")  # an error has a `value`


def _list_uncomputed_cells(stream: IO[bytes], sheet_index: int) -> list[tuple[int, int]]:
    """The (row, column) of formulas that openpyxl wrote without a value, which read as empty."""
    with contextlib.suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(stream) as archive:
        matches = _UNCOMPUTED_FORMULA.findall(
            archive.read(f"xl/worksheets/sheet{sheet_index + 1}.xml")
        )
        return [
            (int(row) - 1, functools.reduce(lambda n, letter: 26 * n + letter - 64, column, 0) - 1)
            for column, row in matches
        ]
    return []


def _iterate_rows(
    sheet: "CalamineSheet", uncomputed: Sequence[tuple[int, int]] = ()
) -> Iterator[Row]:
    rows: Iterable[Sequence[object]] = sheet.iter_rows(preserve_errors=True) if sheet.height else ()
    if uncomputed:
        grid: list[list[object]] = [[*row] for row in sheet.to_python(False, preserve_errors=True)]
        width = max([*map(len, grid[:1]), *(column + 1 for _, column in uncomputed)])
        grid += [[] for _ in range(max(uncomputed)[0] + 1 - len(grid))]
        rows = grid = [row + [""] * (width - len(row)) for row in grid]
        for row, column in uncomputed:
            grid[row][column] = _UNCOMPUTED_CELL
    converted = ((number, list(map(_convert_cell, row))) for number, row in enumerate(rows, 1))
    return (row for row in converted if detection.get_width(row[1]))


def _choose_sheet(book: "CalamineWorkbook", path: Path, options: ReadOptions) -> "CalamineSheet":
    load_sheet = functools.partial(book.get_sheet_by_name, load_merged_cells=False)
    if options.sheet:
        for name in book.sheet_names:
            if name.casefold() == options.sheet.casefold():
                return load_sheet(name)
        suggestion = format_suggestion(options.sheet, book.sheet_names)
        raise ParavecError(f"{path} has no sheet {options.sheet!r}. {suggestion}")
    text_names = list_known_names(options, "text")

    def has_texts(sheet: "CalamineSheet") -> bool:
        sample = [cells for _, cells in itertools.islice(_iterate_rows(sheet), 20)]
        header = sample[detection.find_header_row(sample, text_names)] if sample else []
        return detection.has_name(header, text_names)

    sheets = list(map(load_sheet, book.sheet_names))
    used = [sheet for sheet in sheets if sheet.height] or sheets[:1]
    candidates = list(filter(has_texts, used)) or used
    if len(candidates) > 1:
        names = [sheet.name for sheet in candidates]
        raise ParavecError(f"{path} has the sheets {names}. Choose one with --sheet.")
    return candidates[0]


def read_workbook(path: Path, options: ReadOptions) -> Table:
    """The sheet that `options` names, or the only one with a text column."""
    import python_calamine

    try:
        with files.open_bytes(path) as stream:
            book = python_calamine.load_workbook(stream)
            sheet = _choose_sheet(book, path, options)
            uncomputed = _list_uncomputed_cells(stream, book.sheet_names.index(sheet.name))
    except python_calamine.CalamineError as error:
        raise ParavecError(
            f"Cannot open the workbook {path} ({error}). Save it again, without a password."
        ) from None
    return split_header(str(path), _iterate_rows(sheet, uncomputed), options)
