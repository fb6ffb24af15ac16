"""Reads texts and labels by split, from files or from a table with a split column."""

import collections
import dataclasses
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence

from experiments.data.sources import get_split_name
from paravec_jax.data.read_options import ReadOptions
from paravec_jax.data.reader import DocumentReader
from paravec_jax.errors import ParavecError
from paravec_jax.text.tokenizer import Text

type Pair = tuple[Text, Hashable]

_DEFAULT_SPLIT_COLUMN = "split"
_READER_FLAG = re.compile(
    rf"--(no)?({'|'.join(field.name for field in dataclasses.fields(ReadOptions))})\b"
)


def _read_split_column(source: object, options: ReadOptions, column: str) -> Iterator[str]:
    options = dataclasses.replace(options, label_column=column, label_separator="none")
    for document in DocumentReader(source, options, labels=True):
        if (split := get_split_name(document.label)) is None:
            raise ParavecError(
                f"The split column {column!r} has the value {document.label!r:.40}. Its values "
                'must be train, validation, test or unlabelled. Set data.split_column="" to '
                "ignore the column."
            )
        yield split


def _iterate_rows(
    source: object, split: str, options: ReadOptions, split_column: str | None
) -> Iterator[tuple[str, Pair]]:
    reader = DocumentReader(source, options, labels=split != "unlabelled")
    documents = list(reader)
    names = reader.columns.column_names if reader.columns else []
    if split_column is None:
        matches = (name for name in names if name.strip().casefold() == _DEFAULT_SPLIT_COLUMN)
        split_column = next(matches, None)
    splits = [split] * len(documents)
    if split_column:
        splits = list(_read_split_column(source, options, split_column))
    for row_split, (_, text, label) in zip(splits, documents, strict=True):
        hashable_label = frozenset(label) if isinstance(label, list) else label
        yield row_split, (text if isinstance(text, str) else tuple(text), hashable_label)


def _to_label_set(label: Hashable) -> Hashable:
    return label if isinstance(label, frozenset | None) else frozenset([label])


def _unify_labels(pairs: dict[str, list[Pair]]) -> dict[str, list[Pair]]:
    """Sets for all texts if one text has several labels or none, and else single labels."""
    labels = [label for own in pairs.values() for _, label in own]
    if any(isinstance(label, frozenset) and len(label) != 1 for label in labels):
        return {split: [(t, _to_label_set(y)) for t, y in own] for split, own in pairs.items()}
    return {
        split: [(t, next(iter(y)) if isinstance(y, frozenset) else y) for t, y in own]
        for split, own in pairs.items()
    }


def read_splits(
    sources: Mapping[str, Sequence[object]], options: Mapping[str, object]
) -> dict[str, list[Pair]]:
    """`options` are `split_column` and those of `ReadOptions`.

    In a source with one split, a column that is named "split" is the default split column.
    """
    reader_options = {name: value for name, value in options.items() if name != "split_column"}
    split_column = options.get("split_column", None if len(sources) == 1 else "")
    assert isinstance(split_column, str | None)
    read_options = ReadOptions(**reader_options)  # type: ignore[arg-type]
    pairs = collections.defaultdict(list)
    try:
        for split, split_sources in sources.items():
            for source in split_sources:
                for row_split, pair in _iterate_rows(source, split, read_options, split_column):
                    pairs[row_split].append(pair)
    except ParavecError as error:  # name the config's fields in place of `paravec train`'s flags
        message = _READER_FLAG.sub(lambda m: f"data.{m[2]}{'=False' * bool(m[1])}", str(error))
        raise ParavecError(message) from error
    return _unify_labels(pairs)
