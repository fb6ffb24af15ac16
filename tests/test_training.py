import re
import time

import jax
import numpy as np
import pytest

from paravec_jax import DANClassifier, ParagraphVectors, ParavecError, functional
from paravec_jax.errors import DivergenceError
from paravec_jax.estimators.trials import fit_together
from paravec_jax.runtime import devices, memory
from paravec_jax.runtime.compilation import jit_cached
from paravec_jax.runtime.processes import ProcessGroup
from paravec_jax.runtime.resources import Resources
from paravec_jax.runtime.threads import map_in_threads
from paravec_jax.training import paragraph, parallelism, replicas
from paravec_jax.training.learning_rates import compute_rate_multipliers
from paravec_jax.training.parallelism import ParallelConfig, Workload, choose_parallel_config
from paravec_jax.training.step import TrainState

needs_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="threads train on a CPU")


def test_orthogonal_deltas_are_summed_and_equal_ones_averaged():
    first = np.array([[1.0, 0], [1, 2], [3, 4], [0, 0]])
    second = np.array([[0.0, 2], [1, 2], [0, 0], [0, 0]])
    np.testing.assert_allclose(
        replicas.combine_deltas([first, second]), [[1, 2], [1, 2], [3, 4], [0, 0]]
    )


def test_last_synchronization_reaches_every_row(monkeypatch):
    monkeypatch.setattr(replicas, "_BLOCK_ELEMENTS", 16 * 100)
    workers = replicas.Replicas(1, ProcessGroup(), ("paragraphs",))
    names = "output0", "paragraphs"
    workers.start(
        [TrainState({name: jax.numpy.zeros((503, 16)) for name in names}, {}) for _ in range(2)]
    )
    workers.states[1].params.update({k: v + 1 for k, v in workers.states[1].params.items()})
    workers.synchronize(1, all_rows=False)
    assert np.flatnonzero(workers.states[0].params["output0"][:, 0]).tolist() == [
        *range(100),
        *range(403, 503),
    ]
    workers.synchronize(2, all_rows=True)
    assert np.all(workers.states[0].params["output0"] == 1)
    assert np.all(workers.states[0].params["paragraphs"] == 0)


def choose(thread_count, *workload):
    return choose_parallel_config(Resources(thread_count), Workload(*workload))[:4]


def test_cpu_copies_small_tables_and_shares_large_ones(monkeypatch):
    monkeypatch.setattr(devices, "is_accelerator", lambda: False)
    small, large = 4 * 10**6, 4 * 10**9
    assert choose(16, small, 10**6, 10**5) == ParallelConfig(worker_count=16)[:4]
    assert choose(16, large, 10**6, 10**7) == ParallelConfig(thread_count=16)[:4]
    assert choose(16, small, 100, 10**4) == choose(1, small, 10**6, 10**7) == (1, 1, 1, 1)


@pytest.mark.parametrize(("total_bytes", "expected"), [(16e9, (2, 1)), (4e9, (1, 2))])
def test_copies_take_a_small_part_of_the_memory(monkeypatch, total_bytes, expected):
    monkeypatch.setattr(devices, "is_accelerator", lambda: False)
    monkeypatch.setattr(memory, "get_total_host_bytes", lambda: total_bytes)
    assert choose(2, 5 * 10**8, 10**6, 10**7)[:2] == expected


def test_batch_size_grows_before_device_count(accelerator_path, monkeypatch):
    monkeypatch.setattr(jax, "local_device_count", lambda: 8)
    assert choose(16, 10**6, 5 * parallelism._MIN_ACCELERATOR_STEPS, 1) == (1, 1, 1, 5)
    assert choose(16, 10**6, 10**7, 1) == (8, 1, 8, 64)


@needs_cpu
@pytest.mark.parametrize("threshold", ["_MIN_STEPS_PER_WORKER", "_MIN_WORK_PER_THREAD"])
def test_same_seed_gives_the_same_model_on_several_threads(
    monkeypatch, topics, paragraph_vectors, threshold
):
    monkeypatch.setattr(parallelism, threshold, 1)
    fits = (ParagraphVectors(dim=16, epochs=10, n_jobs=3, seed=s).fit(topics[0]) for s in (0, 0, 1))
    first, again, other = fits
    np.testing.assert_array_equal(first.vectors_, again.vectors_)
    assert not np.allclose(first.vectors_, other.vectors_, atol=0.1)
    assert first.history_[-1]["loss"] == pytest.approx(
        paragraph_vectors.history_[-1]["loss"], rel=0.05
    )


def test_divergence_raises_with_the_remedy(topics):
    with pytest.raises(DivergenceError, match="Lower learning_rate"):
        ParagraphVectors(dim=16, epochs=10, learning_rate=1e4).fit(topics[0])


def test_progress_and_history(topics, capsys):
    model = ParagraphVectors(
        dim=16, epochs=6, validation_fraction=0.2, spectral_start=False, verbose=True
    ).fit(topics[0])
    out, err = capsys.readouterr()
    assert not out and re.search(r"left, [\d,]+ words/s, rate .*, loss \d", err)
    assert f"training on {devices.describe_device()}" in err and len(model.history_) == 6
    for key in ("loss", "held_out_loss"):
        assert model.history_[-1][key] < 0.99 * model.history_[0][key]


def test_second_fit_and_new_texts_compile_nothing(paragraph_vectors, topics, new_topics, caplog):
    paragraph_vectors.transform(["c1"])
    with jax.log_compiles():
        ParagraphVectors(dim=16, epochs=10, seed=5).fit(topics[0]).transform(new_topics[0])
        paragraph_vectors.transform(["c2 c3 t0w1"])
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1.0)
    assert "Compiling" in caplog.text


