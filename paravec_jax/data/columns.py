"""Separates a table's header from its rows, and selects the text, label and id columns."""

import itertools
from collections.abc import Iterator, Sequence

from paravec_jax.data import detection
from paravec_jax.data.detection import CONVENTIONAL_NAMES, Cells, normalize_name
from paravec_jax.data.read_options import TABLE_NAME, ReadOptions, Row, Table
from paravec_jax.errors import ParavecError


def list_known_names(options: ReadOptions, *roles: str) -> set[str]:
    """The normalized names that mark a row as a header. An index is no such name."""
    names: set[object] = set()
    for role in roles:
        names |= {*CONVENTIONAL_NAMES[role], getattr(options, f"{role}_column")}
        names.add(getattr(options.stored_columns, f"{role}_column", None))
    return {name for name in map(normalize_name, names) if name and not name.isdecimal()}


def _list_indices(column_count: int) -> list[str]:
    return list(map(str, range(column_count)))


def _format_cells(cells: Cells) -> str:
    return ", ".join(repr(("" if cell is None else str(cell))[:40]) for cell in cells[:20])


def split_header(source_name: str, rows: Iterator[Row], options: ReadOptions) -> Table:
    """The table in the rows of a delimited file or a sheet. Without a header, names are indices."""
    head = list(itertools.islice(rows, detection.SAMPLE_ROW_COUNT))
    if not head:
        return Table(source_name, [], rows)
    sample, has_header = [cells for _, cells in head], options.header
    index = detection.find_header_row(sample, list_known_names(options, "text"))
    location, first = head[index]
    if has_header is None:
        names = list_known_names(options, *CONVENTIONAL_NAMES)
        has_header = detection.detect_header(first, sample[index + 1 :], names)
        if has_header is False and index:  # the rows above can be a title, or documents
            raise ParavecError(
                f"{source_name} has no header, and row {head[0][0]} is shorter than the others: "
                f"{_format_cells(sample[0])}. Remove it if it is a title, or else pass --noheader."
            )
    stored_names = options.stored_columns and options.stored_columns.column_names
    if has_header is None and stored_names == _list_indices(len(first)):
        has_header = False
    if has_header is None:
        raise ParavecError(
            f"{source_name}, row {location}: cannot tell whether this is a header row: "
            f"{_format_cells(first)}. Pass --header or the name of the --text_column if it is, "
            "--noheader if it is a document, or --data_format txt if each line is one text."
        )
    if not has_header:
        rows = itertools.chain(head, rows)
        return Table(source_name, _list_indices(len(first)), rows, has_header=False)
    rows = itertools.chain(head[index + 1 :], rows)
    if len(first) > 1 and not normalize_name(first[-1]).isdecimal():
        rows = (row for row in rows if row[1] != first)  # concatenated files repeat the header
    return Table(source_name, ["" if cell is None else str(cell).strip() for cell in first], rows)


