"""The quality of a method's vectors on each data set, as one number out of 100."""

import csv
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, stats
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

from experiments.benchmarks.gensim_environment import call_gensim
from experiments.data import sources
from experiments.data.beir import Collection
from experiments.data.labelled import load_labelled
from experiments.probes import fit_probe
from paravec_jax.data.reader import read
from paravec_jax.search.cosine import Vectors
from paravec_jax.text.tokenizer import Text

Scores = NDArray[np.floating]  # [query, document]

_DISCOUNTS = 1 / np.log2(np.arange(2, 12))


class Task(NamedTuple):
    """`score` takes the vectors of the `corpus`, which is trained on, and of the `queries`."""

    metric: str
    corpus: Sequence[Text]
    queries: Sequence[Text]
    score: Callable[[Vectors, Vectors], float]
    score_ranking: Callable[[Scores], float] | None = None


def make_classification_task(name: str, data_dir: str | None) -> Task:
    """On up to 25,000 labelled texts and 10,000 test texts."""
    train, _, test, _ = load_labelled(name, data_dir)
    train, test = train[:25_000], test[:10_000]

    def score(corpus: Vectors, queries: Vectors) -> float:
        return 100 * float(fit_probe(corpus, train.labels).score(queries, test.labels))

    return Task("accuracy", train.texts, test.texts, score)


def _weigh_votes(distances: Scores) -> Scores:
    """The cosines. scikit-learn refuses a query whose weights are all 0."""
    return np.maximum(1 - distances, 1e-9)


def make_neighbour_task(name: str, data_dir: str | None) -> Task:
    """The cosine-weighted vote of the 10 nearest training texts.

    In a data set with one split, every fifth text is a test text.
    """
    splits = {
        split: [(row.text, row.label) for shard in shards for row in read(shard, labels=True)]
        for split, shards in sources.find_splits(name, data_dir).items()
    }
    train, test = splits.get("train", []), splits["test"]
    if not train:
        train, test = [row for index, row in enumerate(test) if index % 5], test[::5]
    (texts, labels), (test_texts, test_labels) = (zip(*rows, strict=True) for rows in (train, test))

    def score(corpus: Vectors, queries: Vectors) -> float:
        voter = KNeighborsClassifier(10, weights=_weigh_votes, metric="cosine")
        return 100 * float(voter.fit(corpus, labels).score(queries, test_labels))

    return Task("10-NN accuracy", list(texts), list(test_texts), score)


def make_similarity_task(language: str, data_dir: str | None) -> Task:
    """The STS benchmark: trains on the distinct training sentences, and ranks the test pairs."""

    def read_pairs(split: str) -> list[list[str]]:
        path = sources.find_file("stsb", f"{language}-{split}.csv", data_dir)
        with path.open(encoding="utf-8", newline="") as file:
            return list(csv.reader(file))

    corpus = dict.fromkeys(sentence for row in read_pairs("train") for sentence in row[:2])
    first, second, ratings = zip(*read_pairs("test"), strict=True)

    def score(_: Vectors, vectors: Vectors) -> float:
        rows = sparse.csr_array(normalize(vectors))
        cosines = (rows[: len(first)] * rows[len(first) :]).sum(axis=1)
        return 100 * float(stats.spearmanr(cosines, list(map(float, ratings))).statistic)

    return Task("Spearman's rho", list(corpus), [*first, *second], score)


def _make_ranking_task(
    metric: str,
    corpus: Sequence[Text],
    queries: Sequence[Text],
    score_ranking: Callable[[Scores], float],
) -> Task:
    return Task(
        metric,
        corpus,
        queries,
        lambda corpus, queries: score_ranking(cosine_similarity(queries, corpus)),
        score_ranking,
    )


def make_search_task(collection: Collection) -> Task:
    """nDCG@10, with binary gains."""

    def score_ranking(scores: Scores) -> float:
        pairs = zip(np.argsort(-scores, kind="stable")[:, :10], collection.relevant, strict=True)
        query_scores = [
            np.isin(top, relevant) @ _DISCOUNTS / _DISCOUNTS[: len(relevant)].sum()
            for top, relevant in pairs
        ]
        return 100 * float(np.mean(query_scores))

    return _make_ranking_task("nDCG@10", collection.documents, collection.queries, score_ranking)


def make_quizbowl_task(data_dir: str | None) -> Task:
    """A test question gets the answer of the nearest training question."""
    paths = (
        sources.find_file("quizbowl_history", f"{n}.parquet", data_dir) for n in ("train", "test")
    )
    (_, corpus, training_answers), (_, queries, answers) = (
        zip(*read(path, labels=True, label_column="answer", label_separator="none"), strict=True)
        for path in paths
    )

    def score_ranking(scores: Scores) -> float:
        return 100 * float(
            np.mean(np.array(training_answers)[scores.argmax(axis=1)] == np.array(answers))
        )

    return _make_ranking_task("nearest answer", list(corpus), list(queries), score_ranking)


def make_lee_task() -> Task:
    """Trains on 300 news items, and correlates the cosines of 50 others with human ratings."""
    contents = call_gensim(
        "read_data_files", "lee_background.cor", "lee.cor", "similarities0-1.txt"
    )
    corpus, queries, rating_lines = (
        text.decode("latin-1").strip().split("\n") for text in contents
    )
    ratings, pairs = np.loadtxt(rating_lines), np.triu_indices(len(queries), 1)

    def score(_: Vectors, vectors: Vectors) -> float:
        cosines = normalize(vectors) @ normalize(vectors).T
        return 100 * float(np.corrcoef(cosines[pairs], ratings[pairs])[0, 1])

    return Task("Pearson's r", corpus, queries, score)
