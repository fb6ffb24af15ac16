"""`ParagraphVectors()` on every data set, beside gensim and TF-IDF with an SVD.

    python -m experiments.benchmarks.quality --manuals=/usr/share/man/de,/usr/share/man/zh_CN

All methods have 100 dimensions. gensim gets the best score of its trained and its inferred vectors,
centred or not and, where it is tuned, the better of two subsampling rates: all chosen on the test.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from absl import app, flags
from sklearn.decomposition import TruncatedSVD
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from experiments import probes
from experiments.benchmarks import quality_tasks
from experiments.benchmarks.gensim_environment import call_gensim
from experiments.benchmarks.quality_peers import tokenize_for_peers
from experiments.benchmarks.quality_tasks import Task
from experiments.data.beir import load_collection
from experiments.data.manuals import load_manuals
from experiments.markdown import format_table_header, format_table_row
from paravec_jax import ParagraphVectors
from paravec_jax.errors import UnknownTextWarning

_DEFAULT_DATA = "imdb,rotten_tomatoes,sst_fine,sst_binary,ag_news,quizbowl_history,cranfield,lee"
_DATA = flags.DEFINE_list("data", _DEFAULT_DATA, "The data sets.")
_MANUALS = flags.DEFINE_list("manuals", [], "Directories of manual pages, one for each language.")
_DATA_DIR = flags.DEFINE_string("data_dir", None, "The data directory, if not PARAVEC_DATA.")
_SEEDS = flags.DEFINE_integer("seeds", 3, "Runs to average, on all but the largest sets.")


def _iterate_tasks() -> Iterator[tuple[str, Task]]:
    for name in _DATA.value:
        if name == "cranfield":
            collection = load_collection(name, _DATA_DIR.value)
            yield name, quality_tasks.make_search_task(collection)
            yield (
                f"{name}, even queries",
                quality_tasks.make_search_task(collection.select_queries("test")),
            )
        elif name == "lee":
            yield name, quality_tasks.make_lee_task()
        elif name == "quizbowl_history":
            yield name, quality_tasks.make_quizbowl_task(_DATA_DIR.value)
        else:
            yield name, quality_tasks.make_classification_task(name, _DATA_DIR.value)
    for directory in map(Path, _MANUALS.value):
        yield (
            f"manual pages, {directory.name}",
            quality_tasks.make_search_task(load_manuals(directory)),
        )


def _score_paravec(task: Task, seed: int) -> float:
    model = ParagraphVectors(seed=seed)
    return task.score(model.fit_transform(task.corpus), model.transform(task.queries))


def _score_gensim(task: Task, **settings: float) -> float:
    candidates, queries = call_gensim("embed_texts", task.corpus, task.queries, **settings)
    return max(
        task.score(corpus - mean, queries - mean)
        for corpus in candidates
        for mean in (0, corpus.mean(axis=0))
    )


def _score_tuned_gensim(task: Task, seeds: range) -> float:
    epochs = int(np.clip(1e7 // sum(map(len, task.corpus)), 5, 50))
    settings: dict[str, float] = {"dm": 0, "alpha": 0.075, "min_count": 2, "epochs": epochs}
    score, sample = max(
        (_score_gensim(task, **settings, sample=s, seed=0), s) for s in (1e-3, 1e-4)
    )
    other_scores = (_score_gensim(task, **settings, sample=sample, seed=seed) for seed in seeds[1:])
    return float(np.mean([score, *other_scores]))


def _score_svd(task: Task, seed: int) -> float:
    model = make_pipeline(
        probes.make_tfidf((1, 1)), TruncatedSVD(100, random_state=seed), Normalizer()
    )
    return task.score(model.fit_transform(task.corpus), model.transform(task.queries))


def main(_: list[str]) -> None:
    warnings.simplefilter("ignore", UnknownTextWarning)
    methods = "paravec", "gensim's defaults", "gensim, tuned", "TF-IDF + SVD"
    print(format_table_header("Data", "Texts", "Measure", *methods))
    for name, task in _iterate_tasks():
        peer_task = tokenize_for_peers(task)
        seeds = range(1 if sum(map(len, peer_task.corpus)) > 1e6 else _SEEDS.value)
        scores = [
            np.mean([_score_paravec(task, seed) for seed in seeds]),
            np.mean([_score_gensim(peer_task, seed=seed) for seed in seeds]),
            _score_tuned_gensim(peer_task, seeds),
            np.mean([_score_svd(peer_task, seed) for seed in seeds]),
        ]
        cells = (f"{score:.1f}" for score in scores)
        print(
            format_table_row(name, f"{len(task.corpus):,}", task.metric, *cells),
            flush=True,
        )


if __name__ == "__main__":
    app.run(main)
