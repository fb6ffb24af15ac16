"""Encodes labels of any type as a sparse target matrix, and decodes scores as labels."""

import contextlib
import dataclasses
import functools
import itertools
import numbers
import unicodedata
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal, Self, cast

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from paravec_jax.data import tables
from paravec_jax.data.inputs import check_length, is_missing, list_values
from paravec_jax.errors import ParavecError
from paravec_jax.text.corpus import Corpus, compute_offsets

MAX_CLASS_COUNT = 50_000
LabelFormat = Literal["single", "sets", "matrix"]
LabelArray = NDArray[Any]  # of the labels' own type
LabelRows = Sequence[Collection[object]]


def _make_label_array(values: Sequence[object]) -> LabelArray:
    """An array that preserves the values. NumPy would convert [1, "a"] and [1, 2**63]."""
    types = set(map(type, values))
    if types == {np.datetime64}:
        return np.array(values)
    if len(types) == 1 and types <= {str, int, float, bool}:
        array = np.array(values)
        if array.dtype.kind != "u" and list(map(repr, array.tolist())) == list(map(repr, values)):
            return array
    return np.fromiter(values, object, len(values))


@dataclasses.dataclass(frozen=True, eq=False)
class Labels:
    """The classes, and the format of the labels: one per text, several, or a row of 0s and 1s."""

    classes: LabelArray
    format: LabelFormat

    @classmethod
    def from_classes(cls, classes: Sequence[object], label_format: LabelFormat) -> Self:
        return cls(_make_label_array(classes), label_format)

    @functools.cached_property
    def values(self) -> list[object]:
        """The classes as Python values."""
        return list_values(self.classes, "classes")

    @property
    def is_multilabel(self) -> bool:
        return self.format != "single"

    def find_index(self, label: object) -> int:
        """The index of a class. Any other label raises."""
        if label not in self.values:
            raise ParavecError(
                f"There is no class {label!r:.60}. Pass one of classes_: {self.values[:5]}."
            )
        return self.values.index(label)

    def decode(self, predictions: Corpus) -> LabelArray:
        """Each text's class indices, in the format of the labels. No single label is None."""
        if self.format == "single":
            labels = np.full(len(predictions), None)
            values = np.fromiter(self.values, object, len(self.values))
            labels[predictions.lengths > 0] = values[predictions.ids]
            return labels
        entries = np.ones(len(predictions.ids), int), predictions.ids, predictions.offsets
        matrix = sparse.csr_array(entries, (len(predictions), len(self.classes))).sorted_indices()
        if self.format == "matrix":
            return matrix.toarray()
        flat_labels, bounds = self.classes[matrix.indices].tolist(), matrix.indptr.tolist()
        rows = (flat_labels[start:stop] for start, stop in itertools.pairwise(bounds))
        return np.fromiter(rows, object, len(predictions))

    def list_label_sets(self, labels: object) -> list[set[object]]:
        """Each text's labels, for scoring. Labels in another format than the classes' raise."""
        classes = set(self.values)
        labels = list(labels) if isinstance(labels, Iterator) else labels
        has_sets = isinstance(labels, list) and all(isinstance(row, set) for row in labels)
        if self.format == "matrix" and not has_sets:
            other, targets = encode_labels(labels)
            if other.format != "matrix" or len(other.classes) != len(classes):
                raise ParavecError(f"y must be a matrix of 0s and 1s with {len(classes)} columns.")
            return [set(row.tolist()) for row in np.split(targets.indices, targets.indptr[1:-1])]
        rows, label_format = list_label_rows(labels)
        label_sets = [set(row) for row in rows]
        values = set[object]().union(*label_sets)
        is_matrix = label_format == "matrix" and list(map(len, label_sets)) != list(map(len, rows))
        kinds = [{isinstance(value, str) for value in side} for side in (values, classes)]
        if is_matrix or (values and kinds[0].isdisjoint(kinds[1])):
            raise ParavecError(
                f"y starts with {list(rows[0])[:5]}, but the classes are "
                f"{self.values[:5]}. Pass labels of the type and format that fit received."
            )
        return label_sets


