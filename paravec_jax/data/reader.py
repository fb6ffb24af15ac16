"""The entry point for files, directories, standard input, hub data sets and tables.

A source is read exactly, or refused with the cause and the option that reads it.
"""

import contextlib
import dataclasses
import itertools
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from paravec_jax.data import detection, files, formats, limits, tables
from paravec_jax.data.columns import ColumnSelector
from paravec_jax.data.label_cells import LabelParser
from paravec_jax.data.read_options import (
    TABLE_NAME,
    ColumnChoices,
    ReadOptions,
    Table,
    UnreadableCell,
)
from paravec_jax.errors import ParavecError, format_suggestion

DocumentId = str | int


class Document(NamedTuple):
    """A row of the source. The id and the label are None if it has no column for them."""

    id: DocumentId | None
    text: str | list[str]
    label: object


@contextlib.contextmanager
def _copy_stream(source: str | os.PathLike[str], source_name: str) -> Iterator[Path]:
    """A temporary copy of standard input or a pipe, since a reader can need several passes."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        path = Path(temporary_directory, "input")
        with (
            contextlib.nullcontext(sys.stdin.buffer)
            if source == "-"
            else open(source, "rb") as pipe,
            path.open("wb") as copy,
        ):
            shutil.copyfileobj(pipe, copy)
        try:
            yield path
        except ParavecError as error:
            raise ParavecError(str(error).replace(str(path), source_name)) from None


class DocumentReader:
    """Streams a source's documents. The first one sets `columns` and `has_ids`.

    With `labels=True` each document must have a label, with None it may, and with False none has.
    With `is_text_only`, ids are not read, and a second column of prose raises.
    """

    def __init__(
        self,
        source: object,
        options: ReadOptions,
        labels: bool | None = False,
        is_text_only: bool = False,
    ) -> None:
        self._is_text_only, stored = is_text_only, options.stored_columns
        if options.label_separator is None and stored:
            options = dataclasses.replace(options, label_separator=stored.label_separator)
        self._source, self._options, self._labels = source, options, labels
        self.columns: ColumnChoices | None = None
        self.has_ids = False
        path = os.fspath(source) if isinstance(source, str | os.PathLike) else TABLE_NAME
        self._source_name = "Standard input" if path == "-" else path

    @contextlib.contextmanager
    def _open_tables(self) -> Iterator[Iterator[Table]]:
        source, options = self._source, self._options
        is_on_hub = isinstance(source, str) and source.startswith(tables.HUB_PREFIX)
        if options.split and not is_on_hub:
            raise ParavecError(
                f"Only a data set named {tables.HUB_PREFIX}NAME has splits. Remove --split."
            )
        if is_on_hub or tables.is_tabular(source):
            formats.check_options_apply(self._source_name, options, None)
            table = (
                tables.read_hub(str(source), options) if is_on_hub else tables.read_table(source)
            )
            yield iter([table])
        elif not isinstance(source, str | os.PathLike):
            raise ParavecError(f"source must be a path or a table; got {type(source).__name__}.")
        elif source == "-" or Path(source).is_fifo():
            with _copy_stream(source, self._source_name) as path:
                yield formats.read_path(path, options)
        else:
            yield formats.read_path(Path(source), options)

    def _select_columns(self, table: Table, sample: list[detection.Cells]) -> list[int | None]:
        """The indices of the text, label and id columns. Every shard must have the same ones."""
        options, selector = self._options, ColumnSelector(table, sample, self._options)
        text = selector.select_text()
        label = None if self._labels is False else selector.select_label(text, bool(self._labels))
        indices = [text, label, None if self._is_text_only else selector.select_id()]
        if self._is_text_only:
            selector.check_only_text(text)
        names = [
            None if i is None or not table.has_columns else table.column_names[i] for i in indices
        ]
        if self.columns is None:
            column_names = table.column_names if table.has_columns else []
            self.columns = ColumnChoices(
                column_names,
                names[0],
                names[1],
                names[2],
                options.label_prefix,
                options.label_separator,
            )
        expected = [self.columns.text_column, self.columns.label_column, self.columns.id_column]
        if str(names).casefold() != str(expected).casefold():
            raise ParavecError(
                f"{table.source_name} has the text, label and id columns {names}, but the first "
                f"file has {expected}. Give the files the same columns, or read them separately."
            )
        return indices

    def _read_table(self, table: Table, label_parser: LabelParser) -> Iterator[Document]:
        head = list(itertools.islice(table.rows, detection.SAMPLE_ROW_COUNT))
        if not head:
            return
        indices = self._select_columns(table, [cells for _, cells in head])
        text_index, label_index, id_index = (-1 if index is None else index for index in indices)
        self.has_ids = id_index >= 0
        is_parsed = table.has_columns or self._options.label_separator is None
        padding = [None] * len(table.column_names)  # for omitted cells, and for the index -1
        for location, row in itertools.chain(head, table.rows):
            if not row:  # an empty line among labelled lines keeps its row, except for training
                if not self._labels:
                    yield Document(None, "", None)
                continue
            cells = [*row, *padding]
            text, label, document_id = cells[text_index], cells[label_index], cells[id_index]
            if isinstance(label, str) and is_parsed:
                label = label_parser.parse(label)
            if isinstance(document_id, str):
                document_id = document_id.strip() or None
            elif (
                isinstance(document_id, float) and abs(document_id) < 2**53 and not document_id % 1
            ):
                document_id = int(document_id)
            if problem := self._find_problem(document_id, text, label):
                raise ParavecError(f"{table.source_name}, row {location}: {problem}.")
            if isinstance(text, str) and len(text) > limits.MAX_TEXT_LENGTH:
                raise limits.make_length_error(f"{table.source_name}, row {location}")
            yield Document._make((document_id, text, label))

    def _find_problem(self, document_id: object, text: object, label: object) -> str | None:
        for cell in (text, label, document_id):
            if type(cell) is UnreadableCell:
                return cell.reason
        if isinstance(document_id, float):
            return f"the id {document_id} is not an exact integer. Store the ids as text"
        if (
            text is None
            or (label is None and self._labels)
            or (document_id is None and self.has_ids)
        ):
            role = "text" if text is None else "label" if label is None and self._labels else "id"
            return f"the {role} is missing. Provide it, or remove the row"
        return None

    def __iter__(self) -> Iterator[Document]:
        label_parser = LabelParser(self._options.label_separator)
        try:
            with self._open_tables() as shards:
                for table in shards:
                    yield from self._read_table(table, label_parser)
        except files.READ_ERRORS as error:
            raise ParavecError(
                f"Cannot read {self._source_name}: {error}. Check that the file is complete."
            ) from error
        if self.columns is None:
            raise ParavecError(
                f"{self._source_name} contains no documents. "
                "For one row without a header, pass --noheader."
            )
        if self._labels:
            label_parser.check_single_labels(self._source_name)


def read(source: object, *, labels: bool | None = False, **options: object) -> Iterator[Document]:
    """Streams a source's documents. With `labels` each must have one, and with None each may.

    `source` is a path, "-" for standard input, "hub:NAME", or a table. `ReadOptions` declares the
    other keywords.
    """
    known_names = [field.name for field in dataclasses.fields(ReadOptions)]
    for name in options.keys() - known_names:
        raise ParavecError(f"There is no option {name!r}. {format_suggestion(name, known_names)}")
    read_options = ReadOptions(**options)  # type: ignore[arg-type]
    return iter(DocumentReader(source, read_options, labels))
