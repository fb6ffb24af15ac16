"""Many documents, and more tokens than the process may hold on its heap. It needs Linux.

    python -m experiments.benchmarks.large

The documents are random spans of a data set's training texts, generated as they are read.
"""

import resource
import tempfile
from collections.abc import Iterator

import numpy as np
from absl import app, flags

from experiments.benchmarks.harness import (
    Result,
    get_peak_megabytes,
    measure_median_seconds,
    record_seconds,
    run_isolated,
)
from experiments.data.labelled import load_labelled
from experiments.machine import describe_hardware
from experiments.markdown import format_table_header, format_table_row
from experiments.probes import to_string

_DATA = flags.DEFINE_string("data", "imdb", "The data set whose training texts are used.")
_DATA_DIR = flags.DEFINE_string("data_dir", None, "The data directory, if not PARAVEC_DATA.")
_JOBS = (2_000_000, 300, None), (200_000, 12_000, 2.0)  # text count, characters, heap in GB
_QUERY_COUNT = 50


def _sample_spans(source: str, text_count: int, length: int) -> Iterator[str]:
    starts = np.random.default_rng(0).integers(len(source) - length, size=text_count)
    return (source[start : start + length] for start in starts)


def _measure_corpus(
    source: str, text_count: int, length: int, max_heap_gigabytes: float | None
) -> Result:
    if max_heap_gigabytes:
        resource.setrlimit(resource.RLIMIT_DATA, (int(max_heap_gigabytes * 1e9),) * 2)
    from paravec_jax import ParagraphVectors, load

    result: Result = {}
    with tempfile.TemporaryDirectory() as directory:
        with record_seconds(result, "fit"):
            model = ParagraphVectors().fit(_sample_spans(source, text_count, length))
        model.save(directory)
        result |= {"tokens": int(model.vocabulary_.counts.sum()), "memory": get_peak_megabytes()}
        del model
        with record_seconds(result, "load"):
            model = load(directory)
        queries = list(_sample_spans(source, _QUERY_COUNT, length))
        is_found = [best[0][1] > 0.9999 for best in model.search_many(queries, k=1, method="dense")]
        return result | {
            "search": measure_median_seconds(lambda q: model.search(q, method="dense"), queries),
            "found": sum(is_found),
        }


def main(_: list[str]) -> None:
    source = " ".join(map(to_string, load_labelled(_DATA.value, _DATA_DIR.value).train.texts))
    print(f"On {describe_hardware()}.\n")
    time_columns = "Fit, s", "Load, s", "Search, ms"
    print(
        format_table_header(
            "Texts", "Token file, GB", "Heap cap, GB", *time_columns, "Found", "Peak GB"
        )
    )
    for text_count, length, max_heap_gigabytes in _JOBS:
        result = run_isolated(
            _measure_corpus,
            source,
            text_count=text_count,
            length=length,
            max_heap_gigabytes=max_heap_gigabytes,
        )
        cells = [
            f"{text_count:,}",
            f"{4 * result['tokens'] / 1e9:.1f}",
            max_heap_gigabytes or "none",
            f"{result['fit']:.0f}",
        ]
        cells += [
            f"{result['load']:.1f}",
            f"{1e3 * result['search']:.0f}",
            f"{result['found']} of {_QUERY_COUNT}",
        ]
        print(format_table_row(*cells, f"{result['memory'] / 1e3:.1f}"), flush=True)


if __name__ == "__main__":
    app.run(main)
