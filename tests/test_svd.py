"""The SVD initialization, and its projection to each objective's rows."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paravec_jax import ParagraphVectors
from paravec_jax.objectives.hierarchical import HierarchicalSoftmax, compute_path_log_probability
from paravec_jax.sparse.updates import RMS_COLUMN_COUNT
from paravec_jax.text.corpus import Corpus, compute_offsets
from paravec_jax.training.svd import compute_svd_init

compute_gradients = jax.jit(jax.vmap(jax.grad(compute_path_log_probability), (None, 0, 0)))


@given(seed=st.integers(0, 10**6))
def test_first_gradient_of_a_path_follows_its_word_vector(seed):
    rng, objective = np.random.default_rng(seed), HierarchicalSoftmax()
    vectors = rng.normal(size=(9, 4)).astype(np.float32)
    constants = objective.make_constants(rng.integers(1, 100, 9), None)
    paths = constants["paths"][:-1]
    nodes = objective.project_to_output_rows(constants, vectors).take(
        paths >> 1, axis=0, mode="clip"
    )
    gradients = compute_gradients(np.zeros(4), nodes, paths)
    np.testing.assert_allclose(gradients - gradients[:1], vectors - vectors[:1], atol=1e-5)


def test_initialization_spans_the_leading_singular_vectors():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.kron(5 * np.eye(3), np.ones((20, 4))) + 0.1)
    corpus = Corpus(
        np.tile(np.arange(12, dtype=np.int32), 60).repeat(counts.ravel()),
        compute_offsets(counts.sum(axis=1)),
    )
    start = compute_svd_init(corpus, np.ones(12, np.float32), 3, rng)
    leading = np.linalg.svd(counts / np.linalg.norm(counts, axis=1, keepdims=True))[2][:3]
    assert np.linalg.matrix_rank(start) == 3
    np.testing.assert_allclose(leading.T @ leading @ start, start, atol=1e-3)


@pytest.mark.parametrize(
    ("first", "second", "related"), [("elections", "elected", True), ("123456", "123457", False)]
)
def test_words_with_one_stem_start_close_but_numbers_do_not(first, second, related):
    texts = [f"{word} filler{i}" for i, word in enumerate([first, second, *"abcdef"] * 2)]
    model = ParagraphVectors(dim=16, char_ngram_range=None, overlap_weight=0)
    one, other = model.fit(texts).transform([first, second])
    assert (one @ other > 0.3) == related


@pytest.mark.parametrize(("model", "objective"), [("dbow", "negative"), ("dm", "hierarchical")])
def test_initialization_separates_topics_before_any_step(model, objective, topics):
    texts, labels = topics[0], np.array(topics[1])
    options = {"model": model, "objective": objective, "epochs": 1, "learning_rate": 1e-9}
    vectors = ParagraphVectors(dim=16, **options).fit_transform(texts)
    nearest = np.argsort(vectors @ vectors.T)[:, -2]
    assert np.mean(labels[nearest] == labels) > 0.9


def test_wide_initialization_of_few_texts_fills_the_last_columns():
    rng = np.random.default_rng(0)
    corpus = Corpus(rng.integers(50, size=200, dtype=np.int32), np.arange(0, 201, 20))
    table = compute_svd_init(corpus, np.ones(50, np.float32), 400, rng)
    assert np.linalg.matrix_rank(table, 1e-3) == 10
    assert np.mean(table[:, -RMS_COLUMN_COUNT:] ** 2) == pytest.approx(np.mean(table**2), rel=0.3)


def test_wide_model_of_few_texts_learns(topics):
    history = ParagraphVectors(dim=400, objective="hierarchical").fit(topics[0][:50]).history_
    assert history[-1]["loss"] < history[0]["loss"] < 10
