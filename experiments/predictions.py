"""Per-class scores of a run's predictions, and the files that store both."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sklearn.metrics import precision_recall_fscore_support
from sklearn.preprocessing import MultiLabelBinarizer

from experiments.data.labelled import Label
from experiments.probes import to_string
from experiments.records import write_csv
from experiments.tasks.base import Prediction

_STORED_TEXT_LENGTH = 200  # characters


class ClassScores(NamedTuple):
    """In percent. `support` is the number of test texts of the class."""

    label: str
    precision: float
    recall: float
    f1: float
    support: int


def _list_class_names(label: Label) -> list[str]:
    return sorted(map(str, label)) if isinstance(label, frozenset) else [str(label)]


def score_classes(predictions: Sequence[Prediction]) -> list[ClassScores]:
    """For each class that is a label or a prediction. An undefined score is 0."""
    expected = [_list_class_names(prediction.label) for prediction in predictions]
    predicted = [_list_class_names(prediction.predicted) for prediction in predictions]
    binarizer = MultiLabelBinarizer(sparse_output=True).fit(expected + predicted)
    if len(binarizer.classes_) < 2:  # scikit-learn takes a single column for a binary target
        binarizer = MultiLabelBinarizer(sparse_output=True, classes=[*binarizer.classes_, None])
    *scores, supports = precision_recall_fscore_support(
        binarizer.fit_transform(expected + predicted)[: len(expected)],
        binarizer.transform(predicted),
        average=None,
        zero_division=0,
    )
    rows = zip(binarizer.classes_, *((100 * s).tolist() for s in scores), supports, strict=True)
    return [ClassScores(name, p, r, f1, int(n)) for name, p, r, f1, n in rows if name is not None]


def _format_label(label: Label) -> object:
    is_set = isinstance(label, frozenset)
    return json.dumps(_list_class_names(label), ensure_ascii=False) if is_set else label


def write_predictions(
    directory: Path, predictions: Sequence[Prediction], class_scores: Sequence[ClassScores]
) -> None:
    """Writes `predictions.csv` and `classes.csv`."""
    rows = (
        (to_string(text)[:_STORED_TEXT_LENGTH], _format_label(label), _format_label(predicted))
        for text, label, predicted in predictions
    )
    write_csv(directory / "predictions.csv", [Prediction._fields, *rows])
    write_csv(directory / "classes.csv", [ClassScores._fields, *class_scores])
