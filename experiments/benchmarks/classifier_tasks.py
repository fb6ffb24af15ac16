"""The classifier's tasks: how each changes a data set, and what it measures."""

import collections
import functools
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from experiments.benchmarks.classifier_peers import Fitted, get_label_set
from experiments.data.labelled import EMPTY_SPLIT, Label, LabelledData, Split, load_labelled
from paravec_jax.text.tokenizer import Text

type Metric = Callable[[Fitted, Split], Mapping[str, float]]

_TYPO_RATE = 0.3
_CALIBRATION_BIN_COUNT = 15
_READ_OPTIONS: dict[str, dict[str, object]] = {
    "quizbowl_history": {"text_column": "text", "label_column": "answer", "label_separator": "none"}
}


@functools.cache
def load_data(name: str, data_dir: str | None) -> LabelledData:
    """The labelled texts of a data set."""
    data = load_labelled(name, data_dir, False, **_READ_OPTIONS.get(name, {}))
    return data._replace(unlabelled=EMPTY_SPLIT)


def _keep_per_class(split: Split, limits: Mapping[Label, int], seed: int) -> Split:
    """At most `limits[label]` random texts of each class that it names."""
    counts, rows = collections.Counter[Label](), []
    for row in np.random.default_rng(seed).permutation(len(split)).tolist():
        counts[label := split.labels[row]] += 1
        if counts[label] <= limits.get(label, len(split)):
            rows.append(row)
    return split.take(rows)


def _sample_classes(split: Split, divisor: int, seed: int) -> list[Label]:
    classes = sorted(set(split.labels), key=str)
    indices = np.random.default_rng(seed).permutation(len(classes))[: len(classes) // divisor]
    return [classes[index] for index in indices]


def sample_per_class(split: Split, count: int, seed: int) -> Split:
    """`count` random texts of each class."""
    return _keep_per_class(split, dict.fromkeys(split.labels, count), seed)


def hold_out_classes(split: Split, seed: int) -> Split:
    """The texts of a random four fifths of the classes."""
    return _keep_per_class(split, dict.fromkeys(_sample_classes(split, 5, seed), 0), seed)


def make_imbalanced(split: Split, ratio: int, seed: int) -> Split:
    """Reduces a random half of the classes to one in `ratio` of their texts."""
    counts = collections.Counter(split.labels)
    limits = {label: max(2, counts[label] // ratio) for label in _sample_classes(split, 2, seed)}
    return _keep_per_class(split, limits, seed)


def add_typos(texts: list[Text]) -> list[Text]:
    """Drops one inner letter from 30% of the words that have over three."""
    rng = np.random.default_rng(0)

    def misspell(match: re.Match[str]) -> str:
        word, index = match[0], rng.integers(1, len(match[0]) - 1)
        return word[:index] + word[index + 1 :] if rng.random() < _TYPO_RATE else word

    return [re.sub(r"\w{4,}", misspell, str(text)) for text in texts]


def _count_hits(fitted: Fitted, scores: np.ndarray, labels: list[Label], k: int) -> np.ndarray:
    """For each text, how many of its `k` best classes are among its labels."""
    pairs = zip(np.argsort(-scores, axis=1)[:, :k].tolist(), labels, strict=True)
    return np.array([sum(fitted.classes[i] in get_label_set(y) for i in row) for row, y in pairs])


def measure_accuracy(fitted: Fitted, test: Split) -> dict[str, float]:
    """The accuracy and, of probabilities, the expected calibration error in 15 equal bins."""
    scores = fitted.score(test.texts)
    is_correct, confidences = _count_hits(fitted, scores, test.labels, 1), scores.max(axis=1)
    result = {"accuracy %": 100 * is_correct.mean()}
    if fitted.has_probabilities:
        bins = (confidences * _CALIBRATION_BIN_COUNT).clip(0, _CALIBRATION_BIN_COUNT - 1)
        gaps = np.bincount(bins.astype(int), confidences - is_correct)
        result["calibration error"] = np.abs(gaps).sum() / len(test)
    return result


def measure_typos(fitted: Fitted, test: Split) -> dict[str, float]:
    """The accuracy after `add_typos`."""
    hits = _count_hits(fitted, fitted.score(add_typos(test.texts)), test.labels, 1)
    return {"accuracy with typos %": 100 * hits.mean()}


def measure_ranking(fitted: Fitted, test: Split) -> dict[str, float]:
    """P@1 and R@5."""
    scores, label_count = fitted.score(test.texts), sum(len(get_label_set(y)) for y in test.labels)
    return {
        "P@1": _count_hits(fitted, scores, test.labels, 1).mean(),
        "R@5": _count_hits(fitted, scores, test.labels, 5).sum() / label_count,
    }


def measure_quantized(fitted: Fitted, test: Split) -> dict[str, float]:
    """The size and the P@1 of the quantized model, if there is one."""
    if fitted.quantize is None:
        return {}
    quantized, size = fitted.quantize()
    return {"quantized, MB": size / 1e6, "quantized, P@1": measure_ranking(quantized, test)["P@1"]}


def measure_separation(fitted: Fitted, test: Split) -> dict[str, float]:
    """How well the best score tells the texts of known classes from the others."""
    is_known = [label in fitted.classes for label in test.labels]
    return {"AUROC": roc_auc_score(is_known, fitted.score(test.texts).max(axis=1))}


def measure_balanced_accuracy(fitted: Fitted, test: Split) -> dict[str, float]:
    """The mean recall of the classes."""
    hits = _count_hits(fitted, fitted.score(test.texts), test.labels, 1)
    _, indices, counts = np.unique(list(map(str, test.labels)), False, True, True)
    return {"balanced accuracy %": 100 * np.mean(np.bincount(indices, hits) / counts)}


class Task(NamedTuple):
    """`resample` draws the training texts of a seed. The first metric's first figure tunes."""

    data_name: str
    metrics: tuple[Metric, ...]
    resample: Callable[[Split, int], Split] | None = None
    is_balanced: bool = False


def _make_imbalanced_task(data_name: str, ratio: int) -> Task:
    def resample(split: Split, seed: int) -> Split:
        return make_imbalanced(split, ratio, seed)

    return Task(data_name, (measure_balanced_accuracy,), resample, is_balanced=True)


TASKS = {
    "banking77": Task("banking77", (measure_accuracy, measure_typos, measure_quantized)),
    "banking77 10-shot": Task(
        "banking77", (measure_accuracy,), lambda split, seed: sample_per_class(split, 10, seed)
    ),
    "banking77 held-out classes": Task("banking77", (measure_separation,), hold_out_classes),
    "cooking": Task("cooking", (measure_ranking, measure_quantized)),
    **{
        name: Task(name, (measure_accuracy,))
        for name in ("imdb", "rotten_tomatoes", "sst_fine", "ag_news", "quizbowl_history")
    },
    **{
        f"{name} {ratio}:1": _make_imbalanced_task(name, ratio)
        for name in ("rotten_tomatoes", "ag_news", "banking77")
        for ratio in (20, 50)
    },
}
