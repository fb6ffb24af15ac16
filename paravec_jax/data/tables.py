"""Data frames, Arrow tables, `datasets` objects, hub data sets and Parquet files."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paravec_jax.data import detection, files
from paravec_jax.data.read_options import TABLE_NAME, ReadOptions, Row, Table
from paravec_jax.errors import ParavecError

if TYPE_CHECKING:
    import datasets
    import pyarrow

HUB_PREFIX = "hub:"
BATCH_ROW_COUNT = 1024


def read_records(source_name: str, records: Iterable[tuple[int, object]]) -> Table:
    """Numbered mappings or strings. The keys of the first ones name the columns."""

    def to_mapping(row_number: int, record: object) -> tuple[int, Mapping[str, object]]:
        if not isinstance(record, Mapping | str):
            raise ParavecError(
                f'{source_name}, row {row_number}: expected an object such as {{"text": "..."}}; '
                f"got {record!r:.40}."
            )
        return row_number, {"text": record} if isinstance(record, str) else record

    mappings = itertools.starmap(to_mapping, records)
    head = list(itertools.islice(mappings, detection.SAMPLE_ROW_COUNT))
    names = list(dict.fromkeys(name for _, record in head for name in record))
    rows = ((n, list(map(record.get, names))) for n, record in itertools.chain(head, mappings))
    return Table(source_name, list(map(str, names)), rows)


def _iterate_arrow_rows(batches: Iterable["pyarrow.RecordBatch"]) -> Iterator[Row]:
    columns = ([column.to_pylist() for column in batch.columns] for batch in batches)
    return enumerate(itertools.chain.from_iterable(zip(*c, strict=True) for c in columns), 1)


def get_class_names(feature: object) -> Sequence[str] | None:
    """The names of a `datasets.ClassLabel`, or of a list of them."""
    feature = getattr(feature, "feature", feature)
    return getattr(feature, "names", None) if hasattr(feature, "int2str") else None


def get_column_class_names(column: object) -> Sequence[str] | None:
    """`get_class_names` for a column of a `Dataset` or an `IterableDataset`."""
    feature = getattr(column, "features", None)
    if feature is None and type(column).__name__ == "IterableColumn":
        source, name = operator.attrgetter("source", "column_name")(column)
        feature = (getattr(source, "features", None) or {}).get(name)
    return get_class_names(feature)


def name_classes(value: object, class_names: Sequence[str]) -> object:
    """Replaces `ClassLabel` indices with their names. -1 marks a text without a label."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list):
        return [name_classes(item, class_names) for item in value]
    if isinstance(value, int) and value < len(class_names):
        return class_names[value] if value >= 0 else None
    return value


def _iterate_dataset(dataset: "datasets.Dataset") -> Iterator[dict[str, object]]:
    """The examples as the user sees them: after `map` and `with_transform`, with class names."""
    if getattr(dataset, "format", {}).get("type") != "custom":
        dataset = dataset.with_format(None)
    features = (dataset.features or {}).items()
    class_names = {key: names for key, feature in features if (names := get_class_names(feature))}
    if hasattr(dataset, "format"):  # an `IterableDataset` is faster by example than by batch
        batches = dataset.iter(BATCH_ROW_COUNT)
        dataset = (
            dict(zip(b, row, strict=True)) for b in batches for row in zip(*b.values(), strict=True)
        )
    for example in dataset:
        keys = class_names.keys() & example.keys()
        yield example | {key: name_classes(example[key], class_names[key]) for key in keys}


def is_tabular(source: object) -> bool:
    """Whether this is a data frame, an Arrow table or a `datasets` object."""
    is_split_mapping = isinstance(source, dict) and hasattr(source, "with_format")
    return is_split_mapping or any(hasattr(type(source), n) for n in ("columns", "column_names"))


def read_table(table: Any) -> Table:  # pandas, Arrow and `datasets` share no type
    """A table in memory, or a `datasets` object."""
    if isinstance(table, dict):
        raise ParavecError(f"This data set has the splits {list(table)}. Pass one of them.")
    if hasattr(table, "itertuples"):
        cells = table.astype(object).where(table.notna(), None).itertuples(False, None)
        return Table(TABLE_NAME, list(map(str, table.columns)), enumerate(cells, 1))
    if hasattr(table, "with_format"):
        return read_records(TABLE_NAME, enumerate(_iterate_dataset(table), 1))
    import pyarrow

    table = pyarrow.table(table)
    rows = _iterate_arrow_rows(table.to_batches(BATCH_ROW_COUNT))
    return Table(TABLE_NAME, table.column_names, rows)


def read_parquet(path: Path, options: ReadOptions) -> Table:
    """Streams the rows in batches."""
    import pyarrow.parquet

    def iterate_rows() -> Iterator[Row]:
        try:
            with files.open_bytes(path) as stream:
                file = pyarrow.parquet.ParquetFile(stream)
                yield 0, file.schema_arrow.names
                yield from _iterate_arrow_rows(
                    file.iter_batches(BATCH_ROW_COUNT, use_threads=False)
                )
        except pyarrow.ArrowInvalid as error:
            raise ParavecError(
                f"{path} is not a complete Parquet file ({error}). Export it again."
            ) from None

    rows = iterate_rows()
    return Table(str(path), list(map(str, next(rows)[1])), rows)


def read_hub(name: str, options: ReadOptions) -> Table:
    """`hub:NAME` or `hub:NAME:CONFIG`. `datasets` downloads the split, and caches it on disk."""
    import datasets

    path, _, config = name.removeprefix(HUB_PREFIX).partition(":")
    try:
        dataset = datasets.load_dataset(path, config or None, split=options.split or "train")
    except (OSError, ValueError, RuntimeError) as error:
        raise ParavecError(
            f"Cannot load {name}: {error!s:.300} Check its name, --split and the network."
        ) from error
    return read_table(dataset)._replace(source_name=name)