def test_threads_that_need_one_program_trace_it_once():
    traced = []

    def add_one_slowly(x):
        traced.append(time.sleep(0.1))
        return x + 1

    results = map_in_threads(lambda x: jit_cached(add_one_slowly)(np.float32(x)), range(4), 4)
    assert (list(results), len(traced)) == ([1, 2, 3, 4], 1)


def test_thinning_trains_on_fewer_words_and_infers_from_all(topics, monkeypatch):
    token_counts, segment = [], paragraph.SegmentedCorpus
    monkeypatch.setattr(
        paragraph,
        "SegmentedCorpus",
        lambda c, *a: token_counts.append(len(c.ids)) or segment(c, *a),
    )
    options = {"model": "dm", "dim": 16, "window": 2, "epochs": 5, "idf": 0}
    whole, thinned = (ParagraphVectors(thinning=t, **options).fit(topics[0]) for t in (False, True))
    weights, counts = whole.encoders_["dm"].word_weights, whole.vocabulary_.counts
    assert token_counts == [counts.sum(), pytest.approx(counts @ weights / weights.max(), rel=0.05)]
    np.testing.assert_array_equal(thinned.encoders_["dm"].word_weights, weights)
    np.testing.assert_allclose(thinned.transform(topics[0]), thinned.vectors_, atol=1e-4)
    assert thinned.vectors_.any(axis=1).all()


def test_halves_of_a_joined_model_can_train_for_different_epochs(topics):
    joined = ParagraphVectors(model="dm+dbow", dim=16, window=2, epochs=10, dm_epochs=5)
    alone = ParagraphVectors(model="dm", dim=16, window=2, epochs=5, learning_rate=0.2)
    tables = [m.fit(topics[0]).encoders_["dm"].frozen.params["words"] for m in (joined, alone)]
    np.testing.assert_array_equal(*tables)
    assert len(joined.history_) == 10


@pytest.mark.parametrize(
    ("combine", "context_rate", "expected"),
    [
        ("mean", None, {"paragraphs": 5, "words": 5}),
        ("mean", 0.1, {"paragraphs": 5, "words": 5 * 0.1 / 4}),
        ("sum", 0.1, {"paragraphs": 1, "words": 0.1 / 4}),
        ("concat", None, {"words": 1, "output1": 1}),
        ("concat", 0.1, {"words": 0.1, "output1": 0.1}),
    ],
)
def test_rate_multipliers(combine, context_rate, expected):
    actual = compute_rate_multipliers(functional.DM(16, 2, combine, "both"), context_rate)
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("fixture", ["paragraph_vectors", "classifier"])
def test_trials_fitted_together_equal_separate_fits(fixture, topics, request):
    base = request.getfixturevalue(fixture)
    settings = [{}, {"seed": 1, "learning_rate": 0.03}, {"learning_rate": 1e4}]
    trials = [type(base)(**base.get_params() | changes) for changes in settings]
    errors = fit_together(trials, topics[0], topics[1] if fixture == "classifier" else None)
    assert errors[:2] == [None, None] and isinstance(errors[2], DivergenceError)
    separate = type(base)(**trials[1].get_params()).fit(
        topics[0], topics[1] if fixture == "classifier" else None
    )
    for together, alone in zip(trials, (base, separate), strict=False):
        np.testing.assert_allclose(
            together.transform(topics[0]), alone.transform(topics[0]), atol=2e-3
        )
    assert not np.allclose(base.transform(topics[0]), separate.transform(topics[0]), atol=0.05)


def test_trials_with_another_difference_are_refused():
    with pytest.raises(ParavecError, match=r"differ in \['dim'\]"):
        fit_together([ParagraphVectors(dim=8), ParagraphVectors(dim=16)], ["a"])


def set_available_bytes(monkeypatch, count):
    monkeypatch.setattr(memory, "get_available_host_bytes", lambda: count)
    monkeypatch.setattr(memory, "get_device_bytes", lambda: None)


def test_run_that_cannot_fit_is_refused_with_the_option_to_change(topics, monkeypatch):
    set_available_bytes(monkeypatch, 10**6)
    with pytest.raises(ParavecError, match="fewer documents"):
        ParagraphVectors(dim=4096).fit(topics[0])
    with pytest.raises(ParavecError, match="max_vocabulary"):
        DANClassifier(dim=4096).fit(*topics)


def test_memory_estimate_counts_the_temporaries_of_a_step(topics, monkeypatch):
    set_available_bytes(monkeypatch, 10**7)  # the tables take under 100 kB
    with pytest.raises(ParavecError, match="Lower batch_size"):
        ParagraphVectors(model="dm", combine="concat", dim=16, batch_size=2**18).fit(topics[0])


def test_allocation_failure_names_the_option_to_lower():
    with (
        pytest.raises(ParavecError, match="Lower dim"),
        memory.translate_memory_errors("Training", "Lower dim."),
    ):
        jax.numpy.zeros((2**24, 2**24)).block_until_ready()


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("0::/jobs/one", "jobs/memory.max"),
        ("4:memory:/jobs/one", "memory/jobs/one/memory.limit_in_bytes"),
        ("0::/", "memory.max"),
    ],
)
def test_available_memory_honours_a_cgroup_limit(line, path, tmp_path, monkeypatch):
    (tmp_path / "cgroup").write_text(f"7:cpu:/other\n{line}\n")
    (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
    monkeypatch.setattr(memory, "_PROCESS_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    (tmp_path / path).write_text("max\n")
    assert memory.get_available_host_bytes() > 10**8
    (tmp_path / path).write_text(f"{10**8}\n")
    assert memory.get_available_host_bytes() < 10**8
