"""Scores a classifier's predictions against the true labels."""

import collections
import dataclasses
import functools
from collections.abc import Sequence, Set
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from paravec_jax.errors import ParavecError

type LabelSets = Sequence[Set[object]]


class Scores(NamedTuple):
    """`support` is the number of true labels. A ratio with a denominator of 0 is 0."""

    precision: float
    recall: float
    f1: float
    support: int


def _compute_scores(correct_count: int, predicted_count: int, support: int) -> Scores:
    totals = predicted_count, support, (predicted_count + support) / 2
    precision, recall, f1 = (correct_count / total if total else 0.0 for total in totals)
    return Scores(precision, recall, f1, support)


def _compute_micro_scores(expected: LabelSets, predicted: LabelSets) -> Scores:
    correct_count = sum(len(a & b) for a, b in zip(expected, predicted, strict=True))
    return _compute_scores(correct_count, sum(map(len, predicted)), sum(map(len, expected)))


@dataclasses.dataclass(frozen=True, eq=False)
class Evaluation:
    """For each text its true labels, the `predicted` ones, and its `k` most probable ones.

    `classes` are the model's, and then the true labels that it does not have.
    """

    classes: list[object] = dataclasses.field(repr=False)
    expected: LabelSets = dataclasses.field(repr=False)
    predicted: LabelSets = dataclasses.field(repr=False)
    most_probable: LabelSets = dataclasses.field(repr=False)
    k: int

    @functools.cached_property
    def is_correct(self) -> NDArray[np.bool_]:
        """Whether each text's predicted labels equal its true ones."""
        return np.array([a == b for a, b in zip(self.expected, self.predicted, strict=True)], bool)

    @property
    def accuracy(self) -> float:
        """The fraction of the texts with exactly their true labels."""
        return float(self.is_correct.mean())

    @property
    def answered_fraction(self) -> float:
        """The fraction of the texts that got a label."""
        return float(np.mean(list(map(bool, self.predicted))))

    @functools.cached_property
    def at_k(self) -> Scores:
        """P@k and R@k, as fastText defines them: over all labels of all texts."""
        return _compute_micro_scores(self.expected, self.most_probable)

    @functools.cached_property
    def micro(self) -> Scores:
        """The scores of the predictions, over all labels of all texts."""
        return _compute_micro_scores(self.expected, self.predicted)

    @functools.cached_property
    def by_class(self) -> dict[object, Scores]:
        """The scores of the predictions of each class."""
        correct = (a & b for a, b in zip(self.expected, self.predicted, strict=True))
        counters = [
            collections.Counter(label for labels in label_sets for label in labels)
            for label_sets in (correct, self.predicted, self.expected)
        ]
        return {label: _compute_scores(*(c[label] for c in counters)) for label in self.classes}

    @property
    def macro_f1(self) -> float:
        """The mean F1 of the classes that are a true or a predicted label."""
        labels = set[object]().union(*self.expected, *self.predicted)
        return sum(s.f1 for c, s in self.by_class.items() if c in labels) / max(len(labels), 1)

    @property
    def has_single_labels(self) -> bool:
        """Whether no text has more than one true or predicted label."""
        return all(len(labels) <= 1 for labels in (*self.expected, *self.predicted))

    def compute_confusion_matrix(self) -> NDArray[np.int64]:
        """How many texts of each row's class got each column's, in the order of `classes`."""
        if not self.has_single_labels:
            raise ParavecError("A confusion matrix needs one label for each text. Use by_class.")
        index_by_label = {label: index for index, label in enumerate(self.classes)}
        matrix = np.zeros((len(self.classes), len(self.classes)), np.int64)
        for expected, predicted in zip(self.expected, self.predicted, strict=True):
            if expected and predicted:
                matrix[tuple(index_by_label[label] for label in (*expected, *predicted))] += 1
        return matrix
