"""Accuracy on a labelled set: of a probe on paragraph vectors, or of a DAN."""

import collections
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from experiments import probes
from experiments.config import READ_FIELD_NAMES, Context
from experiments.data.labelled import EMPTY_SPLIT, Label, LabelledData, Split, load_labelled
from experiments.tasks.base import Evaluation, Fold, Prediction
from paravec_jax import DANClassifier, ParagraphVectors
from paravec_jax.errors import ParavecError

_CONTRAST_WORD = re.compile(
    r"\b(but|not|no|never|nor|neither|none|nothing|nobody|cannot)\b|n't\b", re.I
)
_MIN_TRAINING_TEXTS = 10


def compute_accuracy(predicted: Sequence[Label], split: Split) -> float:
    """The percentage of texts whose label, or whole set of labels, is predicted exactly."""
    return 100 * float(np.mean([a == b for a, b in zip(predicted, split.labels, strict=True)]))


def list_predictions(predicted: Sequence[Label], split: Split) -> list[Prediction]:
    """The texts and labels of `split`, each with its prediction."""
    return list(map(Prediction._make, zip(split.texts, split.labels, predicted, strict=True)))


def compute_phrase_weights(
    labels: list[Label], sentence_labels: list[Label] | None
) -> NDArray[np.float64] | None:
    """Weights that give each class of `labels` its frequency in `sentence_labels`, if any."""
    if sentence_labels is None:
        return None
    expected_counts, actual_counts = map(collections.Counter, (sentence_labels, labels))
    ratios = np.array([expected_counts[label] / actual_counts[label] for label in labels])
    return ratios * len(labels) / len(sentence_labels)


class FoldData(NamedTuple):
    """The splits of one fold, and what every model on it shares."""

    splits: LabelledData
    sentence_labels: list[Label] | None  # with `data.reweigh`
    score_baseline: Callable[[], dict[str, float]]


def _score_baseline(
    context: Context, data: LabelledData, sentence_labels: list[Label] | None
) -> dict[str, float]:
    """The TF-IDF accuracy. With `reweigh`, it is the better of weighted and unweighted."""
    if not context.config.baselines:
        return {}
    weights, train = compute_phrase_weights(data.train.labels, sentence_labels), data.train
    classifiers = (
        probes.fit_classifier(probes.make_bag_of_words_classifier(), train.texts, train.labels, w)
        for w in ([None] if weights is None else [None, weights])
    )
    accuracies = (compute_accuracy(predict(data.test.texts), data.test) for predict in classifiers)
    return {"tfidf_accuracy": max(accuracies)}


def iterate_fold_data(context: Context) -> Iterator[FoldData]:
    """The data that `config.data` selects."""
    settings = context.config.data
    read_options = {name: settings[name] for name in (*READ_FIELD_NAMES, "split_column")}
    load = functools.partial(load_labelled, settings.name, context.data_dir, **read_options)
    data = load(phrases=settings.phrases)
    sentence_labels = load().train.labels if settings.reweigh else None
    if settings.shortest:
        indices = [i for i, words in enumerate(data.train.texts) if len(words) >= settings.shortest]
        data = data._replace(train=data.train.take(indices))
    is_tuning = settings.split == "validation"
    # Before the limit, so that tuning trains on as many texts as the final run.
    data = data.make_tuning_splits() if is_tuning and not settings.folds else data
    data = LabelledData(*(split[: settings.limit] for split in data))
    data = data if settings.unlabelled else data._replace(unlabelled=EMPTY_SPLIT)
    folds = data.iterate_folds(settings.folds, settings.reserve_validation)
    for fold in folds if settings.folds else [data]:
        fold = fold.make_tuning_splits() if is_tuning and settings.folds else fold
        fold = fold._replace(test=fold.test[: settings.test_limit])
        if len(fold.train) < _MIN_TRAINING_TEXTS or not fold.test:
            raise ParavecError(
                f"{settings.name} gives {len(fold.train)} training texts that are not also held "
                f"out, and {len(fold.test)} to score. At least {_MIN_TRAINING_TEXTS} and 1 are "
                "required. Add texts."
            )
        if settings.shuffle_words:
            fold = LabelledData(*(split.shuffle_words() for split in fold))
        score_baseline = functools.partial(_score_baseline, context, fold, sentence_labels)
        yield FoldData(fold, sentence_labels, functools.cache(score_baseline))


