import pickle

import datasets
import jax
import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import estimator_checks, get_tags

from paravec_jax import DANClassifier, ParagraphVectors, ParavecError, load
from paravec_jax.data import inputs
from paravec_jax.errors import UnknownTextWarning
from paravec_jax.estimators import base, fitting

TRANSFORMER_CHECK_NAMES = (
    "dict_unchanged dont_overwrite_parameters estimators_fit_returns_self estimators_pickle "
    "estimators_overwrite_params fit_check_is_fitted fit_idempotent fit_score_takes_y "
    "methods_sample_order_invariance methods_subset_invariance pipeline_consistency "
    "readonly_memmap_input"
).split()
CLASSIFIER_CHECK_NAMES = (
    "all_zero_sample_weights_error class_weight_classifiers classifiers_classes "
    "classifiers_multilabel_output_format_predict "
    "classifiers_multilabel_output_format_predict_proba "
    "classifiers_multilabel_representation_invariance classifiers_one_label "
    "classifiers_regression_target requires_y_none sample_weights_list sample_weights_not_an_array "
    "sample_weights_not_overwritten sample_weights_pandas_series sample_weights_shape "
    "supervised_y_no_nan"
).split()
CONTAINERS = {
    "generator": lambda texts: (text for text in texts),
    "tokens": lambda texts: [text.split() for text in texts],
    "numpy": np.array,
    "numpy column": lambda texts: np.array(texts)[:, None],
    "series": lambda texts: pd.Series(texts, index=range(len(texts), 0, -1)),
    "frame": lambda texts: pd.DataFrame({"n": 1, "Text": texts}),
    "arrow": lambda texts: pa.chunked_array([texts[:7], texts[7:]]),
    "arrow tokens": lambda texts: pa.array([text.split() for text in texts]),
    "table": lambda texts: pa.table({"anything": texts}),
    "dataset": lambda texts: datasets.Dataset.from_dict({"text": texts}),
    "dataset column": lambda texts: datasets.Dataset.from_dict({"text": texts})["text"],
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_every_collection_gives_the_same_model(kind, paragraph_vectors, topics):
    np.testing.assert_array_equal(
        clone(paragraph_vectors).fit_transform(CONTAINERS[kind](topics[0])),
        paragraph_vectors.vectors_,
    )


def test_search_is_the_cosine_of_transform(paragraph_vectors, topics):
    ids = [f"doc {i}" for i in range(150)]
    model = clone(paragraph_vectors).set_params(normalize=False).fit(topics[0], ids=np.array(ids))
    rows, (query,) = model.transform(topics[0]), model.transform(["t1w1 c2"])
    cosines = rows @ query / np.linalg.norm(rows, axis=1) / np.linalg.norm(query)
    results = model.search("t1w1 c2", k=1000, method="dense")
    assert [name for name, _ in results[:5]] == [ids[i] for i in np.argsort(-cosines)[:5]]
    np.testing.assert_allclose([cosine for _, cosine in results], np.sort(cosines)[::-1], atol=1e-5)
    assert [paragraph_vectors.search(text, k=1)[0][0] for text in topics[0]] == list(range(150))


@pytest.mark.parametrize("texts", [["one"], ["a b c"], ["a b", "a b"]], ids=str)
@pytest.mark.filterwarnings("ignore::paravec_jax.errors.UnknownTextWarning")
def test_the_smallest_corpora_give_the_vectors_of_transform(texts):
    model = ParagraphVectors(dim=16, epochs=2)
    fitted = model.fit_transform(texts)
    np.testing.assert_allclose(np.linalg.norm(fitted, axis=1), 1, atol=1e-4)
    np.testing.assert_allclose(model.transform(texts), fitted, atol=1e-4)


def test_no_texts_give_no_rows(paragraph_vectors, classifier):
    assert paragraph_vectors.transform([]).shape == (0, 16)
    assert classifier.predict_proba([]).shape == (0, 3)
    assert classifier.predict([]).shape == (0,)


@pytest.mark.parametrize(
    ("options", "texts", "ids", "message"),
    [
        ({}, "one text", None, "Pass a list"),
        ({}, {"a", "b"}, None, "ordered"),
        ({}, ["a", None], None, "Text 1 is missing"),
        ({}, pd.Series(["a", pd.NA], dtype="string"), None, "Text 1 is missing"),
        ({}, ["a", float("nan")], None, "Text 1 is missing"),
        ({}, ["a", b"b"], None, "type bytes"),
        ({}, [], None, "nothing to learn"),
        ({}, ["", " "], None, "nothing to learn"),
        ({}, ["a", "b"], [1, 1], "Duplicate ids"),
        ({}, ["a", "b"], [1], "2 texts but 1 ids"),
        ({"min_count": 9}, ["a"], None, "Lower min_count"),
        ({"model": "dbov"}, ["a"], None, "Did you mean 'dbow'"),
        ({"dims": 3}, ["a"], None, "Did you mean 'dim'"),
        ({"dim": 0}, ["a"], None, "from 1 to"),
        ({"epochs": 1.5}, ["a"], None, "an integer"),
        ({"n_jobs": 0}, ["a"], None, "no thread"),
        ({"optimizer": "adma"}, ["a"], None, "Did you mean 'adam'"),
        ({"window": 5}, ["a"], None, "no effect"),
        ({"negatives": 5, "objective": "hierarchical"}, ["a"], None, "no effect"),
        ({"model": "words", "inference": "solver"}, ["a"], None, "no effect"),
        ({"model": "dm", "train_words": True}, ["a"], None, "no effect"),
        ({"objective": "cosine", "inference": "solver"}, ["a"], None, "requires a convex"),
        ({"checkpoint_seconds": 1}, ["a"], None, "needs a workdir"),
        ({"distributed": True}, ["a"], None, "jax.distributed.initialize"),
        ({"model": "dm", "ngrams": 2}, ["a"], None, "Only PV-DBOW"),
    ],
)
def test_invalid_input_raises(options, texts, ids, message):
    with pytest.raises(ParavecError, match=message):
        ParagraphVectors(**options).fit(texts, ids=ids)


def test_use_before_fit_is_refused(tmp_path):
    for use in (ParagraphVectors().transform, DANClassifier().predict):
        with pytest.raises(NotFittedError):
            use(["a"])
    with pytest.raises(NotFittedError):
        ParagraphVectors().save(tmp_path)


@pytest.mark.parametrize("is_classifier", [pytest.param(True, marks=pytest.mark.slow), False])
def test_pipelines_and_grid_search(is_classifier, topics, new_topics):
    steps = [("text", ParagraphVectors(dim=16, epochs=5)), ("probe", LogisticRegression())]
    pipeline = Pipeline([("text", DANClassifier(dim=16, epochs=5))] if is_classifier else steps)
    grid = GridSearchCV(pipeline, {"text__seed": [3, 4]}, cv=2, error_score="raise")
    grid.fit(*topics)
    assert grid.best_estimator_["text"].options_.seed == grid.best_params_["text__seed"]
    assert grid.score(*new_topics) > 0.9


def test_a_program_that_uses_64_bits_gets_the_same_models(paragraph_vectors, classifier, topics):
    jax.config.update("jax_enable_x64", True)
    try:
        for model in (paragraph_vectors, classifier):
            again = clone(model).fit(*topics).transform(topics[0])
            np.testing.assert_allclose(again, model.transform(topics[0]), atol=1e-5)
    finally:
        jax.config.update("jax_enable_x64", False)


def test_clone_and_pickle(paragraph_vectors, classifier, new_topics):
    for model in (paragraph_vectors, classifier):
        assert clone(model).get_params() == model.get_params()
        assert not hasattr(clone(model), "options_")
        copy = pickle.loads(pickle.dumps(model))
        np.testing.assert_array_equal(copy.transform(new_topics[0]), model.transform(new_topics[0]))


def test_read_only_arrays(paragraph_vectors, classifier, new_topics, tmp_path):
    texts, copies = new_topics[0], []
    for index, model in enumerate((paragraph_vectors, classifier)):
        expected = model.transform(texts)  # which also builds the vocabulary's cached indices
        joblib.dump(model, tmp_path / str(index))
        copies.append(joblib.load(tmp_path / str(index), mmap_mode="r"))
        read_only_texts = np.array(texts)
        read_only_texts.flags.writeable = False
        np.testing.assert_array_equal(copies[-1].transform(read_only_texts), expected)
        np.testing.assert_allclose(copies[-1].transform(texts[:1]), expected[:1], atol=1e-4)
    assert copies[0].add(texts).search(texts[3], k=1)[0][0] == 153
    assert copies[1].score(texts, new_topics[1]) == classifier.score(*new_topics)


def test_the_fitted_text_column_is_used_again(paragraph_vectors, topics, new_topics, tmp_path):
    clone(paragraph_vectors).fit(pd.DataFrame({"n": 1, "remark": topics[0]})).save(tmp_path)
    texts = new_topics[0]
    frame = pd.DataFrame({"text": texts[::-1], "remark": texts})
    np.testing.assert_array_equal(
        load(tmp_path).transform(frame), paragraph_vectors.transform(texts)
    )
    assert load(tmp_path).transform(frame[:0]).shape == (0, 16)
    with pytest.raises(ParavecError, match="no column 'remark', which training used"):
        load(tmp_path).transform(pd.DataFrame({"n": texts}))


def test_a_column_transformer_cannot_drop_a_text_column(paragraph_vectors, topics):
    frame = pd.DataFrame({"title": [text[:20] for text in topics[0]], "body": topics[0]})
    with pytest.raises(ParavecError, match="two text columns"):
        ColumnTransformer([("text", paragraph_vectors, ["title", "body"])]).fit(frame)
    result = ColumnTransformer([("text", paragraph_vectors, ["body"])]).fit_transform(frame)
    np.testing.assert_array_equal(result, paragraph_vectors.vectors_)


def test_ids_in_the_position_of_y_raise_outside_a_pipeline(paragraph_vectors, topics):
    ids = [f"d{index}" for index in range(150)]
    for fit in (clone(paragraph_vectors).fit, clone(paragraph_vectors).fit_transform):
        with pytest.raises(ParavecError, match=r"fit\(texts, ids=ids\)"):
            fit(topics[0], ids)
    assert Pipeline([("text", clone(paragraph_vectors))]).fit(topics[0], ids)[0].ids_ == range(150)


def test_a_text_with_only_known_punctuation_is_unknown(paragraph_vectors, classifier, topics):
    texts = [f"{text} {'. . .' if y else '!'} 🙂" for text, y in zip(*topics, strict=True)]
    queries = ["xqzt.", ". . . . . .", "", "t0w1.", "t0w1", "🙂"]
    with pytest.warns(UnknownTextWarning, match="1 of 150 texts"):
        model = clone(paragraph_vectors).fit([*texts[:-1], "..."])
    assert not model.vectors_[-1].any()
    with pytest.warns(UnknownTextWarning, match="3 of 6 texts"):
        result = model.transform(queries)
    assert result.any(axis=1).tolist() == [False] * 3 + [True] * 3
    assert np.abs(result[3] - result[4]).max() > 0.01  # punctuation still counts beside a word
    with pytest.warns(UnknownTextWarning, match="3 of 6 texts"):
        probabilities = clone(classifier).fit(texts, topics[1]).predict_proba(queries)
    np.testing.assert_array_equal(probabilities[:2], probabilities[[2, 2]])


@pytest.mark.parametrize("estimator_type", [ParagraphVectors, DANClassifier])
def test_scikit_learn_sees_the_texts_as_x(estimator_type):
    routing = estimator_type().get_metadata_routing()
    requests = {*routing.fit.requests, *routing.transform.requests, *routing.predict.requests}
    assert requests == (
        {"ids", "tags"} if estimator_type is ParagraphVectors else {"sample_weight", "threshold"}
    )
    tags = get_tags(estimator_type())
    assert tags.input_tags == get_tags(TfidfVectorizer()).input_tags
    assert tags.transformer_tags.preserves_dtype == []
    assert estimator_type is ParagraphVectors or tags.classifier_tags.multi_label


@pytest.mark.parametrize("estimator_type", [ParagraphVectors, DANClassifier])
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_estimator_tags_renamed,
        estimator_checks.check_estimators_unfitted,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_mixin_order,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_set_params,
        estimator_checks.check_transformers_unfitted,
        estimator_checks.check_valid_tag_types,
    ],
    ids=lambda check: check.__name__,
)
def test_scikit_learn_checks_that_need_no_data(check, estimator_type):
    check(estimator_type.__name__, estimator_type())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::paravec_jax.errors.UnknownTextWarning")
@pytest.mark.parametrize(
    ("estimator_type", "name"),
    [
        *((t, name) for t in (ParagraphVectors, DANClassifier) for name in TRANSFORMER_CHECK_NAMES),
        *((DANClassifier, name) for name in CLASSIFIER_CHECK_NAMES),
    ],
)
def test_scikit_learn_checks_on_numbers_written_as_words(estimator_type, name, monkeypatch):
    """The checks pass numeric matrices, so each row is converted to a text of binned values."""

    def iterate_words(matrix, *arguments):
        rows = np.asarray(matrix, float).round().astype(int).tolist()
        texts = [" ".join(f"c{i}v{value + 1000}" for i, value in enumerate(row)) for row in rows]
        return inputs.iterate_text_blocks(texts, *arguments)

    for module in (base, fitting):
        monkeypatch.setattr(module, "iterate_text_blocks", iterate_words)
        monkeypatch.setattr(module, "is_tabular", lambda _: False)
    getattr(estimator_checks, f"check_{name}")(estimator_type.__name__, estimator_type(dim=16))
