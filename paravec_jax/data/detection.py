"""The readers' heuristics, as pure functions of a sample of the input.

Each returns all the readings that fit the sample, or None if it is ambiguous. The caller refuses
the input unless exactly one reading remains, and checks every later row against that reading.
"""

import re
import statistics
import unicodedata
from collections.abc import Collection, Sequence
from typing import IO

Cells = Sequence[object]

SAMPLE_ROW_COUNT = 200
SEPARATORS = ",;\t|"
CONVENTIONAL_NAMES = {
    "text": ("text", "texts", "sentence", "review", "content", "body", "document", "message"),
    "label": ("label", "labels", "class", "category", "target", "sentiment", "topic"),
    "id": ("id", "_id", "doc_id"),
}
MIN_SENTENCE_WORD_COUNT = 4
_MAX_TITLE_ROW_COUNT = 10
_NUMBER = re.compile(r"[-+]?\d[\d.,]*")


def _sample_non_ascii_lines(stream: IO[bytes]) -> bytes:
    """About 200 kB from the first 32 MB. Blocks with NUL bytes, as in UTF-16, are kept whole."""
    sample = b""
    while len(sample) < 200_000 and stream.tell() < 1 << 25:
        if not (block := stream.read(1 << 16) + stream.readline(1 << 16)):
            break
        if b"\0" in block:
            sample += block
        elif not block.isascii():
            sample += b"".join(line for line in block.splitlines(True) if not line.isascii())
    return sample


def detect_encoding(stream: IO[bytes]) -> str:
    """chardet's result, if the bytes support it. Otherwise UTF-8, in which an invalid line raises.

    Text that is mostly valid UTF-8 is damaged UTF-8. A few non-ASCII bytes fit many code pages, so
    they support only the most common reading.
    """
    sample = _sample_non_ascii_lines(stream)
    valid = sample.decode(errors="ignore")
    valid_count = len(valid) - len(valid.encode("ascii", "ignore"))
    invalid_count = len(sample) - len(valid.encode())
    if valid_count >= invalid_count and b"\0" not in sample[:4]:
        return "utf-8"
    import chardet

    encoding = chardet.detect(sample, prefer_superset=True, no_match_encoding=None)["encoding"]
    if encoding and invalid_count < 8 and b"\0" not in sample:
        is_common = sample.decode(encoding, "replace") == sample.decode("cp1252", "replace")
        return encoding if is_common else "utf-8"
    return encoding or "utf-8"


def normalize_name(cell: object) -> str:
    """Column names match in any letter case. An empty cell gives the empty string."""
    return "" if cell is None else str(cell).strip().casefold()


def count_words(cell: object) -> int:
    """The words at the start of a text or token list. Two CJK characters count as a word."""
    if not isinstance(cell, str):
        return len(cell) if isinstance(cell, list) else 0
    start = cell[:1000]
    widths = [] if start.isascii() else list(map(unicodedata.east_asian_width, start))
    return max(len(start.split()), widths.count("W") // 2)


def get_column(rows: Sequence[Cells], index: int) -> list[object]:
    """The cells of a column that are not empty."""
    return [row[index] for row in rows if index < len(row) and normalize_name(row[index])]


def get_width(row: Cells) -> int:
    """The number of cells up to the last one that is not empty."""
    return max((i + 1 for i, cell in enumerate(row) if cell and str(cell).strip()), default=0)


def _mask_numbers(cell: object) -> str:
    return _NUMBER.sub("0", str(cell)[:1000].strip())


def is_categorical(column: Cells) -> bool:
    """Whether the values repeat, apart from their numbers, as labels, ids and dates do."""
    return 0 < 2 * len(set(map(_mask_numbers, column))) <= len(column)


def list_prose_columns(rows: Sequence[Cells]) -> list[int]:
    """The column with the most words, and any other with varied texts a third as long."""
    columns = [get_column(rows, index) for index in range(max(map(len, rows), default=0))]
    counts = [sum(map(count_words, column)) for column in columns]
    return [
        index
        for index, (column, count) in enumerate(zip(columns, counts, strict=True))
        if count >= max(2 * len(column), max(counts) / 3, 1)
        and (count == max(counts) or not is_categorical(column))
    ]


def has_name(row: Cells, names: Collection[str]) -> bool:
    """Whether any cell of `row` is one of the normalized `names`."""
    return any(normalize_name(cell) in names for cell in row)


def find_header_row(rows: Sequence[Cells], text_names: Collection[str]) -> int:
    """The index of the first row below any title. A title is narrower than the header."""
    widths = [get_width(row) for row in rows]
    top = list(enumerate(rows[:_MAX_TITLE_ROW_COUNT]))
    other_names = CONVENTIONAL_NAMES["label"] + CONVENTIONAL_NAMES["id"]
    widening = [i for i, _ in top if widths[i] > max(widths[:i], default=0)]
    candidates = [i for i, row in top if has_name(row, text_names) and has_name(row, other_names)]
    candidates += [i for i in reversed(widening) if has_name(rows[i], text_names)]
    candidates += [i for i in widening if widths[i] >= max(statistics.multimode(widths))]
    return candidates[0] if candidates else 0


def detect_header(first: Cells, rows: Sequence[Cells], names: Collection[str]) -> bool | None:
    """Whether `first` names the columns of `rows`, or None if it can also be a document."""
    rows = [row for row in rows if row != first]
    cells = [normalize_name(cell) for cell in first]
    columns = [set(map(_mask_numbers, get_column(rows, i))) for i in range(len(first))]
    recurs = [_mask_numbers(cell) in column for cell, column in zip(first, columns, strict=True)]
    indices = list(map(str, range(len(cells))))
    if cells in (indices, ["", *indices[:-1]]):  # pandas' default names
        return True
    known = [i for i, cell in enumerate(cells) if cell in names and not recurs[i]]
    prose = list_prose_columns([row[: len(first)] for row in rows])
    has_sentence = max(map(count_words, first)) >= MIN_SENTENCE_WORD_COUNT
    name_count = len(set(cells).intersection(names))
    if known and (name_count > 1 or known[0] in prose or not (has_sentence or any(recurs))):
        return True
    if has_sentence:
        return False if any(recurs) and not known else None
    is_above_numbers = any(cell and c == {"0"} for cell, c in zip(cells, columns, strict=True))
    is_above_prose = any(
        (re.fullmatch(r"[\w.-]*\w", cells[i]) or has_name(cells[i].split(), names))
        and min(map(count_words, get_column(rows, i)[:10])) > count_words(cells[i])
        for i in prose
    )
    return True if (is_above_numbers or is_above_prose) and not any(recurs) else None


def is_table(rows: Sequence[Cells], text_names: Collection[str]) -> bool:
    """Whether most rows from the header on have its number of cells, and that exceeds one."""
    widths = [len(row) for row in rows[find_header_row(rows, text_names) :]]
    return bool(widths) and widths[0] > 1 and 2 * widths.count(widths[0]) > len(widths)


def has_label_field(lines: Sequence[str], separator: str) -> bool:
    """Whether each line starts, or each ends, with a repeated label that touches `separator`."""
    label = rf"([^\s{separator}]+)[{separator}]"
    starts = [re.match(rf"{label}(?!\s)", line) for line in lines]
    matches = starts, [re.match(label, line[::-1]) for line in lines]
    return any(all(side) and is_categorical([m[1] for m in side if m]) for side in matches)
