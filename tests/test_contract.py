"""What every model must do with every objective. No case has the SVD initialization."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from paravec_jax import ParagraphVectors

MODELS = {
    "dbow": {},
    "concat": {"model": "dm", "combine": "concat", "window": 2},
    "mean": {"model": "dm", "window": 2},
    "sum": {"model": "dm", "combine": "sum", "context": "left", "window": 2},
    "words": {"model": "words", "window": 2},
}
OBJECTIVES = {
    name: {"objective": name} for name in ("negative", "hierarchical", "softmax", "cosine")
}
OBJECTIVES["scan"] = {"objective": "hierarchical", "hierarchical_implementation": "scan"}
QUICK_CASES = set(
    zip(MODELS, ["softmax", "negative", "scan", "cosine", "hierarchical"], strict=True)
)
CASES = [
    pytest.param(
        model, objective, marks=() if (model, objective) in QUICK_CASES else pytest.mark.slow
    )
    for model in MODELS
    for objective in OBJECTIVES
]


def assert_learns_topics(options, topics, new_topics):
    has_svd = options.get("model") != "words" and options.get("objective") != "cosine"
    options = ({"spectral_start": False} if has_svd else {}) | options
    model = ParagraphVectors(dim=16, epochs=10, **options)
    (texts, labels), (new_texts, new_labels) = topics, new_topics
    fitted, new = model.fit_transform(texts), model.transform(new_texts)
    assert new.dtype == np.float32 and new.shape == (60, 16 * len(model.encoders_))
    assert model.history_[-1]["loss"] < 0.98 * model.history_[0]["loss"]
    assert LogisticRegression().fit(fitted, labels).score(new, new_labels) > 0.95
    # A random projection of the words also passes that probe, but leaves a topic's texts far apart.
    assert np.mean((new @ new.T)[np.equal.outer(new_labels, new_labels)]) > 0.7
    np.testing.assert_allclose(model.transform(texts[::-1][:40]), fitted[::-1][:40], atol=1e-4)


@pytest.mark.parametrize(("model", "objective"), CASES)
def test_model_learns_topics_with_objective(model, objective, topics, new_topics):
    assert_learns_topics(MODELS[model] | OBJECTIVES[objective], topics, new_topics)


@pytest.mark.parametrize(
    "options",
    [
        {"train_words": True, "window": 2},
        {"optimizer": "adam"},
        pytest.param({"model": "dm+dbow", "window": 2, "ngrams": 2}, marks=pytest.mark.slow),
        # From small random rows, SGD needs more steps than this corpus has.
        pytest.param({"optimizer": "sgd", "spectral_start": True}, marks=pytest.mark.slow),
        pytest.param({"optimizer": "optax.rmsprop"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_other_settings_learn_topics(options, topics, new_topics):
    assert_learns_topics(options, topics, new_topics)


def test_contract_fails_without_learning(topics, new_topics):
    with pytest.raises(AssertionError):
        assert_learns_topics({"optimizer": "adam", "learning_rate": 1e-9}, topics, new_topics)
