"""Searches and changes a large collection of short documents, beside bm25s.

    python -m experiments.benchmarks.collection

The documents are runs of 10 to 20 words from IMDB's training and unlabelled reviews. The queries
are such runs from the test reviews, and the first 4 words of those. Each side has one thread,
and times are processor times.
"""

import resource
import time
import warnings
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from absl import app, flags
from threadpoolctl import threadpool_limits

from experiments.benchmarks.quality_peers import build_bm25, list_words
from experiments.data.labelled import load_labelled
from experiments.markdown import format_table_header, format_table_row
from paravec_jax import ParagraphVectors
from paravec_jax.errors import UnknownTextWarning

_SIZE = flags.DEFINE_integer("size", 1_000_000, "The number of documents.")
_DATA_DIR = flags.DEFINE_string("data_dir", None, "The data directory, if not PARAVEC_DATA.")
_SMALL_SIZE, _QUERY_COUNT = 10_000, 200


def _cut_texts(texts: Iterable[object], count: int) -> list[str]:
    pieces: list[str] = []
    for text in texts:
        words, length = str(text).replace("<br />", " ").split(), 10 + len(pieces) % 11
        starts = range(0, len(words) - length, length)
        pieces += (" ".join(words[start : start + length]) for start in starts)
        if len(pieces) >= count:
            break
    return pieces[:count]


def _time_calls[T](function: Callable[[T], object], arguments: Sequence[T]) -> float:
    """The mean milliseconds of a call, after one that is not timed."""
    function(arguments[0])
    start_time = time.process_time()
    for argument in arguments[1:]:
        function(argument)
    return 1000 * (time.process_time() - start_time) / (len(arguments) - 1)


def _time_changes(model: ParagraphVectors, texts: Sequence[str]) -> list[float]:
    removed_ids = [[index] for index in range(0, _SMALL_SIZE, _SMALL_SIZE // _QUERY_COUNT)]
    return [
        _time_calls(model.add, [[text] for text in texts]),
        _time_calls(model.remove_documents, removed_ids),
    ]


def _time_queries(
    search: Callable[[list[str]], object], query_sets: Iterable[list[str]]
) -> list[str]:
    """For each set, the milliseconds of a query alone, and of one among all."""
    cells = []
    for queries in query_sets:
        cells.append(_time_calls(search, [[query] for query in queries]))
        cells.append(_time_calls(search, [queries[:2], queries]) / len(queries))
    return [f"{milliseconds:.1f}" for milliseconds in cells]


def _get_peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main(_: list[str]) -> None:
    warnings.simplefilter("ignore", UnknownTextWarning)
    threadpool_limits(1)
    data = load_labelled("imdb", _DATA_DIR.value)
    texts = _cut_texts([*data.train.texts, *data.unlabelled.texts], _SIZE.value)
    queries = _cut_texts(data.test.texts, 10 * _QUERY_COUNT)[::10]
    query_sets = queries, [" ".join(query.split()[:4]) for query in queries]
    print(f"{len(texts):,} documents; peak memory {_get_peak_gigabytes():.2f} GB before the fit")
    start_time = time.process_time()
    model = ParagraphVectors(n_jobs=1).fit(texts)
    fit_time = time.process_time()
    model.search(queries[0])
    print(f"Fit {fit_time - start_time:.0f} s; first search {time.process_time() - fit_time:.1f} s")
    rows = {"paravec, hybrid": _time_queries(model.search_many, query_sets)}
    for name, own in zip(("10 to 20 words", "4 words"), query_sets, strict=True):
        pairs = zip(model.search_many(own), model.search_many(own, exact=True), strict=True)
        is_found = [[s >= best[-1][1] - 1e-5 for _, s in found] for found, best in pairs if best]
        print(f"Queries of {name} find {np.concatenate(is_found).mean():.1%} of the exact top 10")
    changes = _time_changes(model, queries)
    print(f"Peak memory {_get_peak_gigabytes():.2f} GB\n")
    small_changes = _time_changes(ParagraphVectors(n_jobs=1).fit(texts[:_SMALL_SIZE]), queries)

    index = build_bm25(texts)

    def search_peer(queries: list[str]) -> object:
        return index.retrieve(list(map(list_words, queries)), k=10, show_progress=False)

    for index.backend in ("numpy", "numba"):
        rows[f"bm25s, {index.backend}"] = _time_queries(search_peer, query_sets)
    print(
        format_table_header("ms a query", "10 to 20 words", "in a batch", "4 words", "in a batch")
    )
    print(*(format_table_row(name, *cells) for name, cells in rows.items()), "", sep="\n")
    print(format_table_header("ms for one document", "add", "remove_documents"))
    for size, times in ((_SMALL_SIZE, small_changes), (len(texts), changes)):
        print(format_table_row(f"{size:,} documents", *(f"{t:.3f}" for t in times)))


if __name__ == "__main__":
    app.run(main)
