"""A changing collection, and its search against a plain reference."""

import collections
import copy
import itertools
import math
import pickle
import tempfile

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sklearn.base import clone
from test_format1 import EXPECTED, FIXTURES

from paravec_jax import ParavecError, load
from paravec_jax.errors import UnknownTextWarning
from paravec_jax.runtime import spool
from paravec_jax.search import cosine, ranking
from paravec_jax.text.tokenizer import hash_tokens

METHODS = ["hybrid", "dense", "bm25"]
SECRET = "t0w1 c3 Xylophonist paid 4417123456"


@pytest.fixture(scope="module")
def tagged(paragraph_vectors, topics):
    """The topics and a secret, with their texts and tags."""
    model = clone(paragraph_vectors).set_params(store_texts=True)
    ids, tags = [*range(150), "secret-id"], [*topics[1], ["secret-tag", 0]]
    return model.fit(iter([*topics[0], SECRET]), ids=ids, tags=tags)


@pytest.fixture
def empty(tagged, tmp_path):
    tagged.save(tmp_path / "empty", documents=False)
    return load(tmp_path / "empty")


def list_word_terms(word):
    return {word, word[:5]} if word.isalpha() else {word}


def compute_reference_scores(texts, vectors, query, query_vector, method):
    """By id, the documented score of each document that `query` matches."""

    def count_terms(text):
        return collections.Counter(t for word in text.split() for t in list_word_terms(word))

    bags = {key: count_terms(text) for key, text in texts.items()}
    mean_length = sum(bag.total() for bag in bags.values()) / len(bags)

    def compute_bm25(bag):
        total, saturation = 0, 2 * (0.1 + 0.9 * bag.total() / mean_length)
        for terms in map(list_word_terms, query.split()):
            for term in terms:
                frequency = sum(term in other for other in bags.values())
                idf = math.log(1 + (len(bags) - frequency + 0.5) / (frequency + 0.5))
                is_code = len(term) > 3 and not term.isalpha()
                match = min(bag[term], 1) if is_code else bag[term] / (bag[term] + saturation)
                total += idf * match / len(terms)
        return total

    ideal, scores = compute_bm25(count_terms(query)), {}
    for key, bag in bags.items():
        dense, bm25 = float(vectors[key] @ query_vector), compute_bm25(bag) / ideal
        if bm25 or method != "bm25":
            weight = 0.4 * min(1, 20 / len(query.split())) ** 0.5
            hybrid = weight * dense + (1 - weight) * min(bm25, 1)
            scores[key] = {"dense": dense, "bm25": bm25, "hybrid": hybrid}
    return {key: score[method] for key, score in scores.items()}


def assert_best(results, scores, k):
    expected = sorted(scores.values(), reverse=True)[:k]
    assert [score for _, score in results] == pytest.approx(expected, abs=1e-3)
    assert dict(results) == pytest.approx({key: scores[key] for key, _ in results}, abs=1e-3)
    assert len(dict(results)) == len(results)


