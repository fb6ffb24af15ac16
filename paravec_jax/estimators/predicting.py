"""What a fitted classifier answers: scores, probabilities, labels, explanations and metrics."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from paravec_jax.data import inputs
from paravec_jax.errors import ParavecError
from paravec_jax.estimators.base import BLOCK_CHARACTERS, EncodedTexts, TextEstimator, stack_blocks
from paravec_jax.estimators.evaluation import Evaluation
from paravec_jax.estimators.labels import LabelArray, Labels
from paravec_jax.inference import explanation
from paravec_jax.inference.calibration import Calibration, Matrix
from paravec_jax.inference.decisions import select_classes, validate_probability_threshold
from paravec_jax.inference.predictor import Predictor, get_batch_size
from paravec_jax.options.dan import DANOptions
from paravec_jax.search.cosine import validate_result_count
from paravec_jax.text.corpus import Corpus, compute_offsets
from paravec_jax.text.features import append_subwords, split_unknown_tokens
from paravec_jax.text.index import UNKNOWN
from paravec_jax.text.subwords import SubwordVocabulary

_MAX_BLOCK_SCORES = 2**22  # texts times classes
_MAX_BLOCK_BATCHES = 16  # on fewer short texts, threads lose more to the GIL than they gain


class Batch(NamedTuple):
    """The network's outputs for the `rows` of a block with these `tokens` and `features`."""

    tokens: Corpus
    features: Corpus
    rows: slice
    hidden: Matrix
    scores: Matrix

    def compute_coverage(self) -> Matrix:
        """A column of smoothed fractions of known tokens. A text without features has 1."""
        tokens = self.tokens.slice_documents(self.rows.start, self.rows.stop)
        unknown_counts = np.diff(compute_offsets(tokens.ids == UNKNOWN)[tokens.offsets])
        unknown_counts *= self.features.lengths[self.rows] > 0
        return (1 - unknown_counts / (tokens.lengths + 1)).astype(np.float32)[:, None]


