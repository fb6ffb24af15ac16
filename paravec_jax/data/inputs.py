"""Validates the collections that are passed to an estimator."""

import collections
import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import TYPE_CHECKING, cast

import numpy as np

from paravec_jax.data import detection, limits, tables
from paravec_jax.data.read_options import ColumnChoices, ReadOptions
from paravec_jax.data.reader import DocumentId, DocumentReader
from paravec_jax.errors import ParavecError

if TYPE_CHECKING:
    import pyarrow

Text = str | list[str]

_CHARACTERS_PER_TOKEN = 5  # an estimate that only sizes blocks


def _iterate_values(collection: object, name: str) -> Iterator[object]:
    """The Python values in any ordered collection."""
    if hasattr(collection, "__array__") and not isinstance(collection, Iterable | np.generic):
        collection = np.asarray(collection)
    if isinstance(collection, str | bytes | os.PathLike | Mapping | set | frozenset) or not (
        isinstance(collection, Iterable) or hasattr(collection, "__getitem__")
    ):
        raise ParavecError(
            f"{name} must be an ordered collection; got one {type(collection).__name__}. "
            "Pass a list, even for a single item."
        )
    if hasattr(collection, "to_pylist"):
        array = cast("pyarrow.Array", collection)
        for start in range(0, len(array), tables.BATCH_ROW_COUNT):
            yield from array[start : start + tables.BATCH_ROW_COUNT].to_pylist()
    else:
        yield from cast(Iterable[object], collection)


def is_missing(value: object) -> bool:
    """Whether this is None, or a value such as NaN that does not equal itself."""
    return value is None or type(value).__name__ == "NAType" or (value != value) is True


def _is_row(value: object) -> bool:
    is_array = isinstance(value, np.ndarray) and value.ndim == 1
    return is_array or (isinstance(value, Sequence) and not isinstance(value, str | bytes))


def _unpack_rows(values: Iterator[object]) -> Iterator[object]:
    """Tells token lists from table rows. A row of one cell is its text, and wider rows raise."""
    head = list(itertools.islice(values, detection.SAMPLE_ROW_COUNT))
    values, rows = itertools.chain(head, values), cast(list[Sequence[object]], head)
    if not all(map(_is_row, rows)):
        return values
    word_counts = [[detection.count_words(cell) for cell in row[:20]] for row in rows]
    widths, flat_counts = set(map(len, rows)), list(itertools.chain.from_iterable(word_counts))
    is_list = isinstance(rows[0], list)  # a cursor yields tuples, and phrases occur as tokens
    if widths == {1} and (not is_list or max(flat_counts) > (1 if len(rows) > 1 else 2)):
        cells = cast(Iterator[Sequence[object]], values)
        return (row[0] if _is_row(row) and len(row) == 1 else row for row in cells)
    min_word_count = 3 if is_list or len(rows) == 1 else 2
    column_means = np.mean(word_counts, axis=0) if len(widths) == 1 else np.zeros(0)
    if (column_means >= min_word_count).any() or sum(flat_counts) > 2 * len(flat_counts):
        raise ParavecError(
            f"Text 0 is {list(rows[0][:3])!r:.80}: the items contain whole texts, not tokens. "
            "Select the text column, as in (row[1] for row in rows), or join the texts of each row."
        )
    return values


def _validate_text(text: object, index: int) -> Text:
    if isinstance(text, str):
        length = len(text)
    elif _is_row(text) and all(isinstance(t, str) for t in cast(Sequence[object], text)):
        text = list(cast(Sequence[str], text))
        length = sum(map(len, text)) + len(text)
    elif is_missing(text):
        raise ParavecError(f'Text {index} is missing ({text!r}). Remove it, or replace it with "".')
    else:
        raise ParavecError(
            f"Text {index} is {text!r:.60}, of type {type(text).__name__}. A text must be a string "
            "or a list of strings; from the rows of a table, select the text column."
        )
    if length > limits.MAX_TEXT_LENGTH:
        raise limits.make_length_error(f"Text {index}")
    return text


