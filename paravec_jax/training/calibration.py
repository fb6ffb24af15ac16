"""Fits a `Calibration` to the scores of held-out texts."""

__lazy_modules__ = ["scipy.optimize"]

import dataclasses
import functools
import math

import numpy as np
import scipy.optimize
from numpy.typing import NDArray

from paravec_jax.inference.calibration import Calibration, Matrix, compute_top_logits

_PRIOR_PRECISION = 2.0  # in texts; it bounds the scale where every held-out text is correct
_MIN_SCALE = 0.01
_MAX_PLAIN_SOFTMAX_CLASSES = 10  # among so few, the top logit says no more than the margin does


@dataclasses.dataclass(frozen=True, eq=False)
class HeldOutScores:
    """`targets` has a 1 for each class of each text, and `weights` a mean of 1."""

    scores: Matrix
    targets: Matrix
    weights: NDArray[np.float32]
    log_frequencies: NDArray[np.float32]  # of the classes, without weights
    is_multilabel: bool
    prior: Calibration

    @functools.cached_property
    def _offset_direction(self) -> NDArray[np.float32]:
        """Several labels per text keep their order: offsets with a lower loss also lower P@1."""
        return (self.log_frequencies - self.log_frequencies.mean()) * (not self.is_multilabel)

    def _make_calibration(self, coefficients: np.ndarray) -> Calibration:
        scale, slope, intercept = coefficients.tolist()
        offsets = self.prior.offsets + slope * self._offset_direction + intercept
        return self.prior._replace(scale=scale, offsets=offsets)

    def _compute_probabilities(self, calibration: Calibration) -> Matrix:
        logits = calibration.compute_logits(self.scores)
        return calibration.compute_probabilities(logits, self.is_multilabel)

    def _compute_loss(self, coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        """The penalized cross entropy, which is convex in the `coefficients`, and its gradient."""
        probabilities = self._compute_probabilities(self._make_calibration(coefficients))
        if self.is_multilabel:
            likelihoods = np.abs(1 - self.targets - probabilities)
        else:
            likelihoods = np.einsum("tc,tc->t", probabilities, self.targets)[:, None]
        loss = -np.log(likelihoods + 1e-30).sum(axis=1, dtype=float) @ self.weights
        errors = probabilities - self.targets
        by_class = self.weights @ errors
        gradient = (
            self.weights @ np.einsum("tc,tc->t", errors, self.scores),
            by_class @ self._offset_direction,
            by_class.sum(),
        )
        distance = coefficients - (self.prior.scale, 0, 0)
        loss += _PRIOR_PRECISION / 2 * distance @ distance
        return loss / len(errors), (gradient + _PRIOR_PRECISION * distance) / len(errors)

    @functools.cached_property
    def _optimum(self) -> "scipy.optimize.OptimizeResult":
        return scipy.optimize.minimize(
            self._compute_loss,
            (self.prior.scale, 0, 0),
            jac=True,
            bounds=[(_MIN_SCALE, None), (None, None), (None, None)],
            options={"ftol": 1e-5, "gtol": 1e-3},
        )

    @property
    def loss(self) -> float:
        """The mean loss at the best scale and offsets. Mere overconfidence does not raise it."""
        return float(self._optimum.fun)

    def _fit_threshold(self, calibration: Calibration) -> Calibration:
        """The threshold with the best micro-averaged F1."""
        probabilities = self._compute_probabilities(calibration)
        if calibration.min_label_count:
            np.put_along_axis(probabilities, probabilities.argmax(axis=1)[:, None], 1, axis=1)
        thresholds = np.arange(1, 100) / 100
        rows, columns = np.nonzero(probabilities >= thresholds[0])
        bins = np.searchsorted(thresholds, probabilities[rows, columns], "right") - 1
        predicted, correct = (
            np.bincount(bins, self.weights[rows] * mask, len(thresholds))[::-1].cumsum()[::-1]
            for mask in (1, self.targets[rows, columns])
        )
        f1 = correct / (predicted + self.weights @ self.targets.sum(axis=1) + 1e-30)
        best = thresholds[f1 == f1.max()]
        return calibration._replace(threshold=float(best[np.abs(best - 0.5).argmin()]))

    def _fit_confidence(self, calibration: Calibration) -> Calibration:
        """Sets `typical_top_logit`, and rescales so that the top probability is the accuracy."""
        logits = calibration.compute_logits(self.scores)
        is_correct = self.targets[np.arange(len(logits)), logits.argmax(axis=1)] > 0
        is_plain = logits.shape[1] <= _MAX_PLAIN_SOFTMAX_CLASSES
        typical_top_logit = 0.0 if is_plain else float(np.median(compute_top_logits(logits)))

        def rescale(log_factor: float) -> Calibration:
            factor = math.exp(log_factor)
            return calibration._replace(
                offsets=calibration.offsets * factor,
                scale=calibration.scale * factor,
                typical_top_logit=typical_top_logit * factor,
            )

        def compute_loss(log_factor: float) -> float:
            confidences = self._compute_probabilities(rescale(log_factor)).max(axis=1)
            likelihoods = np.where(is_correct, confidences, 1 - confidences)
            loss = -np.log(likelihoods + 1e-3) @ self.weights
            return float(loss + _PRIOR_PRECISION / 2 * log_factor**2)

        result = scipy.optimize.minimize_scalar(
            compute_loss, bounds=(-1, 1), options={"xatol": 0.005}
        )
        return rescale(result.x)

    def fit_calibration(self) -> Calibration:
        """The best scale and offsets, and then the threshold or the confidence."""
        calibration = self._make_calibration(self._optimum.x)
        return (self._fit_threshold if self.is_multilabel else self._fit_confidence)(calibration)
