"""The classifiers that the benchmark compares, behind one interface."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

import paravec_jax
from experiments.data.labelled import Label, Split
from experiments.machine import CORE_COUNT
from paravec_jax.text.tokenizer import Text, Tokenizer

if TYPE_CHECKING:
    from fasttext.FastText import _FastText

_LABEL_PREFIX = "__label__"
_FASTTEXT_CUTOFF = 10_000  # rows, which come to about 1 MB
_MIN_QUANTIZED_ROWS = 256  # of a matrix, in fastText
FASTTEXT_SCHEDULES = {
    "banking77": (25, 2.0),
    "banking77 10-shot": (200, 1.0),
    "banking77 held-out classes": (25, 2.0),
    "cooking": (25, 1.0),
    "imdb": (5, 1.0),
    "rotten_tomatoes": (12, 1.0),
}
"""Epochs and rate, from validation data; for cooking, those of fastText's tutorial."""


class Fitted(NamedTuple):
    """`score` gives a column for each of `classes`. `quantize` also gives the size in bytes."""

    classes: Sequence[Label]
    score: Callable[[list[Text]], np.ndarray]
    has_probabilities: bool = True
    quantize: Callable[[], tuple["Fitted", int]] | None = None


def get_label_set(label: Label) -> frozenset[Label]:
    """A text's labels, whether it has one or several."""
    return label if isinstance(label, frozenset) else frozenset([label])


def _measure_bytes(directory: str) -> int:
    return sum(path.stat().st_size for path in Path(directory).rglob("*") if path.is_file())


def _wrap_paravec(model: "paravec_jax.DANClassifier") -> Fitted:
    def quantize() -> tuple[Fitted, int]:
        with tempfile.TemporaryDirectory() as directory:
            model.save(directory, precision="int8")
            return _wrap_paravec(paravec_jax.load(directory)), _measure_bytes(directory)

    return Fitted(model.classes_.tolist(), model.predict_proba, quantize=quantize)


def fit_paravec(train: Split, seed: int, is_balanced: bool) -> Fitted:
    """The defaults."""
    model = paravec_jax.DANClassifier(seed=seed, class_weight="balanced" if is_balanced else None)
    return _wrap_paravec(model.fit(train.texts, train.labels))


def _join_tokens(texts: list[Text]) -> list[str]:
    return [text if isinstance(text, str) else " ".join(text) for text in texts]


def fit_svm(train: Split, is_balanced: bool) -> Fitted:
    """On sublinear TF-IDF of word 1- and 2-grams, joined to character 2- to 5-grams."""
    features = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    )
    svm = LinearSVC(C=0.5, class_weight="balanced" if is_balanced else None, random_state=0)
    labels, binarizer = train.labels, MultiLabelBinarizer()
    if is_multilabel := isinstance(labels[0], frozenset):
        svm, labels = OneVsRestClassifier(svm), binarizer.fit_transform(labels)
    model = make_pipeline(features, svm).fit(_join_tokens(train.texts), labels)

    def score(texts: list[Text]) -> np.ndarray:
        margins = model.decision_function(_join_tokens(texts))
        return margins if margins.ndim == 2 else np.stack([-margins, margins], axis=1)

    classes = (binarizer if is_multilabel else model).classes_.tolist()
    return Fitted(classes, score, has_probabilities=False)


def fit_logistic_regression(train: Split, penalty: float) -> Fitted:
    """With balanced class weights, on sublinear TF-IDF of words. `penalty` is 1 / C."""
    regression = LogisticRegression(alpha=penalty, class_weight="balanced", max_iter=1000)
    model = make_pipeline(TfidfVectorizer(sublinear_tf=True), regression)
    model.fit(_join_tokens(train.texts), train.labels)
    return Fitted(model.classes_.tolist(), lambda texts: model.predict_proba(_join_tokens(texts)))


def tokenize_lines(texts: list[Text]) -> list[str]:
    """Our tokens, for fastText."""
    return [" ".join(tokens) for tokens in map(Tokenizer(), texts)]


def get_fasttext_settings(task_name: str, epochs: int, rate: float) -> dict[str, float]:
    """With our bigrams. On a small corpus a smaller hash table does as well, and starts faster."""
    bucket_count = 2_000_000 if task_name == "imdb" else 200_000
    has_subwords = task_name not in ("imdb", "cooking")  # on cooking they lower its P@1
    features = {"minn": 2, "maxn": 4} if has_subwords else {}
    return {"epoch": epochs, "lr": rate, "bucket": bucket_count, **features}


@contextlib.contextmanager
def _write_fasttext_file(train: Split) -> Iterator[tuple[Path, list[Label]]]:
    """A temporary file, and the classes. A label in it is its index among those."""
    label_sets = list(map(get_label_set, train.labels))
    classes = sorted(set[Label]().union(*label_sets), key=str)
    names = {label: f"{_LABEL_PREFIX}{index} " for index, label in enumerate(classes)}
    pairs = zip(label_sets, tokenize_lines(train.texts), strict=True)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "train.txt")
        path.write_text("".join(f"{''.join(map(names.__getitem__, y))}{x}\n" for y, x in pairs))
        yield path, classes


def train_fasttext(train: Split, settings: Mapping[str, float]) -> tuple["_FastText", list[Label]]:
    """From raw texts, with bigrams and 100 dimensions. Also gives the classes, by index."""
    import fasttext

    with _write_fasttext_file(train) as (path, classes):
        model = fasttext.train_supervised(
            str(path), dim=100, wordNgrams=2, thread=CORE_COUNT, verbose=0, **settings
        )
    return model, classes


def fit_fasttext(train: Split, settings: Mapping[str, float]) -> Fitted:
    """Its `quantize` changes the model in place."""
    model, classes = train_fasttext(train, settings)

    def score(texts: list[Text]) -> np.ndarray:
        scores = np.zeros((len(texts), len(classes)))
        results = model.predict(tokenize_lines(texts), k=5)
        for row, names, probabilities in zip(scores, *results, strict=True):
            row[[int(name.removeprefix(_LABEL_PREFIX)) for name in names]] = probabilities
        return scores

    def quantize() -> tuple[Fitted, int]:
        with _write_fasttext_file(train) as (path, _):
            model.quantize(
                str(path),
                len(classes) >= _MIN_QUANTIZED_ROWS,
                _FASTTEXT_CUTOFF,
                retrain=True,
                qnorm=True,
            )
            model.save_model(str(model_path := path.with_suffix(".ftz")))
            return Fitted(classes, score), model_path.stat().st_size

    return Fitted(classes, score, quantize=quantize)
