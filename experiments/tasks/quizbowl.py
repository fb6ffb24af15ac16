"""Factoid question answering (Iyyer et al. 2015, section 4.2)."""

import functools
from collections.abc import Iterator

from sklearn.pipeline import Pipeline

from experiments import probes
from experiments.config import Context
from experiments.data import sources
from experiments.data.labelled import Split
from experiments.tasks.base import Evaluation, Fold
from experiments.tasks.classification import compute_accuracy, list_predictions
from paravec_jax import DANClassifier
from paravec_jax.data.reader import read

_SENTENCE_COUNTS = {"first_sentence": 1, "two_sentences": 2, "whole_question": None}


def _load_split(context: Context, name: str, column: str) -> Split:
    path = sources.find_file(context.config.data.name, f"{name}.parquet", context.data_dir)
    rows = read(
        path, labels=True, text_column=column, label_column="answer", label_separator="none"
    )
    return Split.from_shuffled_pairs((row.text, row.label) for row in rows)[
        : context.config.data.limit
    ]


def _score_by_position(
    model: DANClassifier | Pipeline, questions: Split, prefix: str = ""
) -> Evaluation:
    predicted = {
        name: model.predict([" ".join(question[:count]) for question in questions.texts]).tolist()
        for name, count in _SENTENCE_COUNTS.items()
    }
    scores = {prefix + name: compute_accuracy(own, questions) for name, own in predicted.items()}
    return Evaluation(scores, list_predictions(predicted["whole_question"], questions))


def iterate_quizbowl_folds(context: Context) -> Iterator[Fold[DANClassifier]]:
    """Trains on each sentence of each question, and on the complete question."""
    config, questions = context.config, _load_split(context, "train", "sentences")
    if config.data.split == "test":
        test = _load_split(context, "test", "sentences")
    else:
        test, questions = questions[: len(questions) // 5], questions[len(questions) // 5 :]
    pairs = zip(questions.texts, questions.labels, strict=True)
    train = Split.from_shuffled_pairs(
        (text, y) for sentences, y in pairs for text in (*sentences, " ".join(sentences))
    )
    if config.data.wikipedia:
        train += _load_split(context, "wikipedia", "text")
    train = train.exclude_texts(
        Split.from_shuffled_pairs(
            (sentence, None) for sentences in test.texts for sentence in sentences
        )
    )

    @functools.cache
    def score_baseline() -> dict[str, float]:
        baseline = probes.make_bag_of_words_classifier().fit(train.texts, train.labels)
        return _score_by_position(baseline, test, "tfidf_").scores

    def evaluate(model: DANClassifier) -> Evaluation:
        scores, predictions = _score_by_position(model, test)
        return Evaluation(scores | (score_baseline() if config.baselines else {}), predictions)

    yield Fold(evaluate, vars(test), train.texts, train.labels)
