"""The form that the loops take on a GPU or TPU. Without one, it is forced on the CPU."""

import functools
import re

import jax
import numpy as np
import pytest
from sklearn.base import clone
from test_losses import MODELS, OBJECTIVES, cut_texts, make_example, make_random_params

from paravec_jax import DANClassifier, ParagraphVectors, functional
from paravec_jax.functional import DAN, DM, LabelledBatch, ParagraphBatch, Segments
from paravec_jax.inference.encoder import FrozenArrays, Inference, _InferenceProgram
from paravec_jax.inference.prior import make_flat_prior
from paravec_jax.runtime import devices
from paravec_jax.runtime.compilation import get_compiler_options, jit_cached
from paravec_jax.sparse.backend import Backend, choose_backend, use_backend
from paravec_jax.sparse.gradients import densify_gradients
from paravec_jax.sparse.products import Packing
from paravec_jax.training import paragraph, parallelism
from paravec_jax.training.dan import DANLoss
from paravec_jax.training.optimizers import NamedOptimizer
from paravec_jax.training.paragraph import ParagraphLoss
from paravec_jax.training.step import StepInputs, TrainStep

FIXED_POINT = Backend(use_fixed_point=True)
needs_cpu = pytest.mark.skipif(
    jax.default_backend() != "cpu", reason="it compares with the CPU path"
)


@pytest.mark.parametrize(
    ("model_name", "objective_name"),
    [("dbow", "negative"), ("dbow", "hierarchical"), ("concat", "hierarchical")],
)
def test_loss_and_gradients_match_the_default_backend(model_name, objective_name):
    loss = ParagraphLoss(MODELS[model_name], OBJECTIVES[objective_name])
    params, constants, _, batch = make_example(loss.model, loss.objective)

    def differentiate(backend, batch, params):
        with use_backend(backend):
            value, gradients = functional.compute_sparse_gradients(
                lambda p: loss(p | constants, batch), params
            )
            return value, densify_gradients(gradients)

    expected = jax.jit(functools.partial(differentiate, choose_backend(), batch))(params)
    actual = jax.jit(
        functools.partial(differentiate, FIXED_POINT, batch._replace(packing=Packing(3, 32)))
    )(params)
    jax.tree.map(
        functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5), actual, expected
    )


