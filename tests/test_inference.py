import pickle

import jax
import numpy as np
import pytest
import reference
from conftest import make_topics
from scipy import optimize

from paravec_jax import ParagraphVectors
from paravec_jax.errors import UnknownTextWarning
from paravec_jax.inference.batches import InferenceView, put_on_device
from paravec_jax.runtime import devices

CASES = [
    {"objective": "negative"},
    {"objective": "softmax"},
    {"objective": "cosine", "inference_steps": 300},
    {"objective": "negative", "model": "dm", "combine": "mean", "window": 2},
    {"objective": "hierarchical", "model": "dm", "combine": "concat", "window": 2},
    {"objective": "hierarchical", "inference": "gradient", "inference_steps": 300},
    {"objective": "hierarchical", "hierarchical_implementation": "scan"},
]


@pytest.mark.parametrize("options", CASES, ids=str)
def test_inference_reaches_scipys_optimum(options, topics):
    options = {"dim": 16, "epochs": 3, "prior": 10, "inference_steps": 40} | options
    options |= {} if "model" in options else {"damping": False}
    model = ParagraphVectors(
        normalize=False, char_ngram_range=None, overlap_weight=0, **options
    ).fit(topics[0])
    (encoder,), text = model.encoders_.values(), "t0w1 c3 c3 t0w7 t1w2 c9 t0w1"
    frozen = jax.tree.map(np.array, encoder.frozen)
    params, prior, noise = reference.to_float64(frozen.params), frozen.prior, frozen.noise_ids
    ids = [model.vocabulary_.words.index(word) for word in text.split()]
    settings = {"objective": options["objective"], "combine": options.get("combine", "sum")}
    settings |= {"context_sizes": encoder.inference.model.context_sizes, "negatives": 5}

    def compute_loss(p):
        return reference.compute_text_loss(params, p, ids, encoder.word_weights, noise, **settings)

    def project(p):
        on_sphere = options["objective"] == "cosine"
        return p * np.linalg.norm(prior.mean) / np.linalg.norm(p) if on_sphere else p

    def compute_total_loss(p):
        return compute_loss(p) + float(prior.precision) * np.sum((p - prior.mean) ** 2) / 2

    expected = project(
        optimize.minimize(lambda p: compute_total_loss(project(p)), prior.mean.astype(float)).x
    )
    actual = model.transform([text, "c1"])[0]
    assert np.linalg.norm(actual - expected) < 5e-3 * np.linalg.norm(expected - prior.mean)
    if options.get("combine") == "concat":
        expected_loss = compute_loss(actual) / encoder.word_weights[ids].sum()
        assert model.loss([text, text]) == pytest.approx(expected_loss, rel=1e-4)


def test_a_text_of_the_words_model_is_the_weighted_mean_of_its_words():
    texts = ["often " * 99_990 + "seldom " * 9 + "once"]
    model = ParagraphVectors(model="words", dim=16, epochs=1, subsample=0, normalize=False).fit(
        texts
    )
    table = np.asarray(model.encoders_["words"].frozen.params["words"])[:3]
    expected = np.average(table, axis=0, weights=[99_990 / 99_993, 9 / 12, 1 / 4])
    np.testing.assert_allclose(model.transform(["often seldom once"])[0], expected, atol=1e-5)


def test_the_default_steps_are_enough(paragraph_vectors, topics):
    exact = ParagraphVectors(dim=16, epochs=10, inference_steps=50).fit(topics[0])
    assert np.abs(exact.vectors_ - paragraph_vectors.vectors_).max() < 1e-3


@pytest.mark.parametrize(
    "options", [{}, pytest.param({"model": "dm", "window": 2}, marks=pytest.mark.slow)], ids=str
)
def test_a_vector_depends_on_its_text_alone(options, topics, new_topics):
    model = ParagraphVectors(dim=16, epochs=5, **options).fit(topics[0])
    texts = [*new_topics[0][:5], make_topics(1, seed=2, length=5000)[0][0]]
    alone = np.vstack([model.transform([text]) for text in texts])
    among = model.set_params(n_jobs=3).transform([*topics[0] * 30, *texts[::-1]])
    np.testing.assert_allclose(among[:-7:-1], alone, atol=1e-4)


def test_the_end_of_a_long_document_counts(paragraph_vectors):
    head = "c1 c2 " * 20_000
    ends = paragraph_vectors.transform([head + "t0w1 t0w2 " * 20_000, head + "t1w1 t1w2 " * 20_000])
    assert ends[0] @ ends[1] < 0.9


def test_texts_with_no_known_word_are_zero_and_counted(paragraph_vectors):
    with pytest.warns(UnknownTextWarning, match="2 of 3 texts"):
        result = paragraph_vectors.transform(["", "c1", "zebra"])
    assert result.any(axis=1).tolist() == [False, True, False]
    with pytest.warns(UnknownTextWarning):
        assert paragraph_vectors.search("zebra") == []


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="an accelerator's calls are queued")
def test_inference_device_has_finished_when_a_call_returns():
    matrix = jax.device_put(np.ones((1000, 1000), np.float32), devices.get_inference_device())
    assert jax.jit(lambda x: jax.numpy.tanh(x).sum())(matrix.block_until_ready()).is_ready()


def test_view_shares_memory_follows_a_replaced_array_and_is_not_pickled():
    view, params = InferenceView(), put_on_device({"table": np.ones((1000, 100), np.float32)})
    assert view(params) is view(params)
    assert view(params)["table"].unsafe_buffer_pointer() == params["table"].unsafe_buffer_pointer()
    params["table"] += 1
    np.testing.assert_array_equal(view(params)["table"], 2)
    assert len(pickle.dumps(view)) < 1000
