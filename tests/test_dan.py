import copy
import dataclasses
import datetime
import tracemalloc

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.base import clone

from paravec_jax import DANClassifier, ParavecError, load
from paravec_jax.estimators.labels import Labels, encode_labels
from paravec_jax.inference.calibration import Calibration
from paravec_jax.training.run import split_held_out


@pytest.mark.parametrize(
    "classes",
    [
        ["007", "NA", "7"],
        [-1, 2**63 + 1, 2**63],
        [True, False, False],
        [0.5, 1.0, 2.0],
        [1, "1", (1, "a")],
        [datetime.date(2020, 1, day) for day in (1, 2, 3)],
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:The labels .* count as two classes")
def test_predictions_keep_the_type_of_the_labels(classes, classifier, topics, tmp_path):
    labels = [classes[topic] for topic in topics[1]]
    model = clone(classifier).fit(topics[0], labels)
    model.save(tmp_path)
    for predicted in (model.predict(topics[0]), load(tmp_path).predict(topics[0])):
        assert [(y, type(y)) for y in predicted.tolist()] == [(y, type(y)) for y in labels]
    assert model.score(topics[0], labels) == 1


def test_probabilities_and_the_hidden_layer(classifier, new_topics):
    probabilities = classifier.predict_proba(new_topics[0])
    hidden = classifier.transform(new_topics[0])
    last = classifier.predictor_.params["layers"]["scores"]
    scores = hidden @ np.asarray(last["kernel"]) + np.asarray(last["bias"])
    logits = classifier.calibration_.scale * scores + classifier.calibration_.offsets
    np.testing.assert_allclose(classifier.decision_function(new_topics[0]), logits, atol=1e-5)
    np.testing.assert_allclose(probabilities, special.softmax(logits, axis=1), atol=1e-5)
    assert classifier.classes_[probabilities.argmax(axis=1)].tolist() == new_topics[1]


def test_fit_transform_takes_a_generator(classifier, topics):
    hidden = clone(classifier).fit_transform(iter(topics[0]), topics[1])
    np.testing.assert_array_equal(hidden, classifier.transform(topics[0]))


def test_several_labels_per_text(classifier, topics, tmp_path):
    sets = [[["a"], ["a", "b"], []][topic] for topic in topics[1]]
    clone(classifier).fit(topics[0], sets).save(tmp_path)
    assert load(tmp_path).predict(topics[0]).tolist() == sets
    matrix = np.array([["a" in labels, "b" in labels] for labels in sets], int)
    model = clone(classifier).fit(topics[0], matrix)
    np.testing.assert_array_equal(model.predict(topics[0]), matrix)
    assert model.score(topics[0], matrix) == model.score(topics[0], sparse.csr_array(matrix)) == 1
    assert model.score(topics[0], matrix[:, ::-1]) == np.mean(np.array(topics[1]) != 0)
    with pytest.raises(ParavecError, match="only 0 and 1"):
        model.score(topics[0], 2 * matrix - 1)
    for results, labels in zip(load(tmp_path).predict_stream(topics[0]), sets, strict=True):
        assert sorted(label for label, _ in results) == labels
    assert load(tmp_path).score(topics[0], sets) == 1
    with pytest.raises(ParavecError, match="type and format that fit received"):
        load(tmp_path).score(topics[0], matrix)


@pytest.mark.parametrize("k", [None, 2, 5])
def test_predict_stream_gives_the_most_probable_labels(k, classifier, new_topics):
    probabilities = classifier.predict_proba(new_topics[0])
    expected = np.argsort(-probabilities, axis=1)[:, : k or 1]
    results = np.array(list(classifier.predict_stream(iter(new_topics[0]), k)))
    np.testing.assert_array_equal(results[..., 0], expected)
    np.testing.assert_allclose(results[..., 1], np.take_along_axis(probabilities, expected, 1))


def test_prediction_memory_does_not_grow_with_texts_times_classes(classifier):
    model, class_count = copy.copy(classifier), 5000
    network = dataclasses.replace(model.predictor_.model, class_count=class_count)
    params, rng = model.predictor_.params, np.random.default_rng(0)
    scores = {"kernel": rng.normal(size=(16, class_count)), "bias": np.zeros(class_count)}
    params = params | {"layers": params["layers"] | {"scores": scores}}
    model.predictor_ = dataclasses.replace(model.predictor_, model=network, params=params)
    model.calibration_ = Calibration(np.zeros(class_count, np.float32))
    model.labels_ = Labels.from_classes(range(class_count), "single")
    texts = ["t0w1", "t1w1"] * 4000  # their probabilities would take 160 MB
    expected = model.predict_proba(texts[:2]).argmax(axis=1).tolist() * 4000
    tracemalloc.start()
    try:
        assert model.predict(texts).tolist() == expected
        assert [results[0][0] for results in model.predict_stream(texts, 3)] == expected
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()


def test_the_class_limit_raises_before_the_texts_are_read():
    with pytest.raises(ParavecError, match="50,001 classes, and the limit is 50,000"):
        DANClassifier().fit([None] * 50_001, range(50_001))


def test_bigrams_distinguish_word_order():
    texts, labels = ["dog bites man", "man bites dog"] * 20, [0, 1] * 20
    assert DANClassifier(dim=16).fit(texts, labels).score(texts, labels) == 1
    assert DANClassifier(dim=16, ngrams=1).fit(texts, labels).score(texts, labels) == 0.5


@pytest.mark.parametrize(
    ("options", "weights", "expected"),
    [
        ({}, None, 0.25),
        ({"class_weight": "balanced"}, None, 0.5),
        ({"class_weight": {"b": 9}}, None, 0.75),
        ({}, [1, 1, 1, 2] * 10, 0.4),
    ],
)
def test_weights_determine_the_class_probability(options, weights, expected):
    model = DANClassifier(dim=16, **options).fit(["same"] * 40, list("aaab") * 10, weights)
    assert model.predict_proba(["same"])[0, 1] == pytest.approx(expected, abs=0.03)


def test_the_ranking_head_learns(topics, new_topics):
    assert DANClassifier(dim=16, head="ranking").fit(*topics).score(*new_topics) > 0.9


def test_early_stopping_keeps_the_best_epoch(topics):
    noise = np.random.default_rng(0).integers(2, size=150)
    model = DANClassifier(dim=16, epochs=50, validation_fraction=0.3, word_dropout=0)
    model.fit(topics[0], noise)
    losses = [epoch["held_out_loss"] for epoch in model.history_]
    _, held_out = split_held_out(150, 0.3, 0)
    assert len(losses) == np.argmin(losses) + 3 < 50
    probabilities = model.predict_proba(np.array(topics[0])[held_out])
    probabilities = probabilities[np.arange(len(held_out)), noise[held_out]]
    assert -np.log(probabilities).mean() == pytest.approx(min(losses), rel=1e-4)


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({}, ["x", "x"], "only one class"),
        ({}, None, "labels are missing"),
        ({}, ["x", None], r"labels\[1\] is missing"),
        ({}, np.array([1, np.nan]), r"labels\[1\] is missing"),
        ({}, [1, 2, 3], "2 texts but 3 labels"),
        ({}, [["x"], "y"], "is a list"),
        ({"head": "ranking"}, [["x"], ["x", "y"]], "one label for each"),
        ({"class_weight": {"z": 2}}, ["x", "y"], "no text has"),
        ({"freeze_embeddings": True}, ["x", "y"], "needs word_vectors"),
        ({"hidden": 300}, ["x", "y"], "must be a tuple"),
    ],
)
def test_invalid_input_raises(options, labels, message):
    with pytest.raises(ParavecError, match=message):
        DANClassifier(**options).fit(["a", "b"], labels)


def test_near_duplicate_labels_warn():
    with pytest.warns(UserWarning, match=r"'Good\.' and 'good' count as two classes"):
        encode_labels(["good", "bad", "Good."])
