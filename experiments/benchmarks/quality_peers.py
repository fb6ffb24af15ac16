"""The lexical baselines, which start from our tokens."""

import itertools
import logging
from collections.abc import Sequence

import bm25s
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from experiments.benchmarks.quality_tasks import Scores, Task
from paravec_jax.text.tokenizer import Text, Tokenizer, is_unspaced, is_word


def _tokenize(text: Text) -> list[str]:
    tokens = Tokenizer()(text)
    pairs = itertools.pairwise(tokens)
    return tokens + [a + b for a, b in pairs if is_unspaced(a) and is_unspaced(b)]


def tokenize_for_peers(task: Task) -> Task:
    """Our tokens, and pairs of characters too where a script has no spaces."""
    return task._replace(
        corpus=list(map(_tokenize, task.corpus)), queries=list(map(_tokenize, task.queries))
    )


def list_words(text: Text) -> list[str]:
    """The peers' tokens without punctuation."""
    return list(filter(is_word, _tokenize(text)))


def _list_words_and_ngrams(text: Text) -> list[str]:
    marked = [f"<{word}>" for word in list_words(text)]
    return marked + [word[i : i + 4] for word in marked for i in range(len(word) - 3)]


def score_tfidf(task: Task, has_ngrams: bool) -> float:
    """Sparse, sublinear TF-IDF of words, and optionally of 4-grams of characters."""
    analyzer = _list_words_and_ngrams if has_ngrams else list_words
    model = TfidfVectorizer(analyzer=analyzer, sublinear_tf=True)
    return task.score(model.fit_transform(task.corpus), model.transform(task.queries))


def build_bm25(corpus: Sequence[Text], **settings: object) -> bm25s.BM25:
    """An index of bm25s."""
    logging.getLogger("bm25s").setLevel(logging.WARNING)
    index = bm25s.BM25(**settings)
    index.index(list(map(list_words, corpus)), show_progress=False)
    return index


def compute_bm25_scores(index: bm25s.BM25, queries: Sequence[Text]) -> Scores:
    """Each query's score for each document."""
    return np.array([index.get_scores(list_words(query) or [""]) for query in queries])
