"""Comparisons with gensim itself, which runs as a subprocess in its own environment."""

import json
import subprocess

import numpy as np
import pytest
from fixtures import make_gensim

from experiments.benchmarks.gensim_environment import call_gensim, find_gensim_python
from paravec_jax import ParavecError, from_gensim, load, write_vectors
from paravec_jax.conversion.doc2vec import read_doc2vec
from paravec_jax.data.word_vectors import VectorFile
from paravec_jax.text.tokenizer import Tokenizer

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run_gensim():
    try:
        python = find_gensim_python()
    except FileNotFoundError as error:
        pytest.skip(str(error))

    def run_script(command, directory, *paths):
        subprocess.run([python, make_gensim.__file__, command, directory, *paths], check=True)
        return json.loads((directory / "expected.json").read_bytes())

    return run_script


@pytest.fixture(scope="module")
def news_models(run_gensim, tmp_path_factory):
    directory = tmp_path_factory.mktemp("gensim")
    return directory, run_gensim("news", directory)


@pytest.mark.parametrize("mode", make_gensim.MODES)
def test_converted_model_finds_its_documents_as_often_as_gensim(mode, news_models, tmp_path):
    directory, results = news_models
    expected, plain = results["models"][mode], read_doc2vec(directory / f"{mode}.plain")
    for suffix in make_gensim.SAVE_OPTIONS:
        other = read_doc2vec(directory / f"{mode}.{suffix}")
        for name, value in vars(plain).items():
            convert = list if name in ("points", "codes") else lambda same: same
            np.testing.assert_equal(convert(getattr(other, name)), convert(value))
    from_gensim(directory / f"{mode}.split.gz").save(tmp_path)
    model = load(tmp_path)
    assert model.ids_ == expected["tags"]
    np.testing.assert_array_equal(model.vectors_, np.float32(expected["vectors"]))
    nearest = [found[0][0] for found in model.search_many(results["texts"], k=1)]
    hit_count = sum(found == tag for found, tag in zip(nearest, model.ids_, strict=True))
    print(f"{mode}: {hit_count} hits, and {expected['hit_count']} with gensim")
    assert hit_count >= expected["hit_count"] > 30
    if not plain.sg or plain.dbow_words:
        assert [word for word, _ in model.similar_words("police", k=3)] == expected["similar_words"]


def test_unsupported_files_raise(news_models):
    directory, results = news_models
    messages = {
        "untrained": "not been trained",
        "word2vec": "not a Doc2Vec",
        "keyed_vectors": "not a Doc2Vec",
        "hashfxn": "custom hashfxn",
    }
    assert len(results["old_paths"]) > 10
    for name, message in (messages | dict.fromkeys(results["old_paths"], "gensim 3")).items():
        with pytest.raises(ParavecError, match=message):
            from_gensim(directory / name)


def test_vector_files_are_read_as_gensim_reads_them(run_gensim, tmp_path):
    vectors = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)
    exported_paths = [str(tmp_path / "v.vec"), str(tmp_path / "v.bin")]
    for path in exported_paths:
        write_vectors(path, vectors, ["007", "two words", "Köln"])
    results, tokenizer = run_gensim("vector_files", tmp_path, *exported_paths), Tokenizer(False)
    for path in exported_paths:
        assert list(results[path]) == ["007", "two%20words", "Köln"]
        assert list(results[path].values()) == vectors.tolist()
    for path, expected in results.items():
        words = [word for word in expected if tokenizer.normalize(word) == word]
        actual = VectorFile(path).read(tokenizer, set(words), 0)
        assert [actual[word].tolist() for word in words] == [expected[word] for word in words]


@pytest.mark.usefixtures("run_gensim")
def test_benchmarks_get_useful_vectors_from_gensim(topics, new_topics):
    (texts, labels), (queries, query_labels) = topics, new_topics
    settings = {"dm": 0, "epochs": 30, "sample": 0, "vector_size": 16}
    (corpus_vectors, _), query_vectors = call_gensim("embed_texts", texts, queries, **settings)
    nearest_labels = np.array(labels)[(query_vectors @ corpus_vectors.T).argmax(axis=1)]
    assert np.mean(nearest_labels == query_labels) > 0.9
