"""The classifiers that are fitted on frozen vectors, and the bag-of-words baseline."""

import warnings
from collections.abc import Callable, Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from paravec_jax.errors import ParavecError
from paravec_jax.estimators.labels import encode_labels
from paravec_jax.text.tokenizer import Text

type PredictFunction = Callable[[ArrayLike | Sequence[Text]], list[Hashable]]


def make_probe(kind: str = "logistic", seed: int = 0, strong_l2: bool = False) -> Pipeline:
    """Logistic regression, or the paper's 50 hidden units. `strong_l2` raises the L2 term."""
    if kind == "logistic":
        classifier = LogisticRegression(alpha=1000 if strong_l2 else 10, max_iter=200, tol=1e-3)
    elif kind == "hidden":
        classifier = MLPClassifier(
            (50,),
            alpha=15 if strong_l2 else 5,
            learning_rate_init=2e-4,
            early_stopping=True,
            random_state=seed,
        )
    else:
        raise ParavecError(f"The probe {kind!r} is unknown. Choose logistic or hidden.")
    return make_pipeline(StandardScaler(), classifier)


def fit_pipeline(
    pipeline: Pipeline,
    inputs: ArrayLike | Sequence[Text],
    labels: Sequence[object],
    weights: ArrayLike | None = None,
) -> Pipeline:
    """Fits a pipeline. The weights go to its classifier."""
    fit_params = {} if weights is None else {f"{pipeline.steps[-1][0]}__sample_weight": weights}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return pipeline.fit(inputs, labels, **fit_params)


def list_labels(predicted: ArrayLike) -> list[Hashable]:
    """An estimator's predictions, with each list of labels as a frozenset."""
    return [frozenset(y) if isinstance(y, list) else y for y in np.asarray(predicted).tolist()]


def fit_classifier(
    pipeline: Pipeline,
    inputs: ArrayLike | Sequence[Text],
    labels: Sequence[Hashable],
    weights: ArrayLike | None = None,
) -> PredictFunction:
    """Fits `pipeline` to labels of any type or, one class against the rest, to sets of labels."""
    encoding, targets = encode_labels(labels)
    if encoding.format == "single":
        fit_pipeline(pipeline, inputs, targets.indices.tolist(), weights)
        return lambda new_inputs: list_labels(encoding.classes[pipeline.predict(new_inputs)])
    name, classifier = pipeline.steps[-1]
    pipeline.set_params(**{name: OneVsRestClassifier(classifier)})
    fit_pipeline(pipeline, inputs, targets.toarray().astype(int).tolist(), weights)
    return lambda new_inputs: [
        frozenset(encoding.classes[row > 0].tolist()) for row in pipeline.predict(new_inputs)
    ]


def fit_probe(vectors: ArrayLike, labels: Sequence[object]) -> Pipeline:
    """The logistic regression with which the benchmarks score vectors."""
    return fit_pipeline(make_probe(), vectors, labels)


def to_string(text: Text) -> str:
    """Joins a token list, for libraries that take only strings."""
    return text if isinstance(text, str) else " ".join(text)


def make_tfidf(ngrams: tuple[int, int] = (1, 2)) -> TfidfVectorizer:
    """TF-IDF with sublinear term frequencies."""
    return TfidfVectorizer(
        preprocessor=lambda text: to_string(text).lower(), ngram_range=ngrams, sublinear_tf=True
    )


def make_bag_of_words_classifier() -> Pipeline:
    """A linear SVM on the TF-IDF of words and bigrams."""
    return make_pipeline(make_tfidf(), LinearSVC(random_state=0))