def test_changes_saves_and_searches_agree_with_a_reference(empty, tmp_path):
    words = st.sampled_from("t0w1 t0w2 t1w1 c2 walked walker walk 88231 99120".split())
    texts = st.lists(words, max_size=6).map(lambda rest: " ".join(["c1", *rest]))
    ids = st.integers(0, 25) | st.sampled_from(["a", "b", "3", "03"])

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.model, self.texts, self.vectors, self.tags = copy.copy(empty), {}, {}, {}

        @rule(
            rows=st.lists(
                st.tuples(ids, texts), min_size=1, max_size=9, unique_by=lambda r: str(r[0])
            ),
            overwrite=st.booleans(),
            tag=st.sampled_from([None, "x", "y"]),
        )
        def add(self, rows, overwrite, tag):
            new_ids, new_texts = zip(*rows, strict=True)
            if not overwrite and self.texts.keys() & map(str, new_ids):
                with pytest.raises(ParavecError, match="Duplicate"):
                    self.model.add(new_texts, new_ids)
                return
            self.model.add(new_texts, new_ids, tags=tag and [tag] * len(rows), overwrite=overwrite)
            for (key, text), vector in zip(rows, empty.transform(new_texts), strict=True):
                self.texts.pop(str(key), None)
                self.texts[str(key)] = text
                self.vectors[str(key)] = vector
                self.tags[str(key)] = tag

        @precondition(lambda self: self.texts)
        @rule(data=st.data())
        def remove(self, data):
            keys = data.draw(st.lists(st.sampled_from(list(self.texts)), min_size=1, max_size=3))
            self.model.remove_documents(keys)
            self.texts = {key: text for key, text in self.texts.items() if key not in keys}
            with pytest.raises(ParavecError, match="No document has the id"):
                self.model.remove_documents([*self.texts, keys[0]])

        @rule(is_pickled=st.booleans())
        def save_and_load(self, is_pickled):
            if is_pickled:
                self.model = pickle.loads(pickle.dumps(self.model))
                return
            with tempfile.TemporaryDirectory(dir=tmp_path) as directory:
                self.model.save(directory)
                self.model = load(directory)

        @precondition(lambda self: self.texts)
        @rule(
            query=texts | texts.map(lambda text: f"{text} " * 9),
            k=st.integers(1, 8),
            data=st.data(),
        )
        def search(self, query, k, data):
            candidates = data.draw(st.none() | st.sets(st.sampled_from(list(self.texts))))
            (vector,) = empty.transform([query])
            for method in METHODS:
                scores = compute_reference_scores(self.texts, self.vectors, query, vector, method)
                scores = {i: s for i, s in scores.items() if candidates is None or i in candidates}
                results = self.model.search(query, k, method=method, candidate_ids=candidates)
                assert_best([(str(key), score) for key, score in results], scores, k)

        @invariant()
        def check_documents(self):
            assert list(map(str, self.model.ids_)) == list(self.texts)
            assert list(map(self.model.get_text, self.texts)) == list(self.texts.values())
            expected = np.reshape([self.vectors[key] for key in self.texts], (-1, 16))
            np.testing.assert_allclose(self.model.vectors_, expected, atol=1e-3)
            if (total := expected[[self.tags[key] == "x" for key in self.texts]].sum(0)).any():
                actual = self.model.get_tag_vector("x")
                np.testing.assert_allclose(actual, total / np.linalg.norm(total), atol=1e-3)

    run_state_machine_as_test(Machine, settings=settings(max_examples=8, stateful_step_count=25))


def test_reranking_finds_the_best_documents_with_their_exact_scores(empty, monkeypatch):
    rng, words = np.random.default_rng(0), [*empty.vocabulary_.words, *map(str, range(900))]
    probabilities = 1 / np.arange(1, len(words) + 1)
    rows = rng.choice(words, (3060, 7), p=probabilities / probabilities.sum())
    texts = ["c1 " + " ".join(row[: 1 + i % 7]) for i, row in enumerate(rows)]
    model = empty.add(texts[:3000]).remove_documents(range(0, 3000, 7))
    queries = [*texts[2970:], "t0w1x", "c1 899"]
    expected = model.search_many(queries, k=3000)
    monkeypatch.setattr(ranking, "MIN_RERANKED_SIZE", 1)
    monkeypatch.setattr(ranking, "_CANDIDATE_COUNT", 1)
    assert model.search_many(queries, k=3, exact=True) == [results[:3] for results in expected]
    rerank, outcomes = ranking.Ranker._rerank, []
    monkeypatch.setattr(
        ranking.Ranker, "_rerank", lambda *args: outcomes.append(rerank(*args)) or outcomes[-1]
    )
    is_best = []
    for actual, own in zip(model.search_many(queries, k=3), expected, strict=True):
        assert dict(actual) == pytest.approx({key: dict(own)[key] for key, _ in actual}, abs=1e-5)
        is_best += [score > own[2][1] - 1e-5 for _, score in actual]
    assert len(is_best) == 3 * len(queries) and np.mean(is_best) > 0.95
    assert outcomes[-2] is None and outcomes.count(None) < 10


