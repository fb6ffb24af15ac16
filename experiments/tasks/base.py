"""The interface between a task and the code that fits its estimators."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from experiments.data.labelled import Label
from paravec_jax import DANClassifier, ParagraphVectors
from paravec_jax.text.tokenizer import Text

type Estimator = DANClassifier | ParagraphVectors


class Prediction(NamedTuple):
    """A test text, its label, and the predicted one."""

    text: Text
    label: Label
    predicted: Label


class Evaluation(NamedTuple):
    """The scores of a fitted model and, in a classification task, its predictions."""

    scores: dict[str, float]
    predictions: Sequence[Prediction] = ()


class Fold[Model: Estimator](NamedTuple):
    """The arguments of one `fit`, and the function that scores its result."""

    evaluate: Callable[[Model], Evaluation]
    evaluation_data: object  # what `evaluate` reads, as lists, for the data's checksum
    texts: Sequence[Text]
    labels: Sequence[Label] | None = None
    sample_weight: NDArray[np.float64] | None = None
