"""A table that a library wrote is read back exactly, or refused."""

import csv
import io
import re

import openpyxl
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from paravec_jax import ParavecError
from paravec_jax.data.reader import read

WORDS = ["rain", "text", "label", "id", "naïve", "雨", "it's", "NA", "007", "1.0", "=1", "-x"]
PUNCTUATION = [",", ";", "|", "\t", "\n", '"', "'", '""', ", ", "#"]
SENTENCES = st.lists(st.sampled_from(WORDS * 2 + PUNCTUATION), max_size=9).map(
    lambda parts: " ".join(parts).strip()
)
RECORDS = st.lists(
    st.tuples(SENTENCES, st.sampled_from(["a", "b", "text", "0", "very good"])),
    min_size=1,
    max_size=8,
)
COLUMN_ORDERS = st.sampled_from(
    [("id", "text", "label"), ("label", "text"), ("text", "label"), ("text", "label", "id")]
)
DIALECTS = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t|"),
        "quotechar": st.sampled_from('""\''),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
        "lineterminator": st.sampled_from(["\n", "\r\n", "\r"]),
        "doublequote": st.sampled_from([True, True, False]),
    }
).map(lambda dialect: dialect | {"escapechar": None if dialect["doublequote"] else "\\"})
EXAMPLES = settings(max_examples=100)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


def make_rows(records, names):
    rows = [{"id": f"r{i}", "text": text, "label": y} for i, (text, y) in enumerate(records)]
    return [[row[name] for name in names] for row in rows]


def write_csv(path, rows, dialect, encoding):
    """Rejects a single-quote dialect that quotes no cell, since that file is also standard CSV."""
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows(rows)
    content = stream.getvalue()
    if dialect["quotechar"] == "'" and '"' in content:
        assume(re.search(r"(^|[,;\t|\r\n])'", content))
    path.write_text(content, encoding, newline="")


def assert_exact_or_refused(path, records, **options):
    """Without options the file may be refused. With `options` it must be read."""
    try:
        documents = list(read(path, labels=True))
    except ParavecError as error:
        assert "--" in str(error)
    else:
        assert [document[1:] for document in documents] == records
    assert [document[1:] for document in read(path, labels=True, **options)] == records


def get_options(names, has_header, dialect=None):
    options = {"header": has_header}
    if not has_header:
        options |= {f"{role}_column": names.index(role) for role in ("text", "label")}
    if dialect:
        options |= {"separator": dialect["delimiter"], "quote_character": dialect["quotechar"]}
        options |= {"escape_character": dialect["escapechar"] or "none"}
    return options


@EXAMPLES
@given(RECORDS, COLUMN_ORDERS, DIALECTS, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_csv_with_a_header(directory, records, names, dialect, encoding):
    write_csv(directory / "a.csv", [names, *make_rows(records, names)], dialect, encoding)
    assert_exact_or_refused(directory / "a.csv", records, **get_options(names, True, dialect))


@EXAMPLES
@given(RECORDS, COLUMN_ORDERS, DIALECTS)
def test_csv_without_a_header(directory, records, names, dialect):
    records = [(f"some more words {text}".strip(), label) for text, label in records]
    write_csv(directory / "a.csv", make_rows(records, names), dialect, "utf-8")
    assert_exact_or_refused(directory / "a.csv", records, **get_options(names, False, dialect))


@EXAMPLES
@given(RECORDS, COLUMN_ORDERS, st.booleans(), st.sampled_from(",;\t|"))
def test_pandas_csv_needs_no_option(directory, records, names, has_index, separator):
    frame = pd.DataFrame(make_rows(records, names), columns=names)
    frame.to_csv(directory / "a.csv", index=has_index, sep=separator)
    assert [document[1:] for document in read(directory / "a.csv", labels=True)] == records


@given(RECORDS, COLUMN_ORDERS, st.sampled_from(["records", "columns", "split", "index", "table"]))
def test_pandas_json_and_parquet_need_no_option(directory, records, names, orient):
    frame = pd.DataFrame(make_rows(records, names), columns=names)
    frame.to_json(directory / "a.json", orient=orient)
    frame.to_json(directory / "a.jsonl", orient="records", lines=True, force_ascii=False)
    frame.to_parquet(directory / "a.parquet")
    for name in ("a.json", "a.jsonl", "a.parquet"):
        assert [document[1:] for document in read(directory / name, labels=True)] == records


@given(RECORDS, COLUMN_ORDERS, st.booleans())
def test_openpyxl_workbooks(directory, records, names, has_header):
    records = [(f"some more words {text}".strip(), label) for text, label in records]
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in [names] * has_header + make_rows(records, names):
        book.active.append(row)
    book.save(stream)
    (directory / "a.xlsx").write_bytes(stream.getvalue())
    assert_exact_or_refused(directory / "a.xlsx", records, **get_options(names, has_header))
