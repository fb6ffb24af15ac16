"""Table cells in which users' text stays text."""

import csv
import re
import sys
from collections.abc import Iterable

_FORMULA = re.compile(r"(?![-+]?[\d.]+$)\s*[-+=@]")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def escape_cell(value: object) -> str:
    """Formats `value` so that neither a spreadsheet nor a terminal interprets it."""
    if isinstance(value, float):
        return f"{value:.4f}"
    text = _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], str(value))
    return f"'{text}" if _FORMULA.match(text) else text


def print_rows(rows: Iterable[Iterable[object]]) -> None:
    """Writes tab-separated rows to standard output."""
    writer = csv.writer(sys.stdout, delimiter="\t", lineterminator="\n")
    writer.writerows(map(escape_cell, row) for row in rows)