class TableTexts:
    """The text column of a data frame, Arrow table or data set that is passed as the texts.

    A second column of prose would be dropped, so it raises unless `stored_columns` decides.
    """

    def __init__(self, table: object, stored_columns: ColumnChoices | None = None) -> None:
        options = ReadOptions(stored_columns=stored_columns)
        self.reader = DocumentReader(table, options, is_text_only=True)
        self._is_empty = isinstance(table, Sized) and not len(table)

    def __iter__(self) -> Iterator[Text]:
        return (document.text for document in (() if self._is_empty else self.reader))


def _iterate_texts(texts: object) -> Iterator[object]:
    if isinstance(texts, Sized) and getattr(texts, "ndim", None) != 0:
        limits.check_text_count(len(texts))
    if isinstance(texts, list | tuple) or getattr(texts, "dtype", None) == np.dtype(object):
        for index, text in enumerate(cast(Iterable[object], texts)):  # before any text is processed
            if type(text) is str and len(text) > limits.MAX_TEXT_LENGTH:
                raise limits.make_length_error(f"Text {index}")
    values = _iterate_values(TableTexts(texts) if tables.is_tabular(texts) else texts, "texts")
    for first in values:
        values = itertools.chain([first], values)
        return _unpack_rows(values) if _is_row(first) else values
    return values


def iterate_text_blocks(
    texts: object, character_count: int, max_text_count: float = math.inf
) -> Iterator[list[Text]]:
    """The validated texts, in lists of about `character_count` characters."""
    block: list[Text] = []
    block_size = 0
    for index, value in enumerate(_iterate_texts(texts)):
        if isinstance(value, str) and len(value) <= limits.MAX_TEXT_LENGTH:
            block.append(value)
            block_size += 1 + len(value)
        else:
            block.append(_validate_text(value, index))
            block_size += 1 + len(block[-1]) * _CHARACTERS_PER_TOKEN
        if block_size >= character_count or len(block) >= max_text_count:
            limits.check_text_count(index + 1)
            yield block
            block, block_size = [], 0
    if block:
        yield block


def list_values(collection: object, name: str) -> list[object]:
    """The values of a collection with one for each text. A missing value raises."""
    values = [
        value.item() if isinstance(value, np.generic) and value.dtype.kind not in "mM" else value
        for value in _iterate_values(collection, name)
    ]
    for index, value in enumerate(values):
        if is_missing(value):
            raise ParavecError(f"{name}[{index}] is missing. Provide it, or remove that text.")
    return values


def check_length(values: Sized, name: str, text_count: int) -> None:
    """Raises unless there is one value for each text."""
    if len(values) != text_count:
        raise ParavecError(
            f"There are {text_count:,} texts but {len(values):,} {name}. Pass one for each text."
        )


def parse_integer_id(document_id: str) -> DocumentId:
    """The integer that prints as `document_id`, or else `document_id`."""
    return int(document_id) if re.fullmatch("0|-?[1-9][0-9]{0,99}", document_id) else document_id


def validate_tags(tags: object, text_count: int) -> list[list[DocumentId]]:
    """For each text, its distinct tags, from one tag, a collection of them, or a missing value."""
    all_tags = []
    for value in _iterate_values(tags, "tags"):
        if isinstance(value, set | frozenset):
            value = sorted(value, key=str)
        own = [] if is_missing(value) else list_values(value if _is_row(value) else [value], "tags")
        for tag in own:
            if not isinstance(tag, str | int) or isinstance(tag, bool):
                raise ParavecError(f"A tag must be a string or an integer; got {tag!r:.60}.")
        all_tags.append(cast(list[DocumentId], list({str(tag): tag for tag in own}.values())))
    check_length(all_tags, "tags", text_count)
    return all_tags


def validate_ids(ids: object) -> Sequence[DocumentId]:
    """Document ids: strings or integers, unique as strings, since 7 and "7" print the same."""
    values = list_values(ids, "ids")
    for value in values:
        if not isinstance(value, str | int) or isinstance(value, bool):
            raise ParavecError(f"An id must be a string or an integer; got {value!r}.")
    if all(value == index for index, value in enumerate(values)):
        return range(len(values))
    if len(set(map(str, values))) < len(values):
        ((value, count),) = collections.Counter(map(str, values)).most_common(1)
        raise ParavecError(f"Duplicate ids: {value!r} occurs {count} times. Make each id unique.")
    return cast(list[DocumentId], values)
