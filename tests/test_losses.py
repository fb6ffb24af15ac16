"""Each public loss and its gradient, against the papers' equations in NumPy."""

import functools

import jax
import numpy as np
import pytest
import reference
from scipy import special

from paravec_jax import functional
from paravec_jax.batching.segments import SegmentedCorpus
from paravec_jax.functional import DAN, DBOW, DM, Corpus, LabelledBatch, ParagraphBatch
from paravec_jax.models.dan import apply_word_dropout
from paravec_jax.objectives.huffman import build_huffman_paths
from paravec_jax.sparse.backend import choose_backend, use_backend
from paravec_jax.sparse.gradients import densify_gradients
from paravec_jax.text.corpus import compute_offsets

MODELS = {
    "dbow": DBOW(16),
    "concat": DM(16, 2, "concat", "left"),
    "mean": DM(16, 2, "mean", "both"),
    "sum": DM(16, 3, "sum", "left"),
    "words": DM(16, 1, "concat", "both", paragraph=False),
}
OBJECTIVES = {
    "hierarchical": functional.HierarchicalSoftmax(),
    "scan": functional.HierarchicalSoftmax("scan"),
    "negative": functional.NegativeSampling(3, frequency_bias=True),
    "softmax": functional.Softmax(),
    "cosine": functional.CosineNegativeSampling(3),
}
CASES = [(model, objective) for model in ("dbow", "concat") for objective in OBJECTIVES]
CASES += [("mean", "negative"), ("mean", "scan"), ("sum", "hierarchical"), ("words", "softmax")]
COUNTS = np.array([40.0, 22, 13, 9, 5, 3, 2, 1, 1])
TEXTS = [[0, 3, 3, 1, 8, 0, 2], [], [5], [7, 0, 0, 4]]
NOISE_IDS = np.array([0, 4, 1, 0, 8, 2, 6], np.int32)


def make_corpus(texts):
    return Corpus(np.concatenate(texts).astype(np.int32), compute_offsets(list(map(len, texts))))


def make_random_params(init):
    rng = np.random.default_rng(0)
    return jax.tree.map(
        lambda s: rng.normal(0, 0.4, s.shape).astype(np.float32),
        jax.eval_shape(init, jax.random.key(0)),
    )


def make_example(model, objective):
    params = make_random_params(
        lambda key: functional.init_params(key, model, objective, COUNTS, len(TEXTS))[0]
    )
    constants = objective.make_constants(COUNTS, COUNTS**0.75 / np.sum(COUNTS**0.75))
    weights = np.random.default_rng(1).uniform(0.2, 1, len(COUNTS)).astype(np.float32)
    corpus = make_corpus(TEXTS).to_bag_of_words() if model.is_bag else make_corpus(TEXTS)
    segmented = SegmentedCorpus(corpus, 3, weights, model.context_sizes)
    batch = ParagraphBatch(segmented.gather_segments(np.arange(-1, len(segmented))), NOISE_IDS)
    return params, constants, weights, batch


