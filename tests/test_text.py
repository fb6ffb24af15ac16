import collections
import heapq
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from paravec_jax.objectives.huffman import PATH_PADDING, build_huffman_paths
from paravec_jax.runtime.processes import ProcessGroup
from paravec_jax.runtime.resources import Resources
from paravec_jax.text import ngrams
from paravec_jax.text.corpus import Corpus
from paravec_jax.text.index import KeyIndex
from paravec_jax.text.tokenizer import Tokenizer, hash_tokens
from paravec_jax.text.vocabulary import prune_vocabulary
from paravec_jax.text.weights import compute_keep_probabilities, sample_noise_ids
from paravec_jax.training.vocabulary import add_ngrams, compute_log_count_ratio_weights, read_tokens


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("It's GOOD,<br /><BR>no?", "it's good , no ?"),
        ("’tis the dogs’ don’t", "' tis the dogs ' don't"),
        ("Cafe\u0301 CAFÉ ＡＢ１ Straße", "café café ab1 strasse"),
        ("co\u00adop\u200bzero\u00a0x\x00y\ud800z", "coopzero x y z"),
        ("我爱NLP。ねこ", "我 爱 nlp 。 ね こ"),
        ("नमस्ते दुनिया 안녕 하세요", "नमस्ते दुनिया 안녕 하세요"),
        ("น้อง 👍👍", "น้ อ ง 👍 👍"),
        ("L'eau d’été jusqu'ici dell'arte", "l ' eau d ' été jusqu ' ici dell ' arte"),
        ("Bill's o'clock c'mon aujourd'hui y'all", "bill's o'clock c'mon aujourd'hui y'all"),
        ("İSTANBUL Istanbul ılık ILIK", "istanbul istanbul ilik ilik"),
        ("كَتَبَ كـتب שָׁלוֹם молоко́", "كتب كتب שלום молоко"),
        ("Zorbex™ don´t donʼt", "zorbex ® don't don't"),
        ("", ""),
    ],
    ids=ascii,
)
def test_tokens(text, tokens):
    assert Tokenizer()(text) == tokens.split()


def test_version_1_keeps_its_tokens():
    tokens = Tokenizer(version=1)("l'eau Zorbex™ ılık a\u200bb")
    assert tokens == ["l'eau", "zorbextm", "ılık", "a", "b"]


def test_token_lists_are_normalised_but_not_split():
    assert Tokenizer()(["New York", "", "a.b"]) == ["new york", "a.b"]
    assert Tokenizer(lowercase=False)("New York") == ["New", "York"]


@settings(max_examples=300)
@given(st.lists(st.lists(st.sampled_from([*"aZ@[1_' .\n</>", "<br", "<BR", "r"])).map("".join)))
def test_ascii_tokens_match_a_regular_expression(texts):
    tokens = Tokenizer().scan(texts)
    texts = [re.sub(r"<br\s*/?>", " ", text.lower()) for text in texts]
    actual = np.split(np.array(tokens.get_strings(), object), tokens.offsets[1:])[:-1]
    assert list(map(list, actual)) == [re.findall(r"\w+(?:'\w+)*|\S", text) for text in texts]


@given(st.text() | st.text("aAzZ "), st.booleans())
def test_a_text_and_its_tokens_have_the_same_keys(text, lowercase):
    tokens = Tokenizer(lowercase).scan([text])
    assert tokens.keys.tolist() == hash_tokens(tokens.get_strings()).tolist()


@given(st.lists(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-2, 5))))
def test_key_index_matches_a_dict(batches):
    index, expected = KeyIndex(), {}
    for batch in batches:
        keys = np.array(batch, np.int64)
        assert index.find(keys).tolist() == [expected.get(key, -1) for key in batch]
        assert index.add(keys).tolist() == [expected.setdefault(k, len(expected)) for k in batch]