def score_vectors(
    data: LabelledData,
    vectors: Sequence[NDArray[np.float32]],
    probe: str = "logistic",
    seed: int = 0,
    sentence_labels: list[Label] | None = None,
) -> Evaluation:
    """Fits a probe and scores it. `vectors` are those of the train, validation and test splits."""
    train_vectors, validation_vectors, test_vectors = vectors

    def fit_probe(start: int, strong_l2: bool) -> probes.PredictFunction:
        pipeline, labels = probes.make_probe(probe, seed, strong_l2), data.train.labels[start:]
        weights = compute_phrase_weights(labels, sentence_labels)
        return probes.fit_classifier(pipeline, train_vectors[start:], labels, weights)

    # The probe's penalty is chosen on the validation texts, or else on a fifth of the labels.
    start = 0 if data.validation else len(data.train) // 5
    held_out = data.validation or data.train[:start]
    held_out_vectors = validation_vectors if data.validation else train_vectors[:start]
    fitted = {strong_l2: fit_probe(start, strong_l2) for strong_l2 in (True, False)}
    scores = {key: compute_accuracy(fitted[key](held_out_vectors), held_out) for key in fitted}
    best = max(scores, key=scores.__getitem__)
    predicted = (fit_probe(0, best) if start else fitted[best])(test_vectors)
    return Evaluation(
        {"accuracy": compute_accuracy(predicted, data.test), "validation_accuracy": scores[best]},
        list_predictions(predicted, data.test),
    )


def _evaluate_probe(probe: str, fold: FoldData, model: ParagraphVectors) -> Evaluation:
    train, validation, test, _ = fold.splits
    # In a distributed job, only process 0 has `vectors_`.
    vectors = model.vectors_[: len(train)] if len(model.vectors_) else model.transform(train.texts)
    all_vectors = vectors, model.transform(validation.texts), model.transform(test.texts)
    scores, predictions = score_vectors(
        fold.splits, all_vectors, probe, model.seed, fold.sentence_labels
    )
    scores |= {f"{stage}_seconds": seconds for stage, seconds in model.seconds_.items()}
    return Evaluation(scores | fold.score_baseline(), predictions)


def _evaluate_dan(fold: FoldData, model: DANClassifier) -> Evaluation:
    test = fold.splits.test
    texts = list(map(probes.to_string, test.texts))
    predicted = probes.list_labels(model.predict(texts))
    scores = {"accuracy": compute_accuracy(predicted, test)}
    if indices := [i for i, text in enumerate(texts) if _CONTRAST_WORD.search(text)]:
        contrast_accuracy = compute_accuracy([predicted[i] for i in indices], test.take(indices))
        scores["accuracy_with_negation_or_but"] = contrast_accuracy
    return Evaluation(scores | fold.score_baseline(), list_predictions(predicted, test))


def _list_evaluation_data(data: LabelledData) -> object:
    return [data.train.labels, vars(data.validation), vars(data.test)]


def iterate_probe_folds(context: Context) -> Iterator[Fold[ParagraphVectors]]:
    """The vectors are learned without labels, and the test texts are inferred."""
    for fold in iterate_fold_data(context):
        evaluate, data = functools.partial(_evaluate_probe, context.config.probe, fold), fold.splits
        yield Fold(evaluate, _list_evaluation_data(data), data.train.texts + data.unlabelled.texts)


def iterate_dan_folds(context: Context) -> Iterator[Fold[DANClassifier]]:
    """Also scores the test texts that have a negation or "but"."""
    for fold in iterate_fold_data(context):
        evaluate, train = functools.partial(_evaluate_dan, fold), fold.splits.train
        # As strings, the treebank's hyphenated tokens are split into words that GloVe has.
        texts = list(map(probes.to_string, train.texts))
        weights = compute_phrase_weights(train.labels, fold.sentence_labels)
        yield Fold(evaluate, _list_evaluation_data(fold.splits), texts, train.labels, weights)
