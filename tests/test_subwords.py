"""Character n-grams, and the vectors that they give to unknown words."""

import collections
import dataclasses
import itertools

import numpy as np
import pytest
from sklearn.base import clone

from paravec_jax import DANClassifier, ParagraphVectors, ParavecError, load
from paravec_jax.inference.lexical import fit_lexical_encoder
from paravec_jax.options.common import CorpusStatistics
from paravec_jax.options.paragraph import resolve_paragraph_options
from paravec_jax.text.spelled import SpelledTokens
from paravec_jax.text.subwords import hash_subwords
from paravec_jax.text.tokenizer import Tokenizer


def list_subwords(word, shortest=3, longest=4):
    marked = f"<{word}>"
    spans = itertools.combinations(range(len(marked) + 1), 2)
    return [marked[i:j] for i, j in spans if shortest <= j - i <= longest or j - i == len(marked)]


def spell(texts):
    return SpelledTokens.from_scan(Tokenizer().scan(texts))


def misspell(texts):
    """Only the topics' words, each with a letter that makes it unknown."""
    return [" ".join(f"{w}x" for w in text.split() if w[0] == "t") for text in texts]


@pytest.mark.parametrize("lengths", [(1, 1), (3, 4), (2, 6)])
def test_equal_subwords_and_no_others_have_equal_hashes(lengths):
    words = ["a", "banana", "bandana", "ab", "北"]
    expected = [list_subwords(word, *lengths) for word in words]
    keys, offsets = hash_subwords([*words, "?"], lengths)
    assert np.diff(offsets).tolist() == [*map(len, expected), 0]
    pairs = set(zip(itertools.chain(*expected), keys.tolist(), strict=True))
    assert len(pairs) == len(dict(pairs)) == len(set(keys.tolist()))
    assert hash_subwords(["bánana"], lengths).keys.tolist() == keys[slice(*offsets[1:3])].tolist()


def test_topic_rows_match_a_dense_reference():
    texts = ["walked home home", "walker ran", "ran home", "talked"]
    vectors = np.random.default_rng(0).normal(size=(4, 5)).astype(np.float32)
    counts = collections.Counter(s for t in texts for w in set(t.split()) for s in list_subwords(w))
    known = [subword for subword, count in counts.items() if count > 1]

    def compute_features(text):
        features, squares = np.zeros(len(known)), 0
        for word, count in collections.Counter(text.split()).items():
            for subword in list_subwords(word):
                weight = (1 + np.log(count)) * (1 + np.log(5 / (max(counts[subword], 1) + 1)))
                features[[subword == other for other in known]] += weight
                squares += weight**2
        return features / squares**0.5

    def normalize(rows):
        return rows / np.linalg.norm(rows, axis=-1, keepdims=True)

    matrix = np.array(list(map(compute_features, texts)))
    rows = matrix.T @ normalize(vectors) / (matrix.sum(axis=0)[:, None] + 1)
    expected = normalize(normalize(vectors[0]) + normalize(compute_features("stalked ran") @ rows))
    encoder = fit_lexical_encoder(spell(texts), vectors, (3, 4), 0, 1000)
    (actual,) = encoder(spell(["stalked ran"]), vectors[:1])
    np.testing.assert_allclose(actual, expected * np.linalg.norm(vectors[0]), atol=1e-5)


def test_the_random_projection_keeps_the_overlap_of_unknown_words():
    encoder = fit_lexical_encoder(spell(["a"]), np.ones((1, 4001), np.float32), None, 1e4, 10)
    encoder = dataclasses.replace(encoder, projection_mean=0 * encoder.projection_mean)
    texts = ["p q r s", "p q r t", "p u v w", "x y"]
    first, *others = encoder(spell(texts), np.full((4, 4001), 4001**-0.5, np.float32))
    assert others @ first == pytest.approx([0.75, 0.25, 0], abs=0.05)


def test_the_random_projection_leaves_the_first_half_of_the_columns_alone():
    vectors = np.random.default_rng(0).normal(size=(2, 9)).astype(np.float32)
    texts = spell(["p q", "r s"])
    encoder = fit_lexical_encoder(texts, vectors, None, 1.0, 10)
    ratios = encoder(spell(["p", "q"]), vectors) / vectors
    np.testing.assert_array_equal(np.isclose(ratios, ratios[:, :1]).all(axis=0), np.arange(9) < 4)


def test_misspelt_texts_are_near_their_topic(paragraph_vectors, topics, new_topics):
    texts = misspell(new_topics[0])
    assert not paragraph_vectors.compute_coverage(texts).any()
    nearest = [best for ((best, _),) in paragraph_vectors.search_many(texts, k=1, method="dense")]
    assert [topics[1][row] for row in nearest] == new_topics[1]


def test_texts_that_differ_in_an_unknown_code_have_different_vectors(paragraph_vectors):
    first, second, again = paragraph_vectors.transform(
        ["c1 c2 88231", "c1 c2 99120", "88231 c2 c1"]
    )
    assert first @ second < 0.97 < 0.9999 < first @ again


def test_classifier_reads_misspelt_words(topics, new_topics, tmp_path):
    model = DANClassifier(dim=16, hidden=(), ngrams=1, epochs=5, char_ngram_range=[3, 4])
    model.fit(*topics).save(tmp_path)
    texts = misspell(new_topics[0])
    assert model.score(texts, new_topics[1]) > 0.95
    np.testing.assert_array_equal(load(tmp_path).predict_proba(texts), model.predict_proba(texts))


@pytest.mark.parametrize(
    ("options", "mean_length", "expected"),
    [
        ({}, 10, ((3, 4), 1.2)),
        ({}, 250, (None, 0)),
        ({"char_ngram_range": None}, 28, (None, 0.5)),
        ({"char_ngram_range": "2, 5", "overlap_weight": 0}, 10, ((2, 5), 0)),
        ({"preset": "paper", "model": "dbow"}, 10, (None, 0)),
    ],
)
def test_defaults_follow_the_length_of_the_texts(options, mean_length, expected):
    options = clone(ParagraphVectors(**options)).validate_options()
    resolved = resolve_paragraph_options(options, CorpusStatistics(1000 * mean_length, 1000))
    assert (resolved.char_ngram_range, resolved.overlap_weight) == expected


@pytest.mark.parametrize("value", [3, (3,), (5, 3), (0, 2), (3, 99), (3.0, 4), "35", True])
def test_an_invalid_range_raises(value):
    for estimator_type in (ParagraphVectors, DANClassifier):
        with pytest.raises(ParavecError, match="two ascending lengths"):
            estimator_type(char_ngram_range=value).validate_options()
