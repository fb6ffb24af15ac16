"""The collections of texts, ids and labels that an estimator receives."""

import sqlite3

import datasets
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from paravec_jax import ParavecError
from paravec_jax.data import limits
from paravec_jax.data.inputs import iterate_text_blocks, validate_ids
from paravec_jax.estimators.labels import encode_labels

TEXTS = ["rain is due tonight", "knead the dough", "fog will lift by noon"]
SHOUTED = [text.upper() for text in TEXTS]


def list_texts(texts):
    return [text for block in iterate_text_blocks(texts, 30) for text in block]


@pytest.fixture
def database():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table notes (id integer, code text, body text)")
    rows = [(index, f"n{index}", text) for index, text in enumerate(TEXTS)]
    connection.executemany("insert into notes values (?, ?, ?)", rows)
    yield connection
    connection.close()


@pytest.mark.parametrize("row_factory", [None, sqlite3.Row])
def test_cursor_rows_are_not_token_lists(database, row_factory):
    database.row_factory = row_factory
    assert list_texts(database.execute("select body from notes")) == TEXTS
    assert list_texts(database.execute("select body from notes").fetchall()) == TEXTS
    for columns in ("id, body", "code, body"):
        with pytest.raises(ParavecError, match=r"[Ss]elect the text column"):
            list_texts(database.execute(f"select {columns} from notes"))


@pytest.mark.parametrize("convert", [np.array, lambda rows: np.array(rows, object), list])
def test_a_matrix_of_texts_needs_one_column(convert):
    assert list_texts(convert([[text] for text in TEXTS])) == TEXTS
    with pytest.raises(ParavecError, match="whole texts, not tokens"):
        list_texts(convert([["a", text] for text in TEXTS]))


@pytest.mark.parametrize(
    "texts",
    [[["new york"]], [["new york", "is", "big"], ["rain"]], [["a"], ["b"]], [[], ["a", "b"]], [[]]],
    ids=str,
)
def test_token_lists_stay_token_lists(texts):
    assert list_texts(texts) == texts


def test_a_table_with_two_text_columns_raises():
    frame = pd.DataFrame({"id": [1, None, 1], "body": TEXTS, "label": "very good indeed"})
    assert list_texts(frame) == TEXTS
    with pytest.raises(ParavecError, match="two text columns, 'body' and 'title'"):
        list_texts(frame.assign(title=["wet night", "fresh bread", "clear day"]))


def test_datasets_give_the_texts_after_their_transforms():
    dataset = datasets.Dataset.from_dict({"text": TEXTS, "label": [0, 1, 0]})
    mapped = dataset.to_iterable_dataset().map(lambda row: {"text": row["text"].upper()})
    transformed = dataset.with_transform(lambda batch: {"text": [t.upper() for t in batch["text"]]})
    for texts in (mapped, mapped["text"], transformed, transformed["text"]):
        assert list_texts(texts) == SHOUTED
    for texts in (dataset.with_format("numpy"), dataset.with_format("pandas")):
        assert list_texts(texts) == TEXTS


@pytest.mark.parametrize("is_iterable", [False, True])
def test_class_labels_keep_their_names(is_iterable):
    def make_column(values):
        dataset = datasets.Dataset.from_dict({"label": values})
        dataset = dataset.cast_column("label", datasets.ClassLabel(names=["wet", "dry"]))
        return (dataset.to_iterable_dataset() if is_iterable else dataset)["label"]

    labels, targets = encode_labels(make_column([0, 1, 0]))
    assert labels.classes[targets.indices].tolist() == ["wet", "dry", "wet"]
    with pytest.raises(ParavecError, match=r"labels\[2\] is missing"):
        encode_labels(make_column([0, 1, -1]))


@pytest.mark.parametrize("convert", [np.array, list, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize(
    "matrix", [[[1, -1], [-1, 1]], [[0.9, 0.1], [0.2, 0.8]], [[2, 0, 0], [0, 1, 1]]], ids=str
)
def test_a_label_matrix_of_other_numbers_raises(matrix, convert):
    with pytest.raises(ParavecError, match="only 0 and 1"):
        encode_labels(convert(matrix))


@pytest.mark.parametrize("convert", [np.array, list, pd.DataFrame, sparse.csr_array])
def test_an_indicator_matrix_is_read_exactly(convert):
    matrix = [[1, 0, 1], [0, 0, 0], [0, 1, 0]]
    labels, targets = encode_labels(convert(matrix))
    assert (labels.format, targets.toarray().tolist()) == ("matrix", matrix)


def test_lists_of_integer_classes_are_label_sets():
    labels, targets = encode_labels([[3, 5], [5, 9]])
    assert (labels.classes.tolist(), targets.toarray().tolist()) == (
        [3, 5, 9],
        [[1, 1, 0], [0, 1, 1]],
    )


@pytest.mark.parametrize("classes", [[1, 2**63 + 1], [-1, 2**63, 2**63 + 1], [2**64, 2**70]])
def test_large_integer_labels_stay_exact(classes):
    assert list(map(repr, encode_labels(classes)[0].classes.tolist())) == list(map(repr, classes))


def test_measurements_are_not_classes():
    with pytest.raises(ParavecError, match="continuous"):
        encode_labels(np.random.default_rng(0).random(50))


def test_ids_that_print_the_same_are_duplicates():
    assert validate_ids([7, "07"]) == [7, "07"]
    with pytest.raises(ParavecError, match="Duplicate ids: '7'"):
        validate_ids([7, "7"])


def test_limits_raise_before_the_first_block(monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT_LENGTH", 100)
    texts = [*TEXTS * 10, "x" * 101]
    for collection in (texts, np.array(texts, object)):
        with pytest.raises(ParavecError, match="Text 30 exceeds the limit of 100 characters"):
            next(iterate_text_blocks(collection, 30))
    with pytest.raises(ParavecError, match="Text 1 exceeds"):
        list_texts(iter([["a", "b"], ["x" * 60] * 2]))
    with pytest.raises(ParavecError, match="limit is 2,000,000,000 texts"):
        next(iterate_text_blocks(np.broadcast_to("a", 2_000_000_001), 30))
