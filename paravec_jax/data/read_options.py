"""The options that describe a source of documents, and the table that a format's reader returns."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

Row = tuple[object, Sequence[object]]
"""A row's location for error messages (a line number or a file name), and its cells."""

TABLE_NAME = "The table"
"""The name of a table in memory, in error messages."""

DISABLED = ("none", "")
"""The values that turn off `quote_character`, `escape_character` or `label_separator`."""


@dataclasses.dataclass(frozen=True)
class UnreadableCell:
    """A cell whose value the file does not contain. It is an error in a selected column."""

    reason: str


class Table(NamedTuple):
    """Rows under column names. `source_name` names the file in error messages."""

    source_name: str
    column_names: list[str]
    rows: Iterator[Row]
    has_columns: bool = True  # False for plain text, where the reader supplies the names
    has_header: bool = True  # False where the names are the column indices


@dataclasses.dataclass(frozen=True)
class ColumnChoices:
    """The columns and label syntax with which a table was read. A model stores these."""

    column_names: list[str]
    text_column: str | None = None
    label_column: str | None = None
    id_column: str | None = None
    label_prefix: str | None = None
    label_separator: str | None = None


def _declare_option(help_text: str) -> Any:  # a field of any type, as for `dataclasses.field`
    return dataclasses.field(default=None, metadata={"help": help_text})


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """The keywords of `read`. Each field with a help text is also a flag. None means detect."""

    text_column: str | None = _declare_option("The text column's name, or its index from 0.")
    label_column: str | None = _declare_option("The label column's name, or its index from 0.")
    id_column: str | None = _declare_option("The id column. Without one, rows count from 0.")
    header: bool | None = _declare_option("Whether a row names the columns; --noheader if not.")
    encoding: str | None = _declare_option("The file's encoding. Default: detected.")
    separator: str | None = _declare_option("The character between cells. Default: detected.")
    quote_character: str | None = _declare_option("The character that encloses cells, or none.")
    escape_character: str | None = _declare_option("The character that escapes quotes, or none.")
    label_prefix: str | None = _declare_option("The prefix of labels in lines. Default: __label__.")
    label_separator: str | None = _declare_option("The string between a text's labels, or none.")
    sheet: str | None = _declare_option("The workbook's sheet, if several have texts.")
    split: str | None = _declare_option("The split of a hub data set. Default: train.")
    data_format: str | None = _declare_option("Read the file as if this were its extension.")
    stored_columns: ColumnChoices | None = None
