"""`preset="paper"` beside gensim running the same algorithm for the same epochs.

    python -m experiments.benchmarks.paper [--data=ag_news,imdb] [--split=validation]

Both use the hierarchical softmax, SGD from a rate of 0.025, whole windows and no subsampling. Both
infer the probe's training vectors and the test vectors, for as many passes as they trained.
"""

import numpy as np
from absl import app, flags

from experiments.benchmarks.gensim_environment import call_gensim
from experiments.benchmarks.jobs import Job
from experiments.data.labelled import load_labelled
from experiments.markdown import format_table_header, format_table_row
from paravec_jax import ParagraphVectors
from paravec_jax.text.tokenizer import Tokenizer

_DATA = flags.DEFINE_list("data", "ag_news,imdb", "The data sets.")
_DATA_DIR = flags.DEFINE_string("data_dir", None, "The data directory, if not PARAVEC_DATA.")
_SPLIT = flags.DEFINE_enum("split", "test", ["test", "validation"], "The texts to score.")
_LIMIT = flags.DEFINE_integer("limit", 10_000, "The most training texts, and test texts.")
_EPOCHS = flags.DEFINE_integer("epochs", 20, "Passes of training, and of inference.")
_SEEDS = flags.DEFINE_integer("seeds", 1, "Runs to average.")

_GENSIM = {"hs": 1, "negative": 0, "sample": 0, "alpha": 0.025, "shrink_windows": False}
_MODELS: dict[str, tuple[dict[str, object], dict[str, object]]] = {
    "PV-DBOW": ({"model": "dbow"}, {"dm": 0}),
    "PV-DM, mean": (
        {"combine": "mean", "context": "both", "window": 5},
        {"dm": 1, "dm_mean": 1, "window": 5},
    ),
}


def _score_paravec(job: Job, **options: object) -> float:
    model = ParagraphVectors(preset="paper", dim=100, inference_steps=_EPOCHS.value).set_params(
        **options
    )
    vectors = model.fit_transform(job.corpus), model.transform(job.test.texts)
    return job.compute_accuracies(*vectors)["accuracy"]


def _score_gensim(job: Job, **settings: object) -> float:
    corpus, test = (list(map(Tokenizer(), texts)) for texts in (job.corpus, job.test.texts))
    (inferred, *_), test_vectors = call_gensim("embed_texts", corpus, test, **_GENSIM | settings)
    return job.compute_accuracies(inferred, test_vectors)["accuracy"]


def main(_: list[str]) -> None:
    print(format_table_header("Data", "Texts", "Model", "paravec", "gensim"))
    for name in _DATA.value:
        data = load_labelled(name, _DATA_DIR.value)
        train, _validation, test, _unlabelled = (
            data.make_tuning_splits() if _SPLIT.value == "validation" else data
        )
        job = Job(train.texts[: _LIMIT.value], train.labels[: _LIMIT.value], test[: _LIMIT.value])
        for model, (options, settings) in _MODELS.items():
            runs = [
                {"epochs": _EPOCHS.value, "min_count": 2, "seed": seed}
                for seed in range(_SEEDS.value)
            ]
            ours = np.mean([_score_paravec(job, **options | run) for run in runs])
            theirs = np.mean([_score_gensim(job, **settings | run) for run in runs])
            cells = f"{len(job.corpus):,}", model, f"{100 * ours:.1f}", f"{100 * theirs:.1f}"
            print(format_table_row(name, *cells), flush=True)


if __name__ == "__main__":
    app.run(main)