def _make_matrix_error(values: Collection[object]) -> ParavecError:
    return ParavecError(
        f"A label matrix must contain only 0 and 1; got {list(values)[:5]}. Convert it, as in "
        "y > 0 for +1 and -1 or y > 0.5 for probabilities, or pass a set of labels for each text."
    )


def _is_indicator_matrix(rows: LabelRows, is_array: bool) -> bool:
    """Whether the rows are 0s and 1s. Other numbers that cannot be lists of classes raise."""
    if len(set(map(len, rows))) > 1 or len(rows[0]) < 2 or isinstance(rows[0], set | frozenset):
        return False
    try:
        values = dict.fromkeys(itertools.chain.from_iterable(rows)).keys()
    except TypeError:
        return False
    if values <= {0, 1}:
        return True
    is_numeric = all(isinstance(value, numbers.Real) for value in values)
    is_integral = all(isinstance(value, numbers.Integral) for value in values)
    if (
        values <= {-1, 0, 1}
        or values <= {"0", "1"}
        or (is_numeric and (is_array or not is_integral))
    ):
        raise _make_matrix_error(list_values(np.array(list(values)[:5]).astype(str), "labels"))
    if any(len(set(row)) < len(row) for row in rows) and (is_numeric or is_array):
        raise _make_matrix_error(values)
    return False


def list_label_rows(labels: object) -> tuple[LabelRows, LabelFormat]:
    """Each text's labels, or its row of the indicator matrix, and the format of `labels`."""
    if labels is None:
        raise ParavecError(
            "The labels are missing: DANClassifier requires y to be passed, but the target y is "
            "None. Call fit(texts, labels)."
        )
    if isinstance(labels, sparse.sparray | sparse.spmatrix):
        labels = labels.toarray()
    elif class_names := tables.get_column_class_names(labels):
        labels = [
            tables.name_classes(value, class_names) for value in list_values(labels, "labels")
        ]
    elif tables.is_tabular(labels) or getattr(labels, "ndim", 1) > 1:
        labels = np.asarray(labels)
    if isinstance(labels, np.ndarray) and labels.shape[1:] == (1,):
        labels = labels[:, 0]
    values = list_values(labels, "labels")
    is_list = [isinstance(value, list | set | frozenset | np.ndarray) for value in values]
    if not any(is_list):
        return [[value] for value in values], "single"
    if not all(is_list):
        raise ParavecError(
            f"labels[{is_list.index(True)}] is a list, but labels[{is_list.index(False)}] is not. "
            "Pass a list of labels for every text, or one label for every text."
        )
    rows = cast(LabelRows, values)
    return rows, "matrix" if _is_indicator_matrix(rows, getattr(labels, "ndim", 1) > 1) else "sets"


def _warn_of_near_duplicates(classes: list[object]) -> None:
    """Only the user knows whether "US" and "us", or 1 and "1", are one class."""
    label_by_key: dict[str, object] = {}
    for label in classes:
        key = unicodedata.normalize("NFKC", str(label)).casefold().strip(" .")
        if (other := label_by_key.setdefault(key, label)) is not label:
            message = f"The labels {other!r} and {label!r} count as two classes."
            warnings.warn(f"{message} If they are one, use one spelling.", stacklevel=6)
            return


def _check_class_count(classes: Collection[object], label_count: int) -> None:
    if len(classes) < 2:
        raise ParavecError(
            f"The labels have only one class, or none: {list(classes)}. Add texts of another class."
        )
    if len(classes) > MAX_CLASS_COUNT:
        raise ParavecError(
            f"The labels have {len(classes):,} classes, and the limit is {MAX_CLASS_COUNT:,}. "
            "Check that they are not ids or measurements."
        )
    fraction_count = sum(isinstance(c, float) and not c.is_integer() for c in classes)
    if fraction_count > max(10, label_count / 2):
        raise ParavecError(
            f"Unknown label type: continuous. {label_count:,} labels have {len(classes):,} "
            "different values. Pass classes, such as y > 0.5."
        )


