import copy

import numpy as np
import pytest
from conftest import make_topics
from scipy import special
from sklearn import metrics
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import MultiLabelBinarizer

from paravec_jax import DANClassifier, ParavecError, load
from paravec_jax.estimators import dan_classifier
from paravec_jax.estimators.evaluation import Evaluation
from paravec_jax.estimators.trials import fit_together
from paravec_jax.inference.calibration import Calibration
from paravec_jax.inference.decisions import select_classes
from paravec_jax.options.common import CorpusStatistics
from paravec_jax.options.dan import resolve_dan_options
from paravec_jax.text.features import FeatureTable
from paravec_jax.training.autotune import sample_held_out
from paravec_jax.training.calibration import HeldOutScores


def make_noisy_texts(labels, seed):
    """Eight words of 200, of which class 1 prefers the upper half. The best accuracy is 0.81."""
    rng = np.random.default_rng(seed)
    is_upper = rng.random((len(labels), 8)) < 0.34 + 0.32 * np.array(labels)[:, None]
    ids = rng.integers(100, size=is_upper.shape) + 100 * is_upper
    return [" ".join(f"w{i}" for i in row) for row in ids]


def make_held_out(scores, targets, is_multilabel, weights=None):
    weights = np.ones(len(scores)) if weights is None else weights / weights.mean()
    arrays = scores, targets, weights, np.log(targets.sum(axis=0) + 1.0)
    prior = Calibration(np.zeros(scores.shape[1], np.float32))
    return HeldOutScores(*(a.astype(np.float32) for a in arrays), is_multilabel, prior)


@pytest.mark.parametrize("class_count", [3, 30])
def test_calibration_recovers_the_true_scale(class_count):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, (4000, class_count))
    targets = np.eye(class_count)[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)]
    calibration = make_held_out(2 * logits, targets, False).fit_calibration()
    assert calibration.scale == pytest.approx(0.5, rel=0.08)
    assert (calibration.typical_top_logit > 0) == (class_count > 10)


def test_calibration_balances_weighted_classes():
    rng = np.random.default_rng(0)
    is_rare = rng.random(8000) < 0.05
    likelihood_ratios = 2 * rng.normal(2 * is_rare - 1)
    scores = np.stack([np.zeros(8000), likelihood_ratios + np.log(0.05 / 0.95)], axis=1)
    held_out = make_held_out(scores, np.eye(2)[is_rare.astype(int)], False, 1 + 18 * is_rare)
    logits = held_out.fit_calibration().compute_logits(held_out.scores)
    np.testing.assert_allclose(np.mean(logits @ [-1, 1] - likelihood_ratios), 0, atol=0.3)


def test_the_tuned_threshold_has_the_best_micro_f1():
    rng = np.random.default_rng(0)
    scores = rng.normal(-3, 1.5, (1000, 20))
    targets = rng.random(scores.shape) < special.expit(scores)
    held_out = make_held_out(scores, targets, True)
    calibration = held_out.fit_calibration()
    probabilities = special.expit(calibration.compute_logits(held_out.scores))
    best, *others = (
        metrics.f1_score(targets, probabilities >= threshold, average="micro")
        for threshold in (calibration.threshold, 0.1, 0.15, 0.2, 0.3, 0.5)
    )
    assert best >= max(others) and best > others[-1] + 0.1


def test_a_low_top_logit_lowers_the_confidence_at_the_same_margin():
    logits = np.zeros((2, 20), np.float32)
    logits[0, :2], logits[0, 2:], logits[1, 0] = (4, 0), -20, 2.5
    calibration = Calibration(np.zeros(20, np.float32), typical_top_logit=20.0)
    probabilities = calibration.compute_probabilities(logits, False)
    plain = special.softmax(logits, axis=1)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)
    assert probabilities[0, 0] == pytest.approx(plain[0, 0], abs=0.01)
    assert probabilities[1, 1] < probabilities[1, 0] < plain[1, 0] / 3


