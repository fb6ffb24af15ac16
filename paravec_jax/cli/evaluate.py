"""`paravec evaluate`: a classifier's scores, or a paragraph model's loss."""

import collections
import contextlib
import decimal
import warnings
from collections.abc import Iterator

import numpy as np
from absl import flags

import paravec_jax
from paravec_jax.cli import shared
from paravec_jax.cli.predict import define_threshold_flag
from paravec_jax.errors import ParavecError
from paravec_jax.estimators.evaluation import Evaluation
from paravec_jax.estimators.labels import Labels, list_label_rows
from paravec_jax.export.cells import print_rows

_MAX_CONFUSION_COUNT = 10
_MAX_DEFAULT_MATRIX_CLASSES = 20
_CLASSIFIER_FLAGS = "k", "threshold", "confusion_matrix"


def define(values: flags.FlagValues) -> None:
    shared.define_data_flags(values, has_labels=True)
    shared.define_thread_flag(values)
    help_text = "The labels of each text that P@k and R@k count. Default: 1."
    flags.DEFINE_integer("k", 1, help_text, lower_bound=1, flag_values=values)
    define_threshold_flag(values)
    help_text = f"Print the confusion matrix. Default: up to {_MAX_DEFAULT_MATRIX_CLASSES} classes."
    flags.DEFINE_bool("confusion_matrix", None, help_text, flag_values=values)


def _normalize_label(label: object) -> object:
    """The same key for 1, 1.0 and "1", or for True and "TRUE": a CSV file stores only strings."""
    with contextlib.suppress(decimal.InvalidOperation):
        if (number := decimal.Decimal(str(label))).is_finite():
            return number
    return str(label).casefold()


def _iterate_label_sets(cells: list[object], labels: Labels) -> Iterator[set[object]]:
    """Each text's labels, as the model's classes. It reads `cells` at the first item."""
    rows, label_format = list_label_rows(cells)
    if label_format == labels.format == "matrix":
        rows = [np.flatnonzero(np.array(row)) for row in rows]
    class_by_name = {str(label): label for label in labels.values}
    class_by_key = {_normalize_label(label): label for label in labels.values}
    class_by_cell = {
        name: class_by_name.get(name, class_by_key.get(_normalize_label(name), name))
        for name in {str(label) for row in rows for label in row}
    }
    classes = set(labels.values)
    if unknown_labels := sorted(name for name, c in class_by_cell.items() if c not in classes):
        message = (
            f"The model has no class for the labels {unknown_labels[:5]}; it has "
            f"{list(class_by_name)[:5]}."
        )
        if len(unknown_labels) == len(class_by_cell):
            raise ParavecError(f"{message} Check --label_column.")
        warnings.warn(f"{message} Those texts count as errors.", stacklevel=1)
    yield from ({class_by_cell[str(label)] for label in row} for row in rows)


def _print_summary(evaluation: Evaluation, is_multilabel: bool) -> None:
    k, at_k, micro = evaluation.k, evaluation.at_k, evaluation.micro
    figures = {"texts": len(evaluation.expected), "accuracy": evaluation.accuracy}
    figures |= {f"P@{k}": at_k.precision, f"R@{k}": at_k.recall}
    figures |= {"micro F1": micro.f1, "macro F1": evaluation.macro_f1}
    if evaluation.answered_fraction < 1:
        figures["answered"] = evaluation.answered_fraction
        if not is_multilabel:
            figures["accuracy when answered"] = micro.precision
    print_rows(figures.items())


def _print_confusions(evaluation: Evaluation) -> None:
    pairs = zip(evaluation.expected, evaluation.predicted, strict=True)
    confusions = collections.Counter(
        tuple(", ".join(sorted(map(str, labels))) for labels in pair)
        for pair in pairs
        if pair[0] != pair[1]
    )
    if confusions:
        print_rows([(), ("true", "confused with", "texts")])
        print_rows((*pair, count) for pair, count in confusions.most_common(_MAX_CONFUSION_COUNT))


def _print_confusion_matrix(evaluation: Evaluation) -> None:
    names, matrix = list(map(str, evaluation.classes)), evaluation.compute_confusion_matrix()
    print_rows([(), ("true \\ predicted", *names)])
    print_rows((name, *row.tolist()) for name, row in zip(names, matrix, strict=True))


def run(values: flags.FlagValues, model_directory: str) -> None:
    model = shared.load_model(values, model_directory)
    if isinstance(model, paravec_jax.ParagraphVectors):
        for name in _CLASSIFIER_FLAGS:
            if values[name].present:
                raise ParavecError(f"--{name} applies only to a classifier. Remove it.")
        reader = shared.open_data(values, model.columns_)
        print_rows([("loss", model.loss(document.text for document in reader))])
        return
    if not isinstance(model, paravec_jax.DANClassifier):
        raise ParavecError(
            "An encoder has no loss without its teacher. Train it with --validation_fraction, and "
            "see paravec info."
        )
    if values.confusion_matrix and model.labels_.is_multilabel:
        raise ParavecError("--confusion_matrix needs one label for each text. Remove it.")
    cells: list[object] = []
    reader = shared.open_data(values, model.columns_, labels=True)
    texts = shared.iterate_texts(reader, cells, lambda document: document.label)
    label_sets = _iterate_label_sets(cells, model.labels_)
    evaluation = model.evaluate(texts, label_sets, values.k, values.threshold)
    _print_summary(evaluation, model.labels_.is_multilabel)
    print_rows([(), ("class", "precision", "recall", "F1", "texts")])
    print_rows((str(label), *scores) for label, scores in evaluation.by_class.items())
    _print_confusions(evaluation)
    is_small = len(evaluation.classes) <= _MAX_DEFAULT_MATRIX_CLASSES
    is_default = is_small and evaluation.has_single_labels and values.confusion_matrix is None
    if values.confusion_matrix or is_default:
        _print_confusion_matrix(evaluation)