def assert_matches_reference(loss, params, compute_expected):
    """Checks `jax.grad` against finite differences, and the loops' sparse gradient against that."""

    @jax.jit
    def differentiate(params):
        with use_backend(choose_backend()):
            sparse_value, sparse = functional.compute_sparse_gradients(loss, params)
            sparse_result = sparse_value, densify_gradients(sparse)
        return jax.value_and_grad(loss)(params), sparse_result

    ((value, gradients), sparse_result), exact = differentiate(params), reference.to_float64(params)
    assert value == pytest.approx(compute_expected(exact), rel=1e-5)
    jax.tree.map(
        functools.partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-4),
        sparse_result,
        (value, gradients),
    )
    rng = np.random.default_rng(2)
    for name in params:
        direction = jax.tree.map(lambda p: rng.normal(size=p.shape), exact[name])
        expected = reference.compute_directional_derivative(
            compute_expected, exact, name, direction
        )
        actual = sum(jax.tree.leaves(jax.tree.map(np.vdot, gradients[name], direction)))
        assert actual == pytest.approx(expected, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize(("model_name", "objective_name"), CASES)
def test_paragraph_loss_matches_the_reference(model_name, objective_name):
    model, objective = MODELS[model_name], OBJECTIVES[objective_name]
    params, constants, weights, batch = make_example(model, objective)
    settings = {"context_sizes": model.context_sizes, "combine": getattr(model, "combine", "sum")}
    settings |= {"objective": objective_name.replace("scan", "hierarchical"), "negatives": 3}

    def compute_expected(p):
        pairs = zip(p.get("paragraphs", [None] * len(TEXTS)), TEXTS, strict=True)
        p = p | reference.to_float64(constants)
        return sum(
            reference.compute_text_loss(p, v, text, weights, NOISE_IDS, **settings)
            for v, text in pairs
        )

    assert_matches_reference(
        lambda p: functional.compute_paragraph_loss(model, objective, p | constants, batch),
        params,
        compute_expected,
    )


@pytest.mark.parametrize("name", ["negative", "hierarchical"])
def test_skip_gram_loss_matches_the_reference(name):
    params, constants, weights, _ = make_example(MODELS["dbow"], OBJECTIVES[name])
    params["words"] = np.random.default_rng(1).normal(size=(len(COUNTS), 16)).astype(np.float32)
    text = TEXTS[0]
    segments = SegmentedCorpus(make_corpus([text]), 8, weights).gather_segments(np.array([0, -1]))
    batch = ParagraphBatch(segments, NOISE_IDS)

    def compute_expected(p):
        p = p | reference.to_float64(constants)
        return sum(
            float(weights[word] * weights[other])
            * {1: 1, 2: 0.5}.get(abs(i - j), 0)
            * reference.compute_token_loss(p, p["words"][word], other, name, NOISE_IDS, 3)
            for i, word in enumerate(text)
            for j, other in enumerate(text)
        )

    assert_matches_reference(
        lambda p: functional.compute_skip_gram_loss(OBJECTIVES[name], 2, p | constants, batch),
        params,
        compute_expected,
    )


@pytest.mark.parametrize("word_count", [1, 2, 3, 200])
def test_path_probabilities_sum_to_one(word_count):
    rng = np.random.default_rng(word_count)
    paths = build_huffman_paths(rng.zipf(1.5, word_count))
    nodes = (
        rng.normal(size=(word_count, 8)).astype(np.float32).take(paths >> 1, axis=0, mode="clip")
    )
    h = rng.normal(size=8).astype(np.float32)
    logs = jax.vmap(functional.compute_path_log_probability, (None, 0, 0))(h, nodes, paths)
    assert np.exp(logs).sum() == pytest.approx(1, abs=1e-5)


def test_frequency_bias_is_the_optimum_at_zero_input():
    noise = COUNTS**0.75 / np.sum(COUNTS**0.75)
    bias = OBJECTIVES["negative"].make_constants(COUNTS, noise)["bias"]
    np.testing.assert_allclose(
        COUNTS / COUNTS.sum() * special.expit(-bias), 3 * noise * special.expit(bias), rtol=1e-5
    )


DAN_TEXTS, LABELS, TEXT_WEIGHTS = [[0, 3, 3, 1, 5], [2], [4, 0]], [2, 0, 1], [1, 0.5, 2]


def cut_texts(texts):
    segmented = SegmentedCorpus(make_corpus(texts), 4, np.ones(6, np.float32))
    return segmented.gather_segments(np.arange(-1, len(segmented)))


def compute_reference_dan_loss(params, texts, model, head, l2):
    total, layers = 0.0, params["layers"]
    for text, label, weight in zip(texts, LABELS, TEXT_WEIGHTS, strict=True):
        rows = params["embeddings"][text]
        z = (
            rows.sum(axis=0)
            / {"mean": len(text), "sum": 1, "sqrt": len(text) ** 0.5}[model.pooling]
        )
        for depth in range(1, len(model.hidden) + 1):
            z = z @ layers[f"hidden{depth}"]["kernel"] + layers[f"hidden{depth}"]["bias"]
            z = np.tanh(z) if model.ranking and depth == len(model.hidden) else np.maximum(z, 0)
        if model.ranking:
            scores = z / np.linalg.norm(z) @ layers["scores"]["kernel"]
            loss = sum(max(0, 1 - scores[label] + s) for s in np.delete(scores, label))
        else:
            scores = z @ layers["scores"]["kernel"] + layers["scores"]["bias"]
            signs = np.where(np.arange(3) == label, 1, -1)
            is_softmax = head is functional.cross_entropy
            loss = (
                -special.log_softmax(scores)[label]
                if is_softmax
                else -special.log_expit(signs * scores).sum()
            )
        norms = np.sum(rows**2) + sum(np.sum(layer["kernel"] ** 2) for layer in layers.values())
        total += weight * (loss + l2 * norms / 2)
    return total


@pytest.mark.parametrize(
    ("model", "head", "word_dropout", "l2"),
    [
        (DAN(16, (8, 5), 3), functional.cross_entropy, 0, 0.01),
        (DAN(16, (), 3, "sum"), functional.binary_cross_entropy, 0.3, 0),
        (DAN(16, (8, 5), 3, "sqrt", ranking=True), functional.margin_ranking, 0, 0),
    ],
)
def test_dan_loss_matches_the_reference(model, head, word_dropout, l2):
    segments, params = cut_texts(DAN_TEXTS), make_random_params(lambda key: model.init(key, 6))
    uniforms = np.where(np.isin(segments.token_ids, [2, 3, 4]), 0.2, 0.4).astype(np.float32)
    # With dropout, the second text keeps its only word.
    texts = [[0, 1, 5], [2], [0]] if word_dropout else DAN_TEXTS
    batch = LabelledBatch(
        segments, uniforms, np.array(LABELS)[:, None], np.array(TEXT_WEIGHTS, np.float32)
    )
    assert_matches_reference(
        lambda p: functional.compute_dan_loss(model, p, batch, head, word_dropout, l2),
        params,
        lambda p: compute_reference_dan_loss(p, texts, model, head, l2),
    )


def test_word_dropout_removes_words_at_its_rate():
    (batch,) = functional.iterate_labelled_batches(make_corpus([np.arange(6000) % 6]), [0])
    dropped = apply_word_dropout(batch.segments, 1, batch.dropout_uniforms, 0.3)
    assert dropped.weights.sum() / 6000 == pytest.approx(0.7, abs=0.02)
