"""The rules of comparison that the benchmarks follow."""

import functools
import math

import jax
import numpy as np
import pytest
from experiment_helpers import write_topics

from experiments.benchmarks import vectors
from experiments.benchmarks.instrumentation import count_kernel_work
from experiments.benchmarks.jobs import Settings
from experiments.benchmarks.tuning import find_local_optimum
from paravec_jax.sparse.cpu import calls
from paravec_jax.sparse.products import PAD


def test_tuning_leaves_its_start_for_a_distant_optimum():
    optimum = {"alpha": 0.8, "sample": 1e-6, "epochs": 20}

    def score(**values):
        return -sum(abs(math.log(values[name] / best)) for name, best in optimum.items())

    best, _ = find_local_optimum(score, {"alpha": 0.025, "sample": 1e-3, "epochs": 5})
    assert all(0.55 < best[name] / optimum[name] < 1.8 for name in optimum)


def test_tuning_drops_epochs_that_gain_nothing():
    best, _ = find_local_optimum(lambda **_: 0.5, {"alpha": 0.1, "sample": 1e-3, "epochs": 8})
    assert best["epochs"] < 8


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the kernels run on a CPU")
def test_kernel_work_counts_listed_and_distinct_rows():
    table, ids = np.ones((9, 16), np.float32), np.array([[1, 2, PAD], [2, 2, 5]], np.int32)
    results, program = [], jax.jit(functools.partial(calls.dot_rows, 1))

    def run_program():
        results.append(np.asarray(program(table, ids, table[:2])))

    run_program()
    assert count_kernel_work(run_program) == {"operations": 5 * 2 * 16, "bytes": 3 * 4 * 16}
    np.testing.assert_array_equal(*results)


def test_validation_and_test_texts_are_unseen(tmp_path):
    job = Settings(write_topics(tmp_path / "topics.csv"), None, [], 1, 100).load_job()
    assert job.validation and job.test and len(job.labels) == len(job.corpus)
    assert len({*job.corpus, *job.unseen_texts}) == len(job.corpus) + len(job.unseen_texts)


def test_epochs_follow_validation_accuracy_and_a_miss_has_no_ratio(tmp_path, monkeypatch):
    settings = Settings(write_topics(tmp_path / "topics.csv"), None, ["dbow negative"], 3, 100)
    peer = {"training": 8, "inference": 8, "memory": 1, "accuracy": 0.5, "validation": 0.75}
    monkeypatch.setattr(vectors, "measure_gensim", lambda *_, **__: peer)

    def run_ours(*_, epochs, **__):
        return peer | {"training": 2, "epochs": epochs, "validation": min(epochs / 4, 0.8)}

    monkeypatch.setattr(vectors, "run_isolated", run_ours)
    assert "| 3 | 2.0 / 8.0 | **4.0x** |" in list(vectors.benchmark_modes(settings))[1]
    peer["validation"] = 0.9
    assert "x**" not in list(vectors.benchmark_modes(settings))[1]