def test_unknown_words_lower_the_confidence(classifier):
    known, diluted = classifier.predict_proba(["t0w1 c1", "t0w1 c1 " + "zzz " * 30])
    assert known.argmax() == diluted.argmax() == 0 and diluted[0] < known[0] - 0.2


def test_held_out_texts_are_stratified_and_weighted():
    strata = np.repeat([0, 1, 3], [10_000, 50, 1])
    indices, weights = sample_held_out(strata, limit=300, seed=0)
    assert np.bincount(strata[indices]).tolist() == [100, 10]
    np.testing.assert_allclose(np.bincount(strata[indices], weights), [10_000, 50])


def test_autotune_stops_early_calibrates_and_balances(tmp_path):
    labels, test_labels = [0] * 1000 + [1] * 100, [0, 1] * 500
    texts, test_texts = make_noisy_texts(labels, 0), make_noisy_texts(test_labels, 1)
    model = DANClassifier(dim=16, class_weight="balanced", char_ngram_range=None, learning_rate=0.1)
    tuned, plain = (clone(model).set_params(autotune=on).fit(texts, labels) for on in (None, False))
    assert len(tuned.history_) < len(plain.history_) == tuned.options_.epochs
    recalls = [m.evaluate(test_texts, test_labels).by_class[1].recall for m in (tuned, plain)]
    assert recalls[0] > max(0.6, recalls[1] + 0.05)
    tuned.save(tmp_path)
    margins = load(tmp_path).decision_function(test_texts)
    np.testing.assert_allclose(special.expit(margins), tuned.predict_proba(test_texts)[:, 1], 1e-4)
    trials = [clone(model).set_params(seed=seed) for seed in (1, 0)]
    assert fit_together(trials, texts, labels) == [None, None]
    np.testing.assert_allclose(trials[1].decision_function(test_texts), margins, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "corpus", "expected"),
    [
        ({}, CorpusStatistics(10**5, 10**4, class_count=77), ((2, 4), 0.7, True)),
        ({}, CorpusStatistics(10**3, 10**2, class_count=2), ((2, 4), 0.7, False)),
        ({}, CorpusStatistics(10**7, 10**5 // 4, class_count=2), (None, 0.5, False)),
        ({}, CorpusStatistics(10**5, 10**4, 0.9, class_count=2), (None, 0.5, True)),
        ({"class_weight": "balanced"}, CorpusStatistics(10**7, 10**5, 0, 2), ((2, 4), 0.7, True)),
        ({"preset": "paper"}, CorpusStatistics(10**5, 10**4, class_count=77), (None, 0.3, False)),
    ],
)
def test_defaults_follow_the_corpus(options, corpus, expected):
    resolved = resolve_dan_options(DANClassifier(**options).validate_options(), corpus)
    assert (resolved.char_ngram_range, resolved.word_dropout, resolved.autotune) == expected


@pytest.mark.parametrize(
    ("k", "threshold", "min_count", "expected"),
    [
        (1, 0.0, 0, [[2], [0]]),
        (1, 0.5, 0, [[2], []]),
        (2, 0.15, 0, [[2, 0], [0]]),
        (9, 0.0, 0, [[2, 0, 1], [0, 2, 1]]),
        (None, 0.5, 0, [[2, 0], []]),
        (None, 0.5, 1, [[2, 0], [0]]),
    ],
)
def test_select_classes(k, threshold, min_count, expected):
    probabilities = np.array([[0.6, 0.2, 0.9], [0.3, 0.05, 0.1]], np.float32)
    selection = select_classes(special.logit(probabilities), probabilities, k, threshold, min_count)
    assert [ids.tolist() for ids in np.split(selection.ids, selection.offsets[1:-1])] == expected
    assert selection.counts.tolist() == [p[i] for p, r in zip(probabilities, expected) for i in r]  # noqa: B905


def test_predict_abstains_under_the_threshold(classifier):
    texts = ["t1w1 t1w2 t1w3", "t0w1 t1w1 t2w1"]
    assert classifier.predict(texts, threshold=0.9).tolist() == [1, None]
    assert [len(row) for row in classifier.predict_stream(texts, 3, 0.9)] == [1, 0]
    evaluation = classifier.evaluate(texts, [1, 0], threshold=0.9)
    assert evaluation.accuracy == evaluation.answered_fraction == 0.5
    with pytest.raises(ParavecError, match="from 0 to 1; got 90"):
        classifier.predict(texts, threshold=90)


def test_a_text_gets_a_label_where_every_training_text_had_one(classifier, topics):
    model = clone(classifier).fit(topics[0], [[topic] for topic in topics[1]])
    model.calibration_ = model.calibration_._replace(threshold=1.0)
    assert model.predict(["t2w1 c1"]).tolist() == [[2]]
    assert model.predict(["t2w1 c1"], threshold=1).tolist() == [[]]


def test_evaluation_equals_scikit_learns_metrics():
    rng = np.random.default_rng(0)
    expected, predicted, best = (
        [set(rng.choice(5, rng.integers(3)).tolist()) for _ in range(60)] for _ in range(3)
    )
    evaluation = Evaluation(list(range(6)), expected, predicted, best, 2)
    true, found, top = map(MultiLabelBinarizer().fit_transform, (expected, predicted, best))
    assert evaluation.accuracy == metrics.accuracy_score(true, found)
    assert evaluation.macro_f1 == pytest.approx(metrics.f1_score(true, found, average="macro"))
    for scores, matrix in ((evaluation.micro, found), (evaluation.at_k, top)):
        reference = metrics.precision_recall_fscore_support(true, matrix, average="micro")
        np.testing.assert_allclose(scores[:3], reference[:3])
    by_class = np.transpose(metrics.precision_recall_fscore_support(true, found, average=None))
    np.testing.assert_allclose(list(evaluation.by_class.values())[:5], by_class)
    with pytest.raises(ParavecError, match="one label for each"):
        evaluation.compute_confusion_matrix()


def test_contributions_sum_to_the_margin(classifier):
    text = "t0w1 c1 t0w1 c2 t1w3 t0w5x"
    words, contributions = zip(*classifier.explain(text), strict=True)
    assert list(words) == text.split()
    assert min(contributions[0], contributions[5]) > abs(contributions[1]) > contributions[4]
    calibration, direction = classifier.calibration_, [1, -0.5, -0.5]
    bias = calibration.scale * classifier.predictor_.params["layers"]["scores"]["bias"]
    baseline = (np.asarray(bias) + calibration.offsets) * (6 / 7) ** 0.5
    margin = (classifier.decision_function([text])[0] - baseline) @ direction
    assert sum(contributions) == pytest.approx(margin, rel=1e-4)
    assert max(classifier.explain(text, label=1), key=lambda pair: pair[1])[0] == "t1w3"
    assert classifier.explain("") == []
    with pytest.raises(ParavecError, match="no class 'x'"):
        classifier.explain(text, "x")


@pytest.mark.parametrize("power", [1, 2])
def test_a_folded_word_pools_as_it_does_with_its_subwords(power, classifier):
    vocabulary = classifier.vocabulary_
    subwords = classifier.subwords_
    rng = np.random.default_rng(0)
    size = len(vocabulary) + len(subwords)
    weights, rows = 0.5 + rng.random(size, np.float32), rng.random((size, 4), np.float32)
    folded = FeatureTable(vocabulary, subwords, weights, rows, power).fold_subwords()
    ids = [3, *(subwords.split_words([vocabulary[3]]).ids + len(vocabulary))]
    assert len(ids) > 3
    assert folded.weights[3] == pytest.approx(np.linalg.norm(weights[ids], power))
    np.testing.assert_allclose(
        folded.weights[3] * folded.embeddings[3], weights[ids] @ rows[ids], 1e-5
    )
    np.testing.assert_allclose(folded.unfold_subwords().embeddings, rows, atol=1e-3)


@pytest.mark.parametrize("count", [1, 80, 700])
def test_pruning_keeps_each_feature_with_its_row(count, classifier):
    table = classifier._get_table()
    table = table._replace(
        embeddings=np.random.default_rng(0).lognormal(0, 2, table.embeddings.shape)
    )
    pruned = table.prune(count)
    assert len(pruned.weights) == len(pruned.vocabulary) + len(pruned.subwords) == count

    def get_rows(table):
        names = [*map(table.vocabulary.__getitem__, range(len(table.vocabulary)))]
        return dict(zip(names + table.subwords.keys.tolist(), table.embeddings[:, 0], strict=True))

    assert get_rows(pruned).items() <= get_rows(table).items()
    assert count == 1 or len(pruned.vocabulary.keys) > 0


def test_a_pruned_model_predicts_and_is_not_pruned_again(
    classifier, new_topics, tmp_path, monkeypatch
):
    monkeypatch.setattr(dan_classifier, "_INT8_MIN_TABLE_SIZE", 0)
    size = len(classifier.predictor_.word_weights)
    classifier.save(tmp_path, precision="int8")
    small = load(tmp_path)
    assert len(small.predictor_.word_weights) < size == len(classifier.predictor_.word_weights)
    assert small.score(*new_topics) == 1
    small.save(tmp_path, precision="int8")
    assert len(load(tmp_path).vocabulary_) == len(small.vocabulary_)
    with pytest.raises(ParavecError, match="max_features must be a positive integer"):
        classifier.save(tmp_path, max_features=0)


def test_added_documents_are_searched_and_saved(classifier, topics, tmp_path):
    model = copy.copy(classifier)
    with pytest.raises(ParavecError, match="no documents to search"):
        model.search("t0w1")
    model.add(topics[0]).remove_documents([0]).save(tmp_path)
    results = load(tmp_path).search("t2w1 t2w7", k=20, method="dense")
    assert [topics[1][index] for index, _ in results] == [2] * 20
    assert load(tmp_path).search(topics[0][5], k=1)[0][0] == 5
    np.testing.assert_allclose(model.vectors_, classifier.transform(topics[0][1:]), atol=1e-6)


def test_a_new_class_alone_keeps_the_old_ones(classifier, new_topics, tmp_path):
    texts, labels = make_topics(150, seed=2)
    texts = [text.replace("t0w", "new") for text, y in zip(texts, labels, strict=True) if y == 0]
    classifier.save(tmp_path)
    model = clone(DANClassifier(init_model=tmp_path)).fit(texts[10:], [-1] * len(texts[10:]))
    assert model.classes_.tolist() == [-1, 0, 1, 2] and model.options_.dim == 16
    assert model.score(texts[:10], [-1] * 10) == 1 and model.score(*new_topics) > 0.95


def test_continuing_without_a_step_changes_no_score(classifier, topics, new_topics):
    model = DANClassifier(init_model=FrozenEstimator(classifier), learning_rate=1e-12, epochs=1)
    model.fit([" ".join(text.split()[:1]) for text in topics[0]], topics[1])
    expected = classifier.decision_function(new_topics[0])
    np.testing.assert_allclose(model.decision_function(new_topics[0]), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({"dim": 8}, [0, 1], "init_model has dim=16"),
        ({"char_ngram_range": None}, [0, 1], "init_model has char_ngram_range"),
        ({}, [[0], [0, 1]], "format 'single'"),
        ({"init_model": DANClassifier()}, [0, 1], "must be a fitted"),
    ],
)
def test_an_incompatible_init_model_raises(options, labels, message, classifier):
    with pytest.raises(ParavecError, match=message):
        DANClassifier(**{"init_model": classifier} | options).fit(["a", "b"], labels)


def test_a_model_without_a_calibration_folds_its_subwords(classifier, new_topics):
    model, table = copy.copy(classifier), classifier._get_table().unfold_subwords()
    model._set_table(table)
    saved = model._encode_model([])
    del saved.metadata["calibration"]
    model._restore(saved)
    expected = classifier.transform(new_topics[0])
    np.testing.assert_allclose(model.transform(new_topics[0]), expected, atol=1e-4)
    assert model.calibration_.scale == 1