@pytest.fixture
def compiled_programs():
    """The names of the programs that XLA compiles or loads from its cache, on any thread."""
    names = []

    def record(event, duration, **metadata):
        if event == "/jax/core/compile/backend_compile_duration":
            names.append(metadata.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(record)
    yield names
    jax.monitoring.unregister_event_duration_listener(record)


def test_paragraph_fit_compiles_three_programs_and_matches_the_cpu_path(
    topics, new_topics, compiled_programs, monkeypatch
):
    monkeypatch.setattr(paragraph, "_DENSE_NODE_COUNT", 16)
    model = ParagraphVectors(
        model="dm", combine="concat", objective="hierarchical", dim=16, window=1, epochs=3, n_jobs=2
    )
    is_cpu = not devices.is_accelerator()
    expected = clone(model).fit(topics[0]) if is_cpu else None
    monkeypatch.setattr(devices, "is_accelerator", lambda: True)
    compiled_programs.clear()
    model.fit(topics[0])
    assert 3 <= len(compiled_programs) <= 5  # the initialization, step and inference; 2 warm-ups
    compiled_programs.clear()
    model.transform(new_topics[0])
    repeated = clone(model).fit(topics[0])
    assert compiled_programs == []
    np.testing.assert_array_equal(repeated.vectors_, model.vectors_)
    if is_cpu:
        np.testing.assert_allclose(model.vectors_, expected.vectors_, atol=1e-3)


def test_classifier_compiles_its_prediction_while_it_trains(
    topics, new_topics, compiled_programs, accelerator_path
):
    model = DANClassifier(dim=16, hidden=(12,), n_jobs=2).fit(*topics)
    assert 3 <= len(compiled_programs) <= 5
    compiled_programs.clear()
    assert model.score(*new_topics) == 1 and compiled_programs == []
    np.testing.assert_array_equal(
        clone(model).fit(*topics).transform(topics[0]), model.transform(topics[0])
    )


@pytest.mark.slow
def test_sgd_stays_stable_on_large_batches(topics, accelerator_path, monkeypatch):
    monkeypatch.setattr(parallelism, "_MIN_ACCELERATOR_STEPS", 100)
    options = {"preset": "paper", "model": "dbow", "dim": 16, "epochs": 60, "learning_rate": 0.1}
    scaled = ParagraphVectors(**options).fit(topics[0])
    assert scaled.history_[-1]["loss"] < 0.9 * scaled.history_[0]["loss"]
    assert max(epoch["loss"] for epoch in scaled.history_) == scaled.history_[0]["loss"]


def make_step_arguments(loss, optimizer, backend, row_count=5003, shape=(8, 4), packing=None):
    """A step, and abstract arguments for two batches."""
    is_dan = isinstance(loss, DANLoss)
    indices, weights = np.zeros((2, shape[0]), np.int32), np.ones((2, *shape), np.float32)
    token_ids = np.zeros(
        (2, shape[0], shape[1] + (0 if is_dan else sum(loss.model.context_sizes))), np.int32
    )
    segments, key = Segments(indices, indices, token_ids, weights), jax.random.key(0)
    if is_dan:
        params, constants = jax.eval_shape(lambda: loss.model.init(key, row_count)), {}
        batches = LabelledBatch(segments, weights, indices[..., None], weights[..., 0])
    else:
        params, constants = jax.eval_shape(
            lambda: functional.init_params(
                key, loss.model, loss.objective, np.ones(row_count), row_count
            )
        )
        batches = ParagraphBatch(segments, indices, packing)
    step, inputs = TrainStep(loss, NamedOptimizer(optimizer), backend), StepInputs(constants)
    return (
        step,
        jax.eval_shape(step.init_state, params, inputs, batches),
        inputs,
        batches,
        np.ones(2, np.float32),
        np.int32(2),
    )


LOSSES = {
    "dbow": ParagraphLoss(MODELS["dbow"], OBJECTIVES["negative"]),
    "concat": ParagraphLoss(MODELS["concat"], OBJECTIVES["hierarchical"]),
    "dan": DANLoss(DAN(16, (8,), 3), functional.cross_entropy, word_dropout=0.3, l2=1e-5),
}


def find_table_copies(step, *arguments, donate=True):
    text = (
        jit_cached(step, donate=donate).lower(*arguments).compile(get_compiler_options()).as_text()
    )
    return re.findall(r"f32\[500\d,\d\d+\]\S* copy\(", text)


@pytest.mark.parametrize(
    ("name", "optimizer"), [("dbow", "adam"), ("concat", "adagrad"), ("dan", "adagrad")]
)
def test_compiled_step_copies_no_table(name, optimizer):
    assert not find_table_copies(*make_step_arguments(LOSSES[name], optimizer, choose_backend()))


def test_table_copy_is_detected():
    assert find_table_copies(*make_step_arguments(LOSSES["dbow"], "sgd", Backend()), donate=False)


def test_wide_step_has_no_table_sized_temporary():
    loss = ParagraphLoss(DM(400, 7), OBJECTIVES["hierarchical"])
    step, state, *arguments = make_step_arguments(
        loss, "adagrad", FIXED_POINT, 200_000, (32, 32), Packing(512, 2048)
    )
    temporary_bytes = jit_cached(step, donate=True).compile(state, *arguments)
    assert 0 < temporary_bytes < min(4 * table.size for table in state.params.values())


@pytest.mark.parametrize("name", LOSSES)
def test_loops_lower_for_gpu_and_tpu_without_a_sort_or_float_scatter_add(name):
    step, state, inputs, batches, *rest = make_step_arguments(
        LOSSES[name], "adagrad", FIXED_POINT, packing=Packing(16, 64)
    )
    programs = [(step, (state, inputs, batches, *rest))]
    if name != "dan":
        frozen = FrozenArrays(
            state.params | inputs.constants, make_flat_prior(16), np.zeros(8, np.int32)
        )
        segments = jax.tree.map(lambda stacked: stacked[0], batches.segments)
        inferences = (
            Inference(step.loss.model, step.loss.objective, m, 3, 0.1)
            for m in ("solver", "adam", "sgd")
        )
        programs += [
            (_InferenceProgram(inference, 3, FIXED_POINT), (frozen, segments))
            for inference in inferences
        ]
    for function, arguments in programs:
        text = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(
            *arguments
        ).mlir_module()
        assert "stablehlo.while" in text and not re.search("callback|stablehlo.sort", text)
        racing_sum = (
            r"stablehlo\.scatter.*unique_indices = false.*\n.*\n.*stablehlo\.add .*tensor<f32>"
        )
        assert "stablehlo.scatter" in text and not re.search(racing_sum, text)


def test_every_public_loss_lowers_for_tpu():
    dan, segments = LOSSES["dan"].model, cut_texts([[0, 1], [2]])
    labelled = LabelledBatch(
        segments, segments.weights, np.zeros((2, 1), np.int32), np.ones(2, np.float32)
    )
    cases = [
        (
            DANLoss(dan, head, 0.3, 1e-5),
            make_random_params(lambda key: dan.init(key, 6)),
            {},
            labelled,
        )
        for head in (
            functional.cross_entropy,
            functional.binary_cross_entropy,
            functional.margin_ranking,
        )
    ]
    for objective in OBJECTIVES.values():
        for model, skip_gram_window in ((MODELS["dbow"], 2), (MODELS["concat"], 0)):
            params, constants, _, batch = make_example(model, objective)
            params.setdefault("words", params["paragraphs"])
            cases.append(
                (ParagraphLoss(model, objective, skip_gram_window), params, constants, batch)
            )
    for loss, params, constants, batch in cases:
        differentiate = jax.jit(jax.grad(lambda p, c, b, loss=loss: loss(p | c, b)))
        assert jax.export.export(differentiate, platforms=["tpu"])(
            params, constants, batch
        ).platforms == ("tpu",)


@needs_cpu
def test_unused_gpu_gets_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "_NVIDIA_CONTROL_DEVICE", tmp_path)
    monkeypatch.setattr(type(jax.config), "jax_platforms", None)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with pytest.warns(UserWarning, match="has an NVIDIA GPU, but JAX cannot use it"):
        devices.warn_if_gpu_is_unused()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    devices.warn_if_gpu_is_unused()