class PredictionMixin(TextEstimator):
    """Scores are reduced a batch at a time, so memory does not grow with texts times classes."""

    options_: DANOptions
    labels_: Labels
    predictor_: Predictor
    calibration_: Calibration
    subwords_: SubwordVocabulary | None = None
    """With `char_ngram_range`. Their rows follow those of `vocabulary_`."""

    @property
    def classes_(self) -> LabelArray:
        """The classes, in the order of `predict_proba`'s columns."""
        return self.labels_.classes

    @property
    def threshold_(self) -> float:
        """The default `threshold`: tuned where a text can have several labels, and else 0."""
        return self.calibration_.threshold if self.labels_.is_multilabel else 0.0

    def _extract_features(self, block: EncodedTexts) -> Corpus:
        tokens = block.tokens
        features = self.vocabulary_.extract_features(tokens, self.options_.feature_format)
        if not (self.subwords_ and UNKNOWN in tokens.ids):
            return features
        positions, parts = split_unknown_tokens(self.subwords_, tokens, block.scanned)
        by_text = Corpus(parts.ids, parts.offsets[np.searchsorted(positions, tokens.offsets)])
        return append_subwords(features, by_text, len(self.vocabulary_))

    def _map_batches[Result](
        self, reduce: Callable[[Batch], Result], texts: object
    ) -> Iterator[Result]:
        """Only the result of `reduce` outlives a batch."""
        self._check_fitted()

        def run_block(block: EncodedTexts) -> tuple[list[Result], np.ndarray]:
            features = self._extract_features(block)
            batches = self.predictor_.iterate_batches(features)
            return [reduce(Batch(block.tokens, features, *b)) for b in batches], features.lengths

        def iterate_results(blocks: Iterator[tuple[list[Result], np.ndarray]]) -> Iterator[Result]:
            unknown_count = text_count = 0
            for results, lengths in blocks:
                unknown_count += len(lengths) - int(np.count_nonzero(lengths))
                text_count += len(lengths)
                yield from results
            self._warn_of_unknown(unknown_count, text_count, "the prediction for an empty text")

        block_texts = _MAX_BLOCK_BATCHES * get_batch_size(self.predictor_.model)
        block_texts = min(block_texts, max(128, _MAX_BLOCK_SCORES // len(self.classes_)))
        return iterate_results(self._map_texts(run_block, texts, BLOCK_CHARACTERS, block_texts))

    def _map_logits[Result](
        self, reduce: Callable[[Matrix], Result], texts: object
    ) -> Iterator[Result]:
        def reduce_batch(batch: Batch) -> Result:
            return reduce(self.calibration_.compute_logits(batch.scores, batch.compute_coverage()))

        return self._map_batches(reduce_batch, texts)

    def _compute_probabilities(self, logits: Matrix) -> Matrix:
        return self.calibration_.compute_probabilities(logits, self.labels_.is_multilabel)

    def _select_classes(self, logits: Matrix, k: int | None, threshold: float | None) -> Corpus:
        probabilities = self._compute_probabilities(logits)
        if k is not None or not self.labels_.is_multilabel:
            return select_classes(logits, probabilities, k or 1, threshold or 0.0)
        if threshold is not None:
            return select_classes(logits, probabilities, None, threshold)
        min_count = self.calibration_.min_label_count
        return select_classes(logits, probabilities, None, self.threshold_, min_count)

    def _iterate_selections(
        self, texts: object, k: int | None, threshold: float | None
    ) -> Iterator[Corpus]:
        validate_probability_threshold(threshold)
        k = None if k is None else validate_result_count(k)
        return self._map_logits(lambda z: self._select_classes(z, k, threshold), texts)

    def predict(self, X: object, threshold: float | None = None) -> LabelArray:
        """Labels of the type and in the format that `fit` received.

        A label whose probability is under `threshold` is left out. A single one is then None.
        """
        if threshold is None and "labels_" in vars(self) and not self.labels_.is_multilabel:
            compute_logits = self.calibration_.compute_logits  # coverage changes no order
            best = self._map_batches(lambda batch: compute_logits(batch.scores).argmax(axis=1), X)
            return self.classes_[np.concatenate([np.empty(0, np.intp), *best])]
        selections = list(self._iterate_selections(X, None, threshold))
        predictions = selections[0] if len(selections) == 1 else Corpus.concatenate(selections)
        return self.labels_.decode(predictions)

    def _list_labels(self, selection: Corpus) -> list[list[tuple[object, float]]]:
        assert selection.counts is not None
        labels = map(self.labels_.values.__getitem__, selection.ids.tolist())
        pairs = list(zip(labels, selection.counts.tolist(), strict=True))
        return [pairs[a:b] for a, b in itertools.pairwise(selection.offsets.tolist())]

    def predict_stream(
        self, texts: object, k: int | None = None, threshold: float | None = None
    ) -> Iterator[list[tuple[object, float]]]:
        """For each text, the `k` most probable (label, probability), or else those of `predict`.

        A label whose probability is under `threshold` is left out.
        """
        selections = self._iterate_selections(texts, k, threshold)
        return itertools.chain.from_iterable(map(self._list_labels, selections))

    def predict_proba_blocks(self, texts: object) -> Iterator[Matrix]:
        """`predict_proba` for a stream of any length, a block of rows at a time."""
        return self._map_logits(self._compute_probabilities, texts)

    def predict_proba(self, X: object) -> Matrix:
        """Each class's probability. With several labels per text, a row need not sum to 1."""
        return stack_blocks(self.predict_proba_blocks(X), len(self.classes_))

    def _is_binary(self) -> bool:
        return len(self.classes_) == 2 and not self.labels_.is_multilabel

    def decision_function(self, X: object) -> Matrix:
        """The calibrated logits. For two exclusive classes, the second's log odds."""
        logits = stack_blocks(self._map_logits(np.asarray, X), len(self.classes_))
        return logits[:, 1] - logits[:, 0] if self._is_binary() else logits

    def explain(self, text: inputs.Text, label: object = None) -> list[tuple[str, float]]:
        """Each token of a text, with what it adds to the logit of `label` or of the best class.

        For exclusive classes, that is the logit less the mean of the other classes' logits.
        """
        (block,) = self._map_texts(lambda block: block, [text], BLOCK_CHARACTERS)
        features = self._extract_features(block)
        batch = Batch(block.tokens, features, *next(self.predictor_.iterate_batches(features)))
        scores, coverage = batch.scores, batch.compute_coverage()
        logits, calibration = self.calibration_.compute_logits(scores, coverage), self.calibration_
        factor = calibration.scale * coverage.item() ** calibration.coverage_exponent
        class_count = len(self.classes_)
        direction = np.full(class_count, 0 if self.labels_.is_multilabel else 1 / (1 - class_count))
        direction[logits.argmax() if label is None else self.labels_.find_index(label)] = 1
        by_feature = explanation.compute_feature_contributions(
            self.predictor_, features, direction * factor
        )
        by_token = explanation.distribute_to_tokens(
            features.ids, by_feature, self.vocabulary_, self.subwords_, block.tokens, block.scanned
        )
        return list(zip(block.scanned.get_strings(), by_token.tolist(), strict=True))

    def evaluate(
        self, X: object, y: object, k: int = 1, threshold: float | None = None
    ) -> Evaluation:
        """Accuracy, P@k, R@k, F1 scores and confusions. `y` is read after `X` has ended."""
        validate_probability_threshold(threshold)
        k = validate_result_count(k)

        def list_sets(logits: Matrix) -> list[list[set[object]]]:
            selections = (self._select_classes(logits, count, threshold) for count in (None, k))
            return [[{y for y, _ in row} for row in self._list_labels(s)] for s in selections]

        predicted, most_probable = [], []
        for own, own_best in self._map_logits(list_sets, X):
            predicted += own
            most_probable += own_best
        if not predicted:
            raise ParavecError("There are no texts to evaluate on. Pass at least one.")
        expected = self.labels_.list_label_sets(y)
        inputs.check_length(expected, "labels", len(predicted))
        unknown_labels = set[object]().union(*expected) - set(self.labels_.values)
        classes = [*self.labels_.values, *sorted(unknown_labels, key=str)]
        return Evaluation(classes, expected, predicted, most_probable, k)

    def score(self, X: object, y: object, sample_weight: object = None) -> float:
        """The fraction of texts whose predicted labels equal those in `y`."""
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        return float(np.average(self.evaluate(X, y).is_correct, weights=weights))