@given(st.lists(st.lists(st.sampled_from("aaabbcdefg"), max_size=12), max_size=12))
def test_bags_hold_exactly_the_frequent_ngrams(texts):
    texts = [*texts, ["a", "a"]]
    vocabulary, words = read_tokens([texts[:3], texts[3:]], Tokenizer(), Resources(thread_count=2))
    vocabulary = prune_vocabulary(vocabulary, words, 2, 100)
    vocabulary = add_ngrams(vocabulary, words, Resources(), max_length=3, min_count=2, limit=100)
    grams = [
        [" ".join(t[i : i + n]) for n in (1, 2, 3) for i in range(len(t) - n + 1)] for t in texts
    ]
    counts = {g: n for g, n in collections.Counter(g for t in grams for g in t).items() if n >= 2}
    assert {vocabulary[i]: n for i, n in enumerate(vocabulary.counts)} == counts
    bags = vocabulary.extract_features(vocabulary.encode(texts), "bag")
    for number, own in enumerate(grams):
        bag = bags.take(np.array([number]))
        actual = dict(zip(map(vocabulary.__getitem__, bag.ids), bag.counts, strict=True))
        assert actual == collections.Counter(g for g in own if g in counts)


def test_ngram_counting_drops_the_rarest_when_full(monkeypatch):
    monkeypatch.setattr(ngrams, "MAX_CANDIDATES", 10)
    keys, counts = ngrams.merge_counts(
        ngrams.count_keys(np.r_[0, 0, 8 * i + 1 : 8 * i + 9]) for i in range(50)
    )
    assert len(keys) <= 15 and (keys[0], counts[0]) == (0, 100)


@given(st.lists(st.integers(1, 1000), min_size=2, max_size=60))
def test_huffman_codes_are_optimal(counts):
    heap, cost = sorted(counts), 0
    while len(heap) > 1:
        cost += (merged := heapq.heappop(heap) + heapq.heappop(heap))
        heapq.heappush(heap, merged)
    assert np.sum(build_huffman_paths(np.array(counts)) != PATH_PADDING, axis=1) @ counts == cost


def test_subsampling_follows_word2vec():
    np.testing.assert_allclose(
        compute_keep_probabilities(np.array([999, 1]), 0.00999), [0.11, 1], rtol=1e-5
    )
    assert compute_keep_probabilities(np.array([999, 1]), 0).tolist() == [1, 1]


def test_noise_words_follow_their_distribution():
    probabilities = np.array([0.5, 0.3, 0.15, 0.05])
    for noise_ids in sample_noise_ids(np.cumsum(probabilities), np.array([0.0, 0.37]), 200):
        np.testing.assert_allclose(np.bincount(noise_ids) / 200, probabilities, atol=0.015)


def test_thinning_keeps_each_word_at_its_probability_and_in_order():
    ids = np.tile(np.arange(3, dtype=np.int32), 20_000)
    corpus = Corpus(ids, np.array([0, 3, 3, len(ids)]))
    subsampled = corpus.subsample_tokens(np.array([1.0, 0.25, 1.0]), np.random.default_rng(0))
    np.testing.assert_allclose(subsampled.count_ids(3) / 20_000, [1, 0.25, 1], atol=0.01)
    assert subsampled.ids[subsampled.ids != 1].tolist() == [0, 2] * 20_000
    assert subsampled.ids.dtype == np.int32 and subsampled.lengths[1] == 0


def test_relevance_weights_match_their_definition():
    texts, labels = [[0, 1], [0, 1, 2], [0], [0, 2], [2, 3]], np.array([0, 0, 1, 1, 2])
    bags = Corpus(np.concatenate(texts).astype(np.int32), np.cumsum([0, *map(len, texts)]))
    targets = sparse.csr_array(np.eye(3)[labels])
    counts = np.array(
        [
            [sum(w in t for t, y in zip(texts, labels, strict=True) if y == c) for w in range(4)]
            for c in range(3)
        ]
    )
    fractions = (counts.sum(axis=1, keepdims=True) + 1) / (counts.sum() + 3)
    ratios = np.log(
        (counts / fractions + 2) / ((counts.sum(axis=0) - counts) / (1 - fractions) + 2)
    )
    idf = (1 + np.log(6 / (counts.sum(axis=0) + 1))) / (1 + np.log(6))
    actual = compute_log_count_ratio_weights(bags, targets, 4, ProcessGroup())
    np.testing.assert_allclose(actual, idf * (1 + ratios.max(axis=0)), rtol=1e-6)
