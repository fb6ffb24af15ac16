import json

import numpy as np
import pytest
from conftest import make_topics
from experiment_helpers import write_rows, write_topics

from experiments import probes
from experiments.config import base_config
from experiments.data import sources, sst
from experiments.data.labelled import load_labelled
from experiments.tasks.classification import compute_phrase_weights
from experiments.tasks.registry import load_task_data
from paravec_jax import ParavecError

TEXTS, LABELS = make_topics(30, seed=0)
SPLITS = ["Train", "train ", "training", "DEV", "test"] * 6


def test_single_file_is_split_with_no_test_text_in_training(tmp_path):
    rows = list(zip(TEXTS, LABELS, strict=True))
    data = load_labelled(write_rows(tmp_path / "a.csv", [("text", "label"), *rows, *rows[:10]]))
    assert len(data.test) == 8 and not set(data.train.texts) & set(data.test.texts)
    combined = data.train + data.test
    assert set(zip(combined.texts, map(int, combined.labels), strict=True)) == set(rows)


@pytest.mark.parametrize(("column", "options"), [("Split", {}), ("part", {"split_column": "part"})])
def test_columns_select_the_texts_labels_and_splits(column, options, tmp_path):
    rows = zip(TEXTS[::-1], SPLITS, TEXTS, LABELS, strict=True)
    name = write_rows(tmp_path / "a.csv", [("title", column, "story", "y"), *rows], delimiter=";")
    data = load_labelled(name, text_column="story", label_column="y", **options)
    assert (set(data.validation.texts), set(data.test.texts)) == (
        set(TEXTS[3::5]),
        set(TEXTS[4::5]),
    )
    assert list(map(int, data.train.labels)) == [LABELS[TEXTS.index(t)] for t in data.train.texts]
    assert len(data.train) == 18


def test_directory_has_files_by_split_or_subdirectories_by_class(tmp_path):
    for index, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True)):
        (tmp_path / f"classes/{label}").mkdir(parents=True, exist_ok=True)
        (tmp_path / f"classes/{label}/{index}.txt").write_text(text)
    data = load_labelled("classes", str(tmp_path))
    assert (len(data.train), len(data.test), set(data.train.labels)) == (24, 6, set("012"))
    for index, name in enumerate(["train-0.txt", "train-1.txt", "valid.txt", "test.txt"]):
        (tmp_path / name).write_text("\n".join(f"__label__a {t}" for t in TEXTS[index:28:4]))
    assert list(map(len, load_labelled(str(tmp_path)))) == [14, 7, 7, 0]


def test_texts_with_several_labels_get_a_probe_for_each_class(tmp_path):
    label_lists = [["a"], ["b"], ["a", "b"]]
    records = (
        {"text": t.split(), "label": label_lists[y]}
        for t, y in zip(*make_topics(90, 0), strict=True)
    )
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    train, _, test, _ = load_labelled(str(path))
    pipeline = probes.make_bag_of_words_classifier()
    predicted = probes.fit_classifier(pipeline, train.texts, train.labels)(test.texts)
    assert predicted == test.labels and frozenset("ab") in predicted


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"label_column": "stars"}, r"no column 'stars'.*data\.label_column"),
        ({"split_column": "label"}, "split column 'label' has the value"),
        ({"limit": 3}, "3 training texts"),
        ({"folds": 1}, "folds must be 2 or more"),
        ({"name": "missing.csv"}, "missing.csv does not exist"),
        ({"name": "-"}, "is a stream"),
        ({"name": "sst_fine", "text_column": "a"}, "text_column has no effect"),
    ],
)
def test_invalid_data_fields_are_named(fields, message, tmp_path):
    config = base_config("dan", write_topics(tmp_path / "a.csv"))
    config.data.update(fields)
    with pytest.raises(ParavecError, match=message):
        load_task_data(config, None)


@pytest.mark.parametrize("name", ["imdb", "hub:stanfordnlp/imdb"])
def test_data_set_that_is_not_local_loads_from_the_hub(name, monkeypatch):
    import datasets

    rows = datasets.Dataset.from_dict({"text": list("abcde"), "label": [0, 1, 0, 1, 0]})
    hub = {sources.HUB_NAMES["imdb"]: {"train": rows, "test": rows.select([0])}}
    monkeypatch.setattr(datasets, "load_dataset", lambda path, _: hub[path])
    data = load_labelled(name, "nowhere")
    assert (sorted(data.train.texts), data.test.texts) == (list("bcde"), ["a"])


def test_shuffling_words_keeps_each_bag_of_words(tmp_path):
    split = load_labelled(write_topics(tmp_path / "a.csv")).train
    shuffled = split.shuffle_words()
    assert shuffled == split.shuffle_words() and shuffled.labels == split.labels
    for text, tokens in zip(split.texts, shuffled.texts, strict=True):
        assert sorted(tokens) == sorted(text.split()) and list(tokens) != text.split()


def test_folds_that_reserve_the_validation_texts_never_test_them(tmp_path):
    data = load_labelled(write_topics(tmp_path / "a.csv"))
    tested = [text for fold in data.iterate_folds(3, True) for text in fold.test.texts]
    tuning_texts = data.make_tuning_splits().test.texts
    assert sorted(tested + tuning_texts) == sorted(data.train.texts + data.test.texts)


def test_treebank_trees_parse_to_phrases(tmp_path):
    path = tmp_path / "train.txt"
    path.write_text("(3 (2 8\u00a01\\/2) (4 (4 fun) (2 -LRB-)))\n", "utf-8")
    assert sst.read_trees(path, False, False) == [(("8\u00a01/2", "fun", "("), 3)]
    phrases = sst.read_trees(path, True, True)
    assert [(len(words), y) for words, y in phrases] == [(1, 1), (2, 1), (3, 1)]


def test_reweighted_phrases_have_the_class_frequencies_of_sentences():
    phrases, sentences = [0, 1, 1, 1, 1, 2, 2, 1], [0, 0, 1, 2]
    totals = np.bincount(phrases, compute_phrase_weights(phrases, sentences))
    np.testing.assert_allclose(totals / len(phrases), [0.5, 0.25, 0.25])