def test_an_index_in_mapped_files_gives_the_same_results(empty, topics, monkeypatch):
    def search():
        model = copy.copy(empty).add(topics[0][:100]).remove_documents([3]).add(topics[0][100:])
        return model.search_many(topics[0][:5]), model._collection.merged.term_index.rows.base

    expected, _ = search()
    monkeypatch.setattr(spool, "MAX_IN_MEMORY_BYTES", 64)
    actual, base = search()
    assert actual == expected and isinstance(base, np.memmap)


def test_an_addition_or_a_removal_copies_no_other_document(paragraph_vectors, new_topics):
    model, (first,) = copy.copy(paragraph_vectors), paragraph_vectors._collection.segments
    for text in new_topics[0][:30]:
        model.add([text])
    segments = model.remove_documents([3])._collection.segments
    assert segments[0].documents is first.documents and len(segments) <= 4
    assert model.remove_documents([179]).add(["c1"]).ids_[-2:] == [178, 180]
    assert paragraph_vectors.ids_ == range(150)


def read_files(directory):
    return b"".join(path.read_bytes() for path in directory.rglob("*") if path.is_file())


@pytest.mark.parametrize("is_overwritten", [False, True])
def test_a_removed_document_leaves_no_trace_in_the_files(is_overwritten, tagged, topics, tmp_path):
    keys = hash_tokens(["xylophonist", "xylop", "4417123456"])
    traces = [b"ylophonist", b"4417123456", b"secret-tag", *(key.tobytes() for key in keys)]
    traces += [tagged.vector_of("secret-id").tobytes(), *[b"secret-id"] * (not is_overwritten)]
    tagged.save(tmp_path)
    assert all(trace in read_files(tmp_path) for trace in traces)
    model = load(tmp_path)
    if is_overwritten:
        model.add(["t1w1"], ["secret-id"], overwrite=True)
    else:
        model.remove_documents({"secret-id"})
    for documents in (False, True):
        model.save(tmp_path, documents)
        assert [trace for trace in traces if trace in read_files(tmp_path)] == []
    np.testing.assert_array_equal(load(tmp_path).transform(topics[0]), tagged.transform(topics[0]))


def test_removing_added_documents_erases_no_trained_word(empty, tagged, tmp_path):
    empty.add(["c1 t0w1"]).remove_documents([0]).save(tmp_path / "model")
    assert load(tmp_path / "model").vocabulary_.words == tagged.vocabulary_.words


def test_words_outside_the_vocabulary_are_found_and_stored_as_hashes(paragraph_vectors, tmp_path):
    model = copy.copy(paragraph_vectors).add(["c1 error ORA-99871", "c1 error ORA-55512"])
    model.save(tmp_path)
    assert b"55512" not in read_files(tmp_path)
    results = load(tmp_path).search("ORA-55512")
    assert [key for key, _ in results] == [151, 150] and results[0][1] > 2 * results[1][1]
    with pytest.warns(UnknownTextWarning, match="no results"):
        assert model.search("zebra") == []


def test_a_word_is_found_across_its_spellings(empty):
    text_by_query = {
        "abeille": "l'abeille dort",
        "zorbex": "Zorbex™ cleans",
        "quillo": "Quillo’s lid",
        "cafe": "un CAFÉ noir",
        "thé": "the vert",
        "istanbul": "İSTANBUL'da",
        "ISI": "ısı",
        "lodz": "Łódź",
        "dampfschiff": "Dampf\u00adsch\u200biff",
        "كتب": "كَتَبَ",
        "ежик": "ёжик",
        "walking": "walkin",
        "北京": "北京",
    }
    model = empty.add(["c1 京 , 北", *(f"c1 {text}" for text in text_by_query.values())])
    for method in ("hybrid", "bm25"):
        results = model.search_many(list(text_by_query), k=1, method=method)
        assert [best[0] for (best,) in results] == list(range(1, len(text_by_query) + 1))