def _encode_matrix(matrix: sparse.csr_array) -> tuple[Labels, sparse.csr_array]:
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if (matrix.data != 1).any():
        raise _make_matrix_error(np.unique(matrix.data).tolist())
    classes = range(matrix.shape[1])
    _check_class_count(classes, matrix.nnz)
    return Labels.from_classes(classes, "matrix"), matrix


def _encode_rows(labels: object, known: list[object]) -> tuple[Labels, sparse.csr_array]:
    if isinstance(labels, sparse.sparray | sparse.spmatrix) and labels.shape[1:] > (1,):
        return _encode_matrix(sparse.csr_array(labels, dtype=np.float32, copy=True))
    rows, label_format = list_label_rows(labels)
    if label_format == "matrix":
        return _encode_matrix(sparse.csr_array(np.array(rows, np.float32)))
    flat_labels = list_values(itertools.chain.from_iterable(rows), "labels")
    try:
        classes = list(dict.fromkeys([*known, *flat_labels]))
    except TypeError as error:
        raise ParavecError(f"A label must be hashable ({error}). Use strings or tuples.") from None
    _check_class_count(classes, len(flat_labels))
    classes.sort(key=repr)
    with contextlib.suppress(TypeError):
        classes = sorted(classes)  # type: ignore[type-var]
    _warn_of_near_duplicates(classes)
    index_by_label = {label: index for index, label in enumerate(classes)}
    indices = [index_by_label[label] for label in flat_labels]
    offsets = compute_offsets(np.array(list(map(len, rows)), int))
    entries = np.ones(len(indices), np.float32), indices, offsets
    targets = sparse.csr_array(entries, (len(rows), len(classes)))
    targets.sum_duplicates()
    return Labels.from_classes(classes, label_format), targets.sign()


def encode_labels(labels: object, known: Labels | None = None) -> tuple[Labels, sparse.csr_array]:
    """The classes, `known` ones included, and a sparse matrix with a 1 for each text's classes."""
    encoded, targets = _encode_rows(labels, known.values if known else [])
    if known and (known.format, encoded.format) == ("sets", "single"):
        return dataclasses.replace(encoded, format="sets"), targets
    if known and (known.format != encoded.format or len(known.classes) > len(encoded.classes)):
        raise ParavecError(
            f"init_model has {len(known.classes)} classes in the format {known.format!r}, but y "
            f"has the format {encoded.format!r}. Use its format, with any new columns last."
        )
    return encoded, targets


def compute_text_weights(
    labels: Labels, targets: sparse.csr_array, class_weight: object, sample_weight: object
) -> NDArray[np.float64]:
    """Each text's `sample_weight` times the mean weight of its classes, scaled to a mean of 1."""
    text_count, class_weights = targets.shape[0], np.ones(len(labels.classes))
    if isinstance(class_weight, Mapping):
        classes = dict.fromkeys(labels.values)
        if unknown_labels := [label for label in class_weight if label not in classes]:
            raise ParavecError(f"class_weight has the keys {unknown_labels}, which no text has.")
        class_weights = np.array([class_weight.get(label, 1) for label in classes], float)
    elif class_weight == "balanced":
        class_weights = targets.sum() / len(class_weights) / np.maximum(targets.sum(axis=0), 1)
    elif not is_missing(class_weight):
        raise ParavecError(
            f'class_weight must be "balanced" or a dict of weights by class; got {class_weight!r}.'
        )
    weights = np.ones(text_count)
    if sample_weight is not None:
        weights = np.array(list_values(sample_weight, "sample_weight"), float)
    if weights.ndim != 1:
        raise ParavecError(f"sample_weight must have one dimension; got shape {weights.shape}.")
    check_length(weights, "sample weights", text_count)
    label_counts = targets.sum(axis=1)
    weights *= np.where(label_counts > 0, targets @ class_weights / np.maximum(label_counts, 1), 1)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ParavecError(
            "sample_weight * class_weight must be finite, non-negative and not all zero; got "
            f"min={weights.min()}, sum={weights.sum()}."
        )
    return weights / weights.mean()
