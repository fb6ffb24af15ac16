"""gensim at its fastest: it trains from a corpus file, and infers in one process per core.

This module runs in gensim's environment, started by `gensim_environment`, and imports nothing of
paravec_jax. Its commands `train` and `embed` are the peers of paravec's:

    python -m experiments.benchmarks.gensim_side train|embed TEXTS MODEL
    python -m experiments.benchmarks.gensim_side call REQUEST RESPONSE
"""

import logging
import multiprocessing
import pickle
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from gensim.models import Doc2Vec, Word2Vec
from numpy.typing import NDArray

from experiments.benchmarks.harness import (
    Result,
    get_peak_megabytes,
    measure_median_seconds,
    record_seconds,
)
from experiments.benchmarks.modes import MAIN_MODE, MODES
from experiments.machine import CORE_COUNT

Texts = Sequence[str | Sequence[str]]
Vectors = NDArray[np.float32]

_TOKEN = re.compile(r"\w+(?:'\w+)*|[^\w\s]")
_TIMED_INFERENCE_EPOCHS = 5  # the accuracy may come from more
_model: Word2Vec  # the forked inference processes inherit it
logging.getLogger("gensim").setLevel(logging.ERROR)


def _tokenize(text: str | Sequence[str]) -> list[str]:
    if not isinstance(text, str):
        return [token.lower() for token in text]
    return _TOKEN.findall(text.replace("<br />", " ").lower())


def _fit_model(texts: Texts, result: Result, words: object = False, **settings: object) -> Word2Vec:
    """Trains a `Doc2Vec` or, with `words`, a `Word2Vec`. The stages' times go into `result`."""
    model = (Word2Vec if words else Doc2Vec)(workers=CORE_COUNT, **settings)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "corpus.txt")
        with record_seconds(result, "reading"):
            path.write_text("".join(" ".join(_tokenize(text)) + "\n" for text in texts), "utf-8")
            model.build_vocab(corpus_file=str(path))
        sizes = {"total_examples": model.corpus_count, "total_words": model.corpus_total_words}
        with record_seconds(result, "training"):
            model.train(corpus_file=str(path), epochs=model.epochs, **sizes)
    result["words"] = model.corpus_total_words * model.epochs
    result["fit"] = result["reading"] + result["training"]
    return model


def _infer_vector(text: str | Sequence[str], epochs: int = _TIMED_INFERENCE_EPOCHS) -> Vectors:
    if isinstance(_model, Doc2Vec):
        return _model.infer_vector(_tokenize(text), epochs=epochs)
    return _model.wv.get_mean_vector(_tokenize(text) or [""], pre_normalize=False)


def _infer_vectors(model: Word2Vec, texts: Texts, epochs: int) -> Vectors:
    global _model
    _model = model
    with multiprocessing.get_context("fork").Pool(CORE_COUNT) as pool:
        arguments = ((text, epochs) for text in texts)
        return np.array(pool.starmap(_infer_vector, arguments, chunksize=50))


def measure_job(
    corpus: Texts, labelled_count: int, test_texts: Texts, **settings: object
) -> tuple[Result, list[Vectors], Vectors]:
    """The measurements, the labelled texts' inferred and trained vectors, and the test vectors."""
    result: Result = {}
    model = _fit_model(corpus, result, **settings)
    result["memory"] = get_peak_megabytes()
    with record_seconds(result, "inference"):
        test_vectors = _infer_vectors(model, test_texts, _TIMED_INFERENCE_EPOCHS)
    result["query"] = measure_median_seconds(_infer_vector, test_texts[:50])
    epochs = max(model.epochs, _TIMED_INFERENCE_EPOCHS)
    if epochs > _TIMED_INFERENCE_EPOCHS:
        test_vectors = _infer_vectors(model, test_texts, epochs)
    candidates = [_infer_vectors(model, corpus[:labelled_count], epochs)]
    candidates += [model.dv.vectors[:labelled_count]] if isinstance(model, Doc2Vec) else []
    return result, candidates, test_vectors


def embed_texts(corpus: Texts, queries: Texts, **settings: object) -> tuple[list[Vectors], Vectors]:
    """The corpus's inferred and trained vectors, and the queries' vectors."""
    model = _fit_model(corpus, {}, **settings)
    inferred, query_vectors = (_infer_vectors(model, t, model.epochs) for t in (corpus, queries))
    has_every_row = len(model.dv) == len(corpus) and all(corpus)  # gensim skips an empty line
    return [inferred, model.dv.vectors] if has_every_row else [inferred], query_vectors


def train_word_vectors(texts: Texts, **settings: object) -> tuple[Result, dict[str, Vectors]]:
    """The measurements, and the vector of each word."""
    result: Result = {}
    vectors = _fit_model(texts, result, **settings).wv
    return result, dict(zip(vectors.index_to_key, vectors.vectors, strict=True))


def read_data_files(*names: str) -> list[bytes]:
    """The contents of evaluation sets that are installed with gensim."""
    from gensim.test.utils import datapath

    return [Path(datapath(name)).read_bytes() for name in names]


def main(command: str, input_path: str, output_path: str) -> None:
    if command == "call":
        function_name, args, kwargs = pickle.loads(Path(input_path).read_bytes())
        Path(output_path).write_bytes(pickle.dumps(globals()[function_name](*args, **kwargs)))
        return
    lines, mode = Path(input_path).read_text("utf-8").split("\n")[:-1], MODES[MAIN_MODE]
    if command == "train":
        _fit_model(lines, {}, **mode.gensim, **mode.gensim_tuned).save(output_path)
    else:
        vectors = _infer_vectors(Doc2Vec.load(output_path), lines, _TIMED_INFERENCE_EPOCHS)
        np.save(f"{output_path}.npy", vectors)


if __name__ == "__main__":
    main(*sys.argv[1:])
