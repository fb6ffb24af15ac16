"""Checkpoints, signals, full disks and corpora that are not in memory."""

import shutil
import signal
import threading

import numpy as np
import optax
import pytest
from sklearn.base import clone
from test_format1 import EXPECTED, EXPECTED_ARRAYS, FIXTURES

from paravec_jax import DANClassifier, ParagraphVectors, ParavecError, load
from paravec_jax.data import limits
from paravec_jax.runtime import spool
from paravec_jax.storage import arrays, checkpoints
from paravec_jax.storage.files import lock_directory
from paravec_jax.text.corpus import Corpus, compute_offsets
from paravec_jax.training import loop, parallelism

MODELS = {
    "joined": ParagraphVectors(model="dm+dbow", dim=16, epochs=5, window=2, n_jobs=2),
    "early stopping": DANClassifier(dim=16, epochs=6, validation_fraction=0.2, optimizer="adam"),
    "autotuned": DANClassifier(dim=16, epochs=4, autotune=True),
}


@pytest.fixture
def interrupt_injector(monkeypatch):
    """Counts the compiled calls, and sends Ctrl-C in those that are listed."""
    original, state = loop._Training._run_call, {"count": 0, "interrupt": ()}

    def count_call(*args):
        state["count"] += 1
        if state["count"] in state["interrupt"]:
            signal.raise_signal(signal.SIGINT)
        return original(*args)

    monkeypatch.setattr(loop._Training, "_run_call", count_call)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield state
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


@pytest.mark.parametrize("name", MODELS)
def test_an_interrupted_fit_resumes_to_the_same_bits(
    name, topics, interrupt_injector, tmp_path, monkeypatch
):
    monkeypatch.setattr(parallelism, "_MIN_STEPS_PER_WORKER", 1)
    monkeypatch.setattr(parallelism, "_STEPS_PER_CUBED_WORKER", 1)
    monkeypatch.setattr(checkpoints, "_FINAL_CHECKPOINT_FRACTION", 0)
    uninterrupted = clone(MODELS[name]).fit(*topics)
    total, model = interrupt_injector["count"], clone(uninterrupted).set_params(workdir=tmp_path)
    interrupt_injector.update(count=0, interrupt=(2, total - 2))
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            model.fit(*topics)
    model.set_params(n_jobs=None if name == "joined" else 1).fit(*topics)
    assert interrupt_injector["count"] == total
    assert model.history_ == uninterrupted.history_
    np.testing.assert_array_equal(model.transform(topics[0]), uninterrupted.transform(topics[0]))


@pytest.mark.parametrize("change", ["data", "options"])
def test_a_changed_run_starts_afresh_and_keeps_the_checkpoint(
    change, paragraph_vectors, topics, interrupt_injector, tmp_path
):
    model, texts = clone(paragraph_vectors).set_params(workdir=tmp_path), topics[0]
    interrupt_injector["interrupt"] = (3,)
    with pytest.raises(KeyboardInterrupt):
        model.fit(texts)
    if change == "data":
        texts = [texts[1], texts[0], *texts[2:]]
    else:
        model.set_params(seed=1)
    with pytest.warns(UserWarning, match="other data, options"):
        model.fit(texts)
    fresh = clone(model).set_params(workdir=None).fit(texts)
    np.testing.assert_array_equal(model.vectors_, fresh.vectors_)
    assert len(list(tmp_path.glob("checkpoint-*"))) == 1


def test_checkpoint_of_an_optax_object_resumes_only_the_same_computation(
    topics, interrupt_injector, tmp_path
):
    def fit(b1):
        options = {"dim": 16, "epochs": 2, "workdir": tmp_path, "spectral_start": False}
        return ParagraphVectors(optimizer=optax.adam(0.01, b1=b1), **options).fit(topics[0])

    interrupt_injector["interrupt"] = (3,)
    with pytest.raises(KeyboardInterrupt):
        fit(0.9)
    fit(0.9)
    resumed_count = interrupt_injector["count"]
    interrupt_injector["count"] = 0
    interrupt_injector["interrupt"] = ()
    with pytest.warns(UserWarning, match="other data, options"):
        fit(0.8)
    assert interrupt_injector["count"] == resumed_count


def test_format_1_checkpoint_resumes(tmp_path, capsys):
    workdir = shutil.copytree(FIXTURES / "workdir", tmp_path / "workdir")
    model = ParagraphVectors(dim=16, epochs=10, n_jobs=1, workdir=workdir, verbose=True)
    model.set_params(char_ngram_range=None, overlap_weight=0).fit(EXPECTED["texts"])
    assert "Resuming from" in capsys.readouterr().err
    np.testing.assert_allclose(model.vectors_, EXPECTED_ARRAYS["uninterrupted.vectors"], atol=1e-4)


def test_two_runs_cannot_write_to_one_directory(paragraph_vectors, topics, tmp_path):
    errors = []

    def try_to_write():
        for write in (
            paragraph_vectors.save,
            lambda path: ParagraphVectors(workdir=path).fit(topics[0]),
        ):
            with pytest.raises(ParavecError, match="Another run") as error:
                write(tmp_path)
            errors.append(error)

    with lock_directory(tmp_path):
        (thread := threading.Thread(target=try_to_write)).start()
        thread.join()
    assert len(errors) == 2


def test_files_and_memory_give_the_same_models(
    paragraph_vectors, classifier, topics, tmp_path, monkeypatch
):
    monkeypatch.setattr(spool, "MAX_IN_MEMORY_BYTES", 100)
    monkeypatch.setattr(arrays, "MIN_MAPPED_BYTES", 1000)
    for model in (classifier, paragraph_vectors):
        clone(model).set_params(workdir=tmp_path / "work").fit(*topics).save(tmp_path / "model")
        loaded = load(tmp_path / "model")
        np.testing.assert_array_equal(loaded.transform(topics[0]), model.transform(topics[0]))
    assert isinstance(loaded.vectors_.base, np.memmap) and loaded.workdir is None
    assert loaded.search("c1") == paragraph_vectors.search("c1")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_text_past_the_limit_is_refused(paragraph_vectors, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT_LENGTH", 10**6)
    with pytest.raises(ParavecError, match="Text 1 exceeds the limit of 1,000,000 characters"):
        paragraph_vectors.transform(["c1", "c1 " * 400_000])


def test_counts_do_not_wrap_or_stall():
    assert compute_offsets(np.full(3, 2**30, np.int32))[-1] == 3 * 2**30
    size = 2**24 + 2
    bag = Corpus(np.zeros(size, np.int32), compute_offsets([size])).to_bag_of_words()
    assert bag.counts.tolist() == [size]
    many = Corpus(np.zeros(200, np.int32), np.arange(201), np.full(200, 2**24, np.float32))
    assert many.count_ids(1, weighted=True).tolist() == [200 * 2**24]
