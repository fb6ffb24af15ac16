"""A model that several threads or processes use at once."""

import copy
import itertools
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from paravec_jax import ParagraphVectors, ParavecError, load

THREAD_COUNT = 8
LOADER_SCRIPT = """
import pathlib, sys
from paravec_jax import load

directory, counts = pathlib.Path(sys.argv[1]), []
while not (directory / "stop").exists():
    model = load(directory / "model")
    assert len(model.ids_) == len(model.vectors_)
    counts.append(len(model.ids_))
assert counts == sorted(counts), "a save replaced a newer one"
print(len(counts), len(set(counts)))
"""


def run_workers(model, directory, texts, should_continue):
    """Each thread adds, searches and saves. Checks every id's vector, and gives the count."""
    expected_vectors = model.transform(texts)

    def work(thread_index):
        text_index_by_id = {}
        for step in itertools.takewhile(should_continue, itertools.count()):
            document_id = f"{thread_index}-{step}"
            text_index = (7 * thread_index + step) % len(texts)
            model.add([texts[text_index]], ids=[document_id])
            text_index_by_id[document_id] = text_index
            assert model.search(texts[text_index], k=1)[0][1] > 0.999
            model.save(directory)
        return text_index_by_id.items()

    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        added = dict(itertools.chain.from_iterable(pool.map(work, range(THREAD_COUNT))))
    for result in (model, load(directory)):
        assert sorted(result.ids_[150:]) == sorted(added)
        expected = expected_vectors[[added[document_id] for document_id in result.ids_[150:]]]
        np.testing.assert_allclose(result.vectors_[150:], expected, atol=1e-3)
    return len(added)


def test_threads_that_add_search_and_save_lose_no_document(paragraph_vectors, new_topics, tmp_path):
    assert (
        run_workers(copy.copy(paragraph_vectors), tmp_path, new_topics[0], lambda step: step < 4)
        == 32
    )


def test_threads_that_add_without_ids_get_consecutive_ids(paragraph_vectors, new_topics):
    model = copy.copy(paragraph_vectors)
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        list(pool.map(lambda text: model.add([text]), new_topics[0]))
    assert (model.ids_, len(model.vectors_)) == (range(210), 210)


@pytest.mark.slow
def test_a_minute_of_threads_while_another_process_loads(paragraph_vectors, new_topics, tmp_path):
    model = copy.copy(paragraph_vectors)
    model.save(tmp_path / "model")
    command, root = [sys.executable, "-c", LOADER_SCRIPT, tmp_path], Path(__file__).parents[1]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as loader:
        deadline = time.monotonic() + 60
        try:
            added_count = run_workers(
                model, tmp_path / "model", new_topics[0], lambda _: time.monotonic() < deadline
            )
        finally:
            (tmp_path / "stop").touch()
        output, _ = loader.communicate()
    assert loader.returncode == 0
    load_count, version_count = map(int, output.split())
    print(f"{added_count} documents and saves; {load_count} loads of {version_count} versions")
    assert version_count > 10


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the platform has no fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_raises_with_the_remedy(paragraph_vectors, classifier, tmp_path):
    paragraph_vectors.save(tmp_path)
    operations = [
        lambda: paragraph_vectors.search("c1"),
        lambda: classifier.predict(["c1"]),
        lambda: load(tmp_path),
        lambda: ParagraphVectors().fit(["c1"]),
    ]
    if (process_id := os.fork()) == 0:
        error_count = 0
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(20)
            for operation in operations:
                with pytest.raises(ParavecError, match=r'forked .* "spawn"'):
                    operation()
                error_count += 1
        finally:
            os._exit(error_count)
    assert os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1]) == len(operations)
