"""The estimators against hand-written loops, the paper's preset, and users' own objects."""

import dataclasses
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import reference
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from paravec_jax import DANClassifier, ParagraphVectors, ParavecError, functional, load
from paravec_jax.options.common import CorpusStatistics
from paravec_jax.options.dan import DANOptions, resolve_dan_options
from paravec_jax.options.paragraph import ParagraphOptions, resolve_paragraph_options
from paravec_jax.options.specs import validate_options

assert_close = functools.partial(np.testing.assert_allclose, rtol=1e-3, atol=2e-5)
PAPER = {"preset": "paper", "dim": 16, "epochs": 2, "batch_size": 64, "min_count": 1, "n_jobs": 1}


def get_trained_params(estimator):
    (encoder,) = estimator.encoders_.values()
    return encoder.frozen.params


def start_loop(texts, model, objective):
    """The parameters, constants and batches of an estimator with `PAPER`."""
    vocabulary, corpus = functional.build_corpus(texts)
    init = jax.jit(
        lambda: functional.init_params(
            functional.make_key(0), model, objective, vocabulary.counts, len(corpus)
        )
    )
    return *init(), functional.iterate_batches(corpus, model, objective, batch_size=64, epochs=2)


@pytest.mark.parametrize("combine", [None, "concat", "mean"])
def test_paper_preset_equals_word2vec_updates_in_numpy(combine, topics):
    texts = topics[0][:30]
    options = {"combine": combine, "window": 2} if combine else {"model": "dbow"}
    estimator = ParagraphVectors(**PAPER, **options, learning_rate=0.2).fit(texts)
    model, left = (functional.DM(16, 2, combine), 2) if combine else (functional.DBOW(16), 0)
    params, constants, batches = start_loop(texts, model, functional.HierarchicalSoftmax())
    expected = reference.to_float64(params | constants)
    batches = list(batches)
    null = len(estimator.vocabulary_)
    for step, ((documents, _, token_ids, weights), *_) in enumerate(batches):
        examples = [
            (documents[t], np.minimum(token_ids[t, i : i + left], null), token_ids[t, i + left])
            for (t, i), count in np.ndenumerate(weights)
            for _ in range(int(count))
        ]
        expected = reference.apply_paper_step(
            expected, examples, combine, 0.2 * (1 - step / len(batches))
        )
    assert np.abs(expected["output0"]).max() > 0.05
    for name, actual in get_trained_params(estimator).items():
        np.testing.assert_allclose(actual, expected[name], atol=2e-3)

    paragraph = np.zeros(16)
    ids = [estimator.vocabulary_.words.index(word) for word in ("c1", "t0w2", "c3")]
    examples = [(0, ([null, null, *ids])[2 + i - left : 2 + i], word) for i, word in enumerate(ids)]
    for rate in np.linspace(0.025, 0, 20, endpoint=False):
        paragraph = reference.apply_paper_step(
            expected | {"paragraphs": paragraph[None]}, examples, combine, rate
        )["paragraphs"][0]
    np.testing.assert_allclose(estimator.transform(["c1 t0w2 c3", "c1"])[0], paragraph, atol=2e-3)
    assert np.abs(paragraph).max() > 0.02


def test_scan_and_vectorized_training_give_the_same_model(topics):
    scan, vectorized = (
        ParagraphVectors(
            **PAPER, window=2, learning_rate=0.2, hierarchical_implementation=name
        ).fit(topics[0][:30])
        for name in ("scan", "vectorized")
    )
    assert scan.encoders_["dm"].inference.objective.implementation == "scan"
    jax.tree.map(
        functools.partial(np.testing.assert_allclose, atol=2e-3),
        *map(get_trained_params, (scan, vectorized)),
    )
    np.testing.assert_allclose(scan.vectors_, vectorized.vectors_, atol=5e-3)


CHAINS = {
    "clipping": optax.chain(optax.clip_by_global_norm(0.1), optax.sgd(0.5)),
    "adamw": optax.adamw(
        optax.warmup_cosine_decay_schedule(0, 0.02, 5, 40), eps=1e-3, weight_decay=0.1
    ),
    "adafactor": optax.adafactor(0.1, min_dim_size_to_factor=8, eps=1e-6),
    "momentum": optax.sgd(optax.exponential_decay(0.05, 5, 0.9), momentum=0.9, nesterov=True),
    "accumulation": optax.MultiSteps(optax.adagrad(0.1), 3).gradient_transformation(),
}


