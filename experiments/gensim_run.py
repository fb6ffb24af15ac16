"""Runs a `preset="paper"` config with gensim's Doc2Vec, on the same tokens and with the same probe.

    python -m experiments.gensim_run --config=configs/sst_pv.py --workdir=runs/sst_gensim

gensim's concatenation has context on both sides, so it gets half of a left-only window on each.
"""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import experiments.extra  # noqa: F401
from experiments import records
from experiments.benchmarks.gensim_environment import call_gensim
from experiments.config import Context
from experiments.confounds import OptionResolver
from experiments.launch import launch_command
from experiments.tasks import classification
from paravec_jax.errors import ParavecError
from paravec_jax.options.paragraph import ParagraphOptions
from paravec_jax.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from ml_collections import ConfigDict


def translate_options(options: ParagraphOptions, model_name: str) -> dict[str, object]:
    """The keywords of `Doc2Vec` for one of the models of resolved `options`."""
    window = options.window or 1
    return {
        "dm": int(model_name == "dm"),
        "dm_concat": int(model_name == "dm" and options.combine == "concat"),
        "dm_mean": int(options.combine == "mean"),
        "window": -(-window // 2) if options.context == "left" else window,
        "shrink_windows": False,
        "hs": int(options.objective == "hierarchical"),
        "negative": options.negatives or 0,
        "sample": options.subsample,
        "vector_size": options.dim,
        "min_count": options.min_count,
        "alpha": options.learning_rate,
        "epochs": options.epochs,
        "seed": options.seed,
    }


def main(config: "ConfigDict", workdir: Path, data_dir: str | None) -> None:
    if (config.task, config.model.preset, config.data.folds) != (
        "paragraph_vectors",
        "paper",
        None,
    ):
        raise ParavecError('Give a paragraph_vectors config with preset="paper" and no data.folds.')
    options = OptionResolver(data_dir, is_on_accelerator=False).resolve_options(config)
    assert isinstance(options, ParagraphOptions)
    ((data, sentence_labels, _),) = classification.iterate_fold_data(Context(config, data_dir))
    corpus, queries = (
        list(map(Tokenizer(options.lowercase), split.texts))
        for split in (data.train + data.unlabelled, data.validation + data.test)
    )
    outputs = [
        call_gensim("embed_texts", corpus, queries, **translate_options(options, name))
        for name in options.model_names
    ]
    query_vectors = np.split(np.hstack([own for _, own in outputs]), [len(data.validation)])
    # The probe is fitted on inferred vectors, as ours is, and on the trained ones, as in the paper.
    result: dict[str, float] = {}
    corpus_vectors = zip(*(own for own, _ in outputs), strict=False)
    for kind, parts in zip(("inferred", "trained"), corpus_vectors, strict=False):
        vectors = np.hstack(parts)[: len(data.train)], *query_vectors
        scores, _ = classification.score_vectors(
            data, vectors, config.probe, options.seed, sentence_labels
        )
        result |= {f"{kind}_{name}": score for name, score in scores.items()}
    workdir.mkdir(parents=True, exist_ok=True)
    records.write_json(workdir / "gensim.json", {"config": config.to_dict(), "result": result})
    print(json.dumps(result))


if __name__ == "__main__":
    launch_command(main)
