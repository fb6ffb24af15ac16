"""The default vectors beside TF-IDF, and the default search beside bm25s.

python -m experiments.benchmarks.search --manuals=/usr/share/man/de,/usr/share/man/zh_CN
"""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from absl import app, flags

from experiments.benchmarks import quality_peers, quality_tasks
from experiments.benchmarks.quality_tasks import Scores, Task
from experiments.data.beir import load_collection
from experiments.data.manuals import load_manuals
from experiments.markdown import format_table_header, format_table_row
from paravec_jax import ParagraphVectors
from paravec_jax.errors import UnknownTextWarning
from paravec_jax.search.ranking import Method
from paravec_jax.text.tokenizer import Text

_MANUALS = flags.DEFINE_list("manuals", [], "Directories of manual pages, one for each language.")
_DATA_DIR = flags.DEFINE_string("data_dir", None, "The data directory, if not PARAVEC_DATA.")
_SEEDS = flags.DEFINE_integer("seeds", 3, "Runs to average.")

_METHODS: tuple[Method, ...] = "hybrid", "dense", "bm25"
_BM25_SETTINGS = {"k1": 1.5, "b": 0.75}, {"k1": 2.0, "b": 0.9}  # bm25s's defaults, and ours
_QUERY_COUNT = 500


def _fit_models(corpus: Sequence[Text]) -> list[ParagraphVectors]:
    return [ParagraphVectors(seed=seed).fit(corpus) for seed in range(_SEEDS.value)]


def _print_vector_table(tasks: dict[str, Task]) -> None:
    print(format_table_header("Vectors", *tasks, "Mean"))
    rows: dict[str, Sequence[float]] = {
        "paravec": [
            np.mean([t.score(m.vectors_, m.transform(t.queries)) for m in _fit_models(t.corpus)])
            for t in tasks.values()
        ],
        "TF-IDF, words": [quality_peers.score_tfidf(t, False) for t in tasks.values()],
        "TF-IDF, words and 4-grams": [quality_peers.score_tfidf(t, True) for t in tasks.values()],
    }
    for name, scores in rows.items():
        print(format_table_row(name, *(f"{s:.1f}" for s in (*scores, np.mean(scores)))), flush=True)


def _make_known_item_task(
    corpus: Sequence[Text], queries: Sequence[Text], rows: np.ndarray, k: int
) -> Task:
    def score_ranking(scores: Scores) -> float:
        best = np.argsort(-scores, kind="stable")[:, :k]
        return 100 * float(np.mean((best == rows[:, None]).any(axis=1)))

    return Task(f"in the top {k}", corpus, queries, lambda *_: np.nan, score_ranking)


def _iterate_known_item_tasks(all_texts: Sequence[Text]) -> Iterator[tuple[str, Task, int]]:
    """Each task, with the number of its last documents that are added after the fit."""
    rng = np.random.default_rng(0)
    distinct = {frozenset(quality_peers.list_words(text)): str(text) for text in all_texts}
    texts = rng.permutation(list(distinct.values())).tolist()
    rows = np.arange(len(texts) - _QUERY_COUNT, len(texts))
    codes = [f"E{number}" for number in 10_000 + rng.choice(90_000, _QUERY_COUNT, replace=False)]
    with_codes = texts[: rows[0]] + [f"{texts[r]} {c}" for r, c in zip(rows, codes, strict=True)]
    task = _make_known_item_task(with_codes, [f"error {code}" for code in codes], rows, 10)
    yield '"error CODE"', task, 0
    yield '"error CODE", added texts', task, _QUERY_COUNT

    def edit_text(text: str) -> str:
        words = text.split()
        del words[rng.integers(len(words))]
        words.insert(rng.integers(len(words)), rng.choice(rng.choice(texts).split()))
        return " ".join(words)

    rows = np.flatnonzero([len(text.split()) >= 8 for text in texts])[:_QUERY_COUNT]
    queries = [edit_text(texts[row]) for row in rows]
    yield "one word dropped, one inserted", _make_known_item_task(texts, queries, rows, 1), 0


def _compute_search_scores(model: ParagraphVectors, task: Task, method: Method) -> Scores:
    scores = np.full((len(task.queries), len(task.corpus)), -np.inf)
    for row, results in zip(scores, model.search_many(task.queries, method=method), strict=True):
        row[[int(document_id) for document_id, _ in results]] = [score for _, score in results]
    return scores


def _print_search_row(name: str, task: Task, added_count: int = 0) -> None:
    assert task.score_ranking
    fitted_count = len(task.corpus) - added_count
    models = [m.add(task.corpus[fitted_count:]) for m in _fit_models(task.corpus[:fitted_count])]
    scores: list[float] = [
        np.mean([task.score_ranking(_compute_search_scores(m, task, method)) for m in models])
        for method in _METHODS
    ]
    indexes = (quality_peers.build_bm25(task.corpus, **settings) for settings in _BM25_SETTINGS)
    scores += [
        task.score_ranking(quality_peers.compute_bm25_scores(i, task.queries)) for i in indexes
    ]
    print(format_table_row(name, task.metric, *(f"{s:.1f}" for s in scores)), flush=True)


def main(_: list[str]) -> None:
    warnings.simplefilter("ignore", UnknownTextWarning)
    data_dir = _DATA_DIR.value
    cranfield = load_collection("cranfield", data_dir)
    tasks = {
        "Cranfield": quality_tasks.make_search_task(cranfield),
        "STS en": quality_tasks.make_similarity_task("en", data_dir),
        "STS de": quality_tasks.make_similarity_task("de", data_dir),
        "banking77": quality_tasks.make_neighbour_task("banking77", data_dir),
        "ag_news": quality_tasks.make_neighbour_task("ag_news", data_dir),
    }
    _print_vector_table(tasks)
    print()
    print(format_table_header("Search", "Measure", *_METHODS, "bm25s", "bm25s, our k1 and b"))
    _print_search_row("Cranfield", tasks["Cranfield"])
    even_queries = quality_tasks.make_search_task(cranfield.select_queries("test"))
    _print_search_row("Cranfield, even queries", even_queries)
    _print_search_row("quiz bowl", quality_tasks.make_quizbowl_task(data_dir))
    for directory in map(Path, _MANUALS.value):
        task = quality_tasks.make_search_task(load_manuals(directory))
        _print_search_row(f"manual pages, {directory.name}", task)
    for arguments in _iterate_known_item_tasks(tasks["banking77"].corpus):
        _print_search_row(*arguments)


if __name__ == "__main__":
    app.run(main)