@pytest.mark.parametrize("name", CHAINS)
def test_optax_chain_equals_a_dense_loop(name, topics):
    texts, optimizer = topics[0][:30], CHAINS[name]
    estimator = ParagraphVectors(**PAPER, model="dbow", optimizer=optimizer).fit(texts)
    model, objective = functional.DBOW(16), functional.HierarchicalSoftmax()
    params, constants, batches = start_loop(texts, model, objective)

    @jax.jit
    def step(params, state, batch):
        gradients = jax.grad(
            lambda p: functional.compute_paragraph_loss(model, objective, p | constants, batch)
        )(params)
        updates, state = optimizer.update(gradients, state, params)
        return optax.apply_updates(params, updates), state

    state = jax.jit(optimizer.init)(params)
    for batch in batches:
        params, state = step(params, state, batch)
    scale = np.abs(params["output0"]).max()
    assert scale > 1e-3
    np.testing.assert_allclose(
        get_trained_params(estimator)["output0"], params["output0"], atol=1e-3 * scale
    )


def test_dan_paper_preset_equals_a_dense_adagrad_loop(topics):
    estimator = DANClassifier(preset="paper", dim=16, hidden=(8, 8), epochs=2, word_dropout=0).fit(
        *topics
    )
    vocabulary, corpus = functional.build_corpus(topics[0])
    model, optimizer = functional.DAN(16, (8, 8), 3, init_range=0.08), optax.adagrad(0.005, 1e-4)
    params = jax.jit(lambda: model.init(functional.make_key(0), len(vocabulary)))()

    @jax.jit
    def step(params, state, batch):
        updates, state = optimizer.update(
            jax.grad(functional.compute_dan_loss, 1)(model, params, batch, l2=1e-5), state
        )
        return optax.apply_updates(params, updates), state

    state = optimizer.init(params)
    for batch in functional.iterate_labelled_batches(corpus, topics[1], batch_size=15, epochs=2):
        params, state = step(params, state, batch)
    jax.tree.map(assert_close, estimator.predictor_.params, params)
    assert_close(
        jax.nn.softmax(functional.predict_scores(model, params, corpus)),
        estimator.predict_proba(topics[0]),
    )


def test_inference_optimizer_sees_each_text_alone(topics, tmp_path):
    optimizer = optax.chain(
        optax.clip_by_global_norm(0.5), optax.adamw(0.05, eps=1e-3, weight_decay=0.5)
    )
    texts, new_texts = topics[0][:30], ["c1 t0w2 c3 c1", "t1w1 " * 300]
    estimator = ParagraphVectors(
        **PAPER, model="dbow", learning_rate=0.2, inference_optimizer=optimizer
    ).fit(texts)
    model = functional.DBOW(16)
    objective = functional.HierarchicalSoftmax()
    params = get_trained_params(estimator)
    (batch,) = functional.iterate_batches(
        functional.encode_texts(estimator.vocabulary_, new_texts[:1]), model, objective
    )

    @jax.jit
    def step(vector, state):
        gradient = jax.grad(
            lambda p: functional.compute_paragraph_loss(
                model, objective, params | {"paragraphs": p}, batch
            )
        )(vector)
        updates, state = optimizer.update(gradient, state, vector)
        return vector + updates, state

    expected, state = jnp.zeros((1, 16)), optimizer.init(jnp.zeros((1, 16)))
    for _ in range(20):
        expected, state = step(expected, state)
    assert_close(estimator.transform(new_texts)[:1], expected)
    corpus = functional.encode_texts(estimator.vocabulary_, new_texts)
    assert_close(
        jax.jit(lambda p: functional.infer_vectors(model, objective, p, corpus, optimizer, 20))(
            params
        )[:1],
        expected,
    )
    estimator.save(tmp_path)
    assert_close(load(tmp_path, inference_optimizer=optimizer).transform(new_texts)[:1], expected)


@dataclasses.dataclass(frozen=True)
class HiddenLayerModel(functional.Model):
    """Not linear in the paragraph vector, and with a matrix that is no table."""

    dim: int
    context_sizes = (1, 0)

    def init(self, key, vocabulary_size):
        layer = nn.Dense(self.dim).init(key, jnp.zeros((1, self.dim)))
        return {
            "words": functional.init_table(key, vocabulary_size, self.dim),
            "layer": layer,
            "mixing": jnp.eye(self.dim),
        }

    def __call__(self, params, paragraphs, token_ids):
        previous = functional.take_rows(params["words"], token_ids[:, :-1])
        hidden = nn.Dense(self.dim).apply(params["layer"], paragraphs) @ params["mixing"]
        return (jnp.tanh(hidden)[:, None] + previous,)


@dataclasses.dataclass(frozen=True)
class SampledSoftmax(functional.Objective):
    def compute_loss(self, params, inputs, targets):
        positive = functional.score_rows(params, inputs, targets.word_ids[..., None])[..., 0]
        noise = functional.score_shared_rows(params, inputs, targets.noise_ids[:16])
        negative = jax.nn.logsumexp(noise, axis=-1)
        return jnp.sum(targets.weights * (jnp.logaddexp(positive, negative) - positive), axis=1)