def test_vectors_thresholds_and_tags(tagged, topics):
    dense = tagged.search(topics[0][7], method="dense")
    for query in (3 * tagged.vector_of(7), tagged.vector_of(7).tolist()):
        assert_best(tagged.search(query), dict(dense), 10)
    assert [r[0][0] for r in tagged.search_many(tagged.vectors_[:3], k=1)] == [0, 1, 2]
    results = tagged.search(topics[0][7])
    assert results[0] == (7, pytest.approx(1, abs=1e-4))
    assert tagged.search(topics[0][7], threshold=results[3][1]) == results[:4]
    assert {topics[1][key] for key, _ in tagged.search(tagged.get_tag_vector("2"), k=20)} == {2}
    assert tagged.get_tags("secret-id") == ["secret-tag", 0]


def test_near_duplicates_are_all_pairs_above_the_threshold(paragraph_vectors, monkeypatch):
    monkeypatch.setattr(cosine, "_PAIR_BLOCK_ROW_COUNT", 64)
    cosines = paragraph_vectors.vectors_ @ paragraph_vectors.vectors_.T
    threshold = np.sort(cosines[np.triu_indices(150, 1)])[-41:-39].mean()
    expected = [pair for pair in itertools.combinations(range(150), 2) if cosines[pair] > threshold]
    actual = [pair[:2] for pair in paragraph_vectors.find_near_duplicates(threshold)]
    assert len(actual) == 40 and actual == sorted(expected, key=lambda pair: -cosines[pair])


def test_coverage_is_the_fraction_of_known_words(paragraph_vectors, classifier):
    texts = ["c1, c2!", "c1 c1 c1 zebra"]
    for model in (paragraph_vectors, classifier):
        rows, coverage = model.transform(iter(texts), return_coverage=True)
        np.testing.assert_array_equal(rows, model.transform(texts))
        assert coverage.tolist() == [1, 0.75]
    assert paragraph_vectors.search(texts[1], return_coverage=True) == (
        paragraph_vectors.search(texts[1]),
        0.75,
    )
    assert paragraph_vectors.search_many(iter(texts), return_coverage=True)[1].tolist() == [1, 0.75]
    assert paragraph_vectors.compute_coverage(["", "?"]).tolist() == [0, 0]


def test_a_format_1_model_searches_by_cosine_even_after_a_change():
    model, query = load(FIXTURES / "dbow"), EXPECTED["queries"][0]
    model.add([query], ["new"]).remove_documents(model.ids_[:1])
    assert model.search(query) == model.search(query, method="dense")
    with pytest.raises(ParavecError, match="term index"):
        model.search(query, method="bm25")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.search("c1", method="BM25"), "unknown"),
        (lambda m: m.search("c1", threshold=math.nan), "threshold"),
        (lambda m: m.search("c1", candidate_ids=[150]), "No document has the id 150"),
        (lambda m: m.search(np.ones(15)), "16 finite"),
        (lambda m: m.search(np.full(16, np.nan)), "16 finite"),
        (lambda m: m.search(np.ones(16), method="bm25"), "Pass a text"),
        (lambda m: m.remove_documents("12"), "Pass a list"),
        (lambda m: m.add(["c1"], overwrite=True), "Pass their ids"),
        (lambda m: m.add(["c1"], tags=["a", "b"]), "1 texts but 2 tags"),
        (lambda m: m.add(["c1"], tags=[0.5]), "string or an integer"),
        (lambda m: m.get_text(0), "store_texts=True"),
        (lambda m: m.get_tag_vector("sport"), "No document has the tag"),
    ],
)
def test_bad_arguments_raise_and_change_nothing(call, message, paragraph_vectors):
    model = copy.copy(paragraph_vectors)
    with pytest.raises(ParavecError, match=message):
        call(model)
    assert model.ids_ == range(150)