class ColumnSelector:
    """Selects by option, else by the model's stored choice, else by name, else by content."""

    def __init__(self, table: Table, sample: Sequence[Cells], options: ReadOptions) -> None:
        self._table, self._sample, self._options = table, sample, options
        self._names, self._stored = table.column_names, options.stored_columns
        stored_names = self._stored and self._stored.column_names
        if not table.has_columns or (not table.has_header and stored_names != self._names):
            self._stored = None

    def _make_error(self, role: str, problem: str) -> ParavecError:
        if self._table.has_header:
            listing = f"Its columns are {_format_cells(self._names)}"
        else:
            listing = f"It has no header row, and column 0 on has {_format_cells(self._sample[0])}"
        remedy = f"Choose one with --{role}_column"
        if role == "text" and self._table.source_name == TABLE_NAME:
            remedy = "Pass that column alone, or name it with text_column (--text_column)"
        if role == "label" and not self._table.has_columns:
            remedy = "If its lines have labels, pass their --label_prefix or --separator"
        return ParavecError(f"{self._table.source_name} has {problem}. {listing}. {remedy}.")

    def _find_name(self, role: str, name: str) -> int | None:
        matches = [i for i, other in enumerate(self._names) if other == name] or [
            i
            for i, other in enumerate(self._names)
            if normalize_name(other) == normalize_name(name)
        ]
        if len(matches) > 1:
            raise self._make_error(role, f"{len(matches)} columns named {name!r}")
        return matches[0] if matches else None

    def _find_chosen(self, role: str) -> int | None:
        """The column that the option names or, without the option, that the model stores."""
        if (name := getattr(self._options, f"{role}_column")) in (None, ""):
            stored_name = getattr(self._stored, f"{role}_column", None)
            return None if stored_name is None else self._find_name(role, stored_name)
        if (index := self._find_name(role, str(name))) is not None:
            return index
        if str(name) not in _list_indices(len(self._names)):
            raise self._make_error(role, f"no column {name!r}")
        return int(name)

    def _list_conventional(self, role: str) -> list[int]:
        """The column that is named as its role, or else all with a synonym of that name."""
        names = list(map(normalize_name, self._names))
        accepted = [role] if role in names else CONVENTIONAL_NAMES[role]
        if names.count(role) > 1:
            raise self._make_error(role, f"{names.count(role)} columns named {role!r}")
        return [i for name in accepted for i, other in enumerate(names) if other == name]

    def _get_only(self, role: str, candidates: list[int]) -> int:
        """The one candidate, unless training read the same column and chose another."""
        if len(candidates) != 1:
            raise self._make_error(role, f"no column that is clearly the {role}")
        stored_name = getattr(self._stored, f"{role}_column", None)
        name = normalize_name(self._names[candidates[0]])
        if self._stored and stored_name and detection.has_name(self._stored.column_names, [name]):
            raise self._make_error(role, f"no column {stored_name!r}, which training used")
        return candidates[0]

    def select_text(self) -> int:
        """A column that is named as text but holds codes is refused beside a column of prose."""
        if (index := self._find_chosen("text")) is not None:
            return index
        if not self._table.has_columns:
            return self._names.index("text")
        named, prose = self._list_conventional("text"), detection.list_prose_columns(self._sample)
        if len(self._names) == 1:
            return self._get_only("text", [0])
        others = list_known_names(self._options, "label", "id")
        prose = [index for index in prose if normalize_name(self._names[index]) not in others]
        if len(named) == 1 and prose and named[0] not in prose:
            cells = detection.get_column(self._sample, named[0])
            min_word_count = 2 if normalize_name(self._names[named[0]]) == "text" else 4
            if max(map(detection.count_words, cells), default=0) < min_word_count:
                named += prose
        elif len(named) > 1 and len(prose) == 1 and prose[0] in named:
            named = prose
        return self._get_only("text", named or prose)

    def check_only_text(self, text_index: int) -> None:
        """Raises if another column also holds texts, unless the model stores this choice."""
        others = list_known_names(self._options, "label", "id")
        for index, name in enumerate(self._names if self._find_chosen("text") is None else ()):
            cells = detection.get_column(self._sample, index)
            min_word_count = 3 if detection.is_categorical(cells) else 2
            word_count = sum(detection.count_words(cell) for cell in cells if isinstance(cell, str))
            is_prose = word_count >= min_word_count * max(len(cells), 1)
            if is_prose and index != text_index and normalize_name(name) not in others:
                text_name = self._names[text_index]
                raise ParavecError(
                    f"The table has two text columns, {text_name!r} and {name!r}. Pass one, as in "
                    f"table[{text_name!r}], or join them. In a ColumnTransformer, give each column "
                    "its own transformer."
                )

    def select_label(self, text_index: int, is_required: bool) -> int | None:
        """Of two columns without a header, the other one holds the labels if its values repeat."""
        if (index := self._find_chosen("label")) is not None:
            return index
        candidates = [index for index in self._list_conventional("label") if index != text_index]
        if not self._table.has_header:
            columns = {i: detection.get_column(self._sample, i) for i in range(len(self._names))}
            others = [(i, cells) for i, cells in columns.items() if cells and i != text_index]
            candidates = [
                i for i, cells in others if len(others) == 1 and len(set(cells)) < len(cells)
            ]
        if is_required:
            return self._get_only("label", candidates)
        return candidates[0] if len(candidates) == 1 else None

    def select_id(self) -> int | None:
        """None if rows are identified by their index."""
        if (index := self._find_chosen("id")) is not None:
            return index
        candidates = self._list_conventional("id")[:1]
        return self._get_only("id", candidates) if candidates else None