def test_user_objects_train_save_and_load(topics, new_topics, tmp_path):
    objects = {"model": HiddenLayerModel(16), "objective": SampledSoftmax()}
    estimator = clone(
        ParagraphVectors(**objects, epochs=10, learning_rate=0.1, workdir=tmp_path / "work")
    ).fit(topics[0])
    assert estimator.history_[-1]["loss"] < 0.98 * estimator.history_[0]["loss"]
    assert not np.allclose(get_trained_params(estimator)["mixing"], np.eye(16), atol=0.01)
    new_vectors = estimator.transform(new_topics[0])
    assert (
        LogisticRegression().fit(estimator.vectors_, topics[1]).score(new_vectors, new_topics[1])
        > 0.95
    )
    estimator.save(tmp_path / "model")
    np.testing.assert_array_equal(
        load(tmp_path / "model", **objects).transform(new_topics[0]), new_vectors
    )
    with pytest.raises(ParavecError, match=r"load\(path, model=\.\.\., objective=\.\.\.\)"):
        load(tmp_path / "model")
    with pytest.raises(ParavecError, match="Pass the objects that the model was fitted with"):
        load(tmp_path / "model", model=HiddenLayerModel(8), objective=SampledSoftmax())


class MutableModel(functional.Model):
    dim = 16

    def __call__(self, params, paragraphs, token_ids):
        return (paragraphs,)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": MutableModel()}, "frozen dataclass"),
        ({"model": functional.DBOW}, "an instance"),
        ({"objective": len}, "functional.Objective"),
        ({"model": functional.DBOW(16), "dim": 8}, "width 16, but dim=8"),
        ({"model": HiddenLayerModel(16), "inference": "solver"}, "requires a convex"),
        ({"optimizer": optax.sgd}, "optax transformation"),
        ({"optimizer": optax.sgd(0.1), "learning_rate": 0.1}, "needs a named optimizer"),
        ({"optimizer": optax.sgd(0.1), "devices": 2}, "on one device"),
        ({"inference": "solver", "inference_optimizer": "sgd"}, "no effect"),
        ({"hierarchical_implementation": "scan"}, "no effect"),
        ({"preset": "papers"}, "Did you mean 'paper'"),
    ],
)
def test_invalid_options_raise(options, message):
    with pytest.raises(ParavecError, match=message):
        ParagraphVectors(**options).fit(["a b"])


def resolve(options_type, **values):
    resolver = resolve_dan_options if options_type is DANOptions else resolve_paragraph_options
    return vars(
        resolver(
            validate_options(options_type, values), CorpusStatistics(10**6, 10**4, class_count=3)
        )
    )


PARAGRAPH_HEURISTICS = [
    ("dbow", "idf", 0.3),
    ("dbow", "subsample", 1e-4),
    ("dbow", "damping", None),
    ("dbow", "spectral_start", None),
    ("dbow", "prior", 5.0),
    ("dbow", "small_init", None),
    ("dbow", "normalize", None),
    ("dbow", "char_ngram_range", (2, 5)),
    ("dbow", "overlap_weight", 2.0),
    ("dbow", "learning_rate_decay", None),
    ("dm", "thinning", None),
    ("dm", "context_rate", 0.5),
    ("dm", "idf", 1.0),
    ("dm", "window", 3),
    ("dm", "combine", "sum"),
    ("words", "count_shrinkage", None),
]
DAN_HEURISTICS = [
    ("pooling", "sum"),
    ("ngrams", 3),
    ("frequency_bias", None),
    ("word_dropout", 0.5),
]


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_each_heuristic_changes_one_option(preset):
    cases = [(ParagraphOptions, {"model": model}, *case) for model, *case in PARAGRAPH_HEURISTICS]
    for options_type, base, name, value in [
        *cases,
        *((DANOptions, {}, *case) for case in DAN_HEURISTICS),
    ]:
        before = resolve(options_type, preset=preset, **base)
        after = resolve(
            options_type,
            preset=preset,
            **base,
            **{name: not before[name] if value is None else value},
        )
        assert [key for key in before if before[key] != after[key]] == [name]


def test_explicit_options_override_a_preset_even_with_our_default_values():
    ours = {"model": "dbow", "objective": "negative", "optimizer": "adagrad", "normalize": True}
    assert (
        resolve(ParagraphOptions, preset="paper", **ours).items()
        >= (ours | {"idf": 0, "prior": 0}).items()
    )
    paper = resolve(DANOptions, preset="paper", l2=0.0)
    assert (paper["l2"], paper["hidden"], paper["word_dropout"]) == (0, (300, 300, 300), 0.3)


def test_paper_dan_starts_uniform_within_the_range_of_its_authors(topics):
    model = DANClassifier(preset="paper", dim=64, hidden=(64,), epochs=1, learning_rate=1e-6)
    params = model.fit(*topics).predictor_.params
    for values in (params["embeddings"], params["layers"]["hidden1"]["kernel"]):
        assert np.abs(values).max() == pytest.approx(0.08, rel=0.01)
        assert np.std(values) == pytest.approx(0.08 / 3**0.5, rel=0.05)
