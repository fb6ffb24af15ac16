"""Le and Mikolov's retrieval triplets, built from a search collection's judgements."""

import functools
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from experiments import probes
from experiments.config import Context
from experiments.data.beir import Collection, load_collection
from experiments.tasks.base import Evaluation, Fold
from paravec_jax import ParagraphVectors

_TRIPLETS_PER_QUERY = 100


def make_triplets(collection: Collection) -> NDArray[np.int64]:
    """Rows of two documents that are relevant to one query, and a random one that is not."""
    rng, rows = np.random.default_rng(0), []
    for relevant in collection.relevant:
        irrelevant = np.setdiff1d(np.arange(len(collection.documents)), relevant)
        if len(relevant) > 1:
            rows += [
                (*rng.choice(relevant, 2, False), rng.choice(irrelevant))
                for _ in range(_TRIPLETS_PER_QUERY)
            ]
    return np.array(rows)


def compute_margin_terms(vectors: ArrayLike, triplets: NDArray[np.int64]) -> sparse.csr_array:
    """By triplet and feature, the term of `cosine(first, second) - cosine(first, random)`."""
    first, second, random = (sparse.csr_array(normalize(vectors))[rows] for rows in triplets.T)
    return first * (second - random)


def _compute_error_rate(margin_terms: sparse.csr_array, weights: ArrayLike | None = None) -> float:
    total = margin_terms @ (np.ones(margin_terms.shape[1]) if weights is None else weights)
    return 100 * float(np.mean((total < 0) + (total == 0) / 2))  # a tie counts as half


def _fit_feature_weights(margin_terms: sparse.csr_array) -> NDArray[np.float64]:
    """A weight for each feature that widens the training margins, shrunk towards equal weights."""
    features = sparse.hstack([margin_terms, 10 * margin_terms.sum(axis=1)[:, None]])
    labels = np.repeat([1, 0], margin_terms.shape[0])
    fitted = LogisticRegression(fit_intercept=False).fit(
        sparse.vstack([features, -features]), labels
    )
    return fitted.coef_[0, :-1] + 10 * fitted.coef_[0, -1]


def _score_triplets(
    context: Context, collection: Collection, model: ParagraphVectors
) -> Evaluation:
    config, options = context.config, model.get_params()
    texts, test = collection.documents, make_triplets(collection.select_queries(config.data.split))
    scores = {"error": _compute_error_rate(compute_margin_terms(model.vectors_, test))}
    if config.baselines:
        shared_options = {name: options[name] for name in ("dim", "epochs", "seed", "n_jobs")}
        means = ParagraphVectors(model="words", **shared_options).fit_transform(texts)
        words, bigrams = (probes.make_tfidf((1, n)).fit_transform(texts) for n in (1, 2))
        for name, vectors in (
            ("word_mean", means),
            ("tfidf_words", words),
            ("tfidf_bigrams", bigrams),
        ):
            scores[f"{name}_error"] = _compute_error_rate(compute_margin_terms(vectors, test))
        if config.data.split == "test":
            weights = _fit_feature_weights(
                compute_margin_terms(
                    bigrams, make_triplets(collection.select_queries("validation"))
                )
            )
            scores["weighted_bigrams_error"] = _compute_error_rate(
                compute_margin_terms(bigrams, test), weights
            )
    return Evaluation(scores)


def iterate_triplet_folds(context: Context) -> Iterator[Fold[ParagraphVectors]]:
    """An error is a random document that is nearer than a relevant one."""
    collection = load_collection(context.config.data.name, context.data_dir)
    evaluate = functools.partial(_score_triplets, context, collection)
    yield Fold(evaluate, collection.relevant, collection.documents)
