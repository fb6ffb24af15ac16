"""Trains a classifier twice: a pilot run on most texts chooses what the final run on all uses."""

import dataclasses
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from paravec_jax.inference.calibration import Calibration
from paravec_jax.inference.predictor import Predictor
from paravec_jax.runtime.processes import ProcessGroup
from paravec_jax.training.calibration import HeldOutScores
from paravec_jax.training.dan import DANRunBuilder, Examples
from paravec_jax.training.loop import TrainingResult

_HELD_OUT_FRACTION = 0.2
_MIN_HELD_OUT_LIMIT, _MAX_HELD_OUT_LIMIT = 200, 2000  # texts
_MAX_HELD_OUT_SCORES = 2**20  # texts times classes
_PATIENCE = 3


def sample_held_out(
    strata: np.ndarray, limit: float, seed: int
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """A fifth of each stratum, up to its share of `limit`, and the inverse of that sampling rate.

    A stratum with one text keeps it.
    """
    rng, sizes = np.random.default_rng(seed), np.bincount(strata)
    expected_counts = np.minimum(_HELD_OUT_FRACTION * sizes, limit / np.count_nonzero(sizes))
    counts = np.minimum(expected_counts + rng.random(len(sizes)), sizes - 1).astype(int)
    order = rng.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    ranks = np.arange(len(order)) - (sizes.cumsum() - sizes)[strata[order]]
    indices = np.sort(order[ranks < counts[strata[order]]])
    return indices, sizes[strata[indices]] / expected_counts[strata[indices]]


@dataclasses.dataclass(frozen=True, eq=False)
class Autotuner:
    """`get_prior` gives the calibration of a model without held-out texts."""

    builder: DANRunBuilder
    is_multilabel: bool
    get_prior: Callable[[Predictor], Calibration]
    chooses_epochs: bool

    @property
    def _processes(self) -> ProcessGroup:
        return self.builder.resources.processes

    def _split_examples(self) -> tuple[Examples, Examples]:
        """Held-out texts stay among the training texts at weight 0, so both runs have one shape."""
        examples, schedule = self.builder.examples, self.builder.schedule
        limit = _MAX_HELD_OUT_SCORES // examples.targets.shape[1]
        limit = np.clip(limit, _MIN_HELD_OUT_LIMIT, _MAX_HELD_OUT_LIMIT) // self._processes.count
        if held_out := self.builder.split_examples[1]:
            return examples, held_out.take(np.arange(len(held_out.corpus))[:limit], None)
        strata = examples.targets.indices
        strata = np.zeros(len(examples.corpus), int) if self.is_multilabel else strata
        indices, inverse_rates = sample_held_out(strata, limit, schedule.seed)
        held_out, weights = examples.take(indices, None), examples.text_weights.copy()
        weights[indices] = 0
        return (
            examples._replace(text_weights=weights),
            held_out._replace(text_weights=held_out.text_weights * inverse_rates),
        )

    def _make_scorer(self, held_out: Examples) -> Callable[[Predictor], HeldOutScores] | None:
        """None if no held-out text has a weight."""

        def gather(rows: np.ndarray) -> np.ndarray:
            return np.concatenate(self._processes.all_gather_ragged(rows.astype(np.float32)))

        targets, weights = gather(held_out.targets.toarray()), gather(held_out.text_weights)
        class_counts = self._processes.all_sum(self.builder.examples.targets.sum(axis=0))
        log_frequencies = np.log(class_counts + 1, dtype=np.float32)

        def score(predictor: Predictor) -> HeldOutScores:
            batches = (scores for _, _, scores in predictor.iterate_batches(held_out.corpus))
            return HeldOutScores(
                gather(np.concatenate([targets[:0], *batches])),
                targets,
                weights / weights.mean(),
                log_frequencies,
                self.is_multilabel,
                self.get_prior(predictor),
            )

        return score if weights.any() else None

    def train(
        self, train: Callable[[DANRunBuilder, str], TrainingResult[Predictor]]
    ) -> tuple[TrainingResult[Predictor], Calibration]:
        """`train` takes a builder and its run's name. A `validation_fraction` needs no pilot."""
        builder, schedule = self.builder, self.builder.schedule
        examples, held_out = self._split_examples()
        if (score := self._make_scorer(held_out)) is None:
            result = train(builder, "dan")
            return result, self.get_prior(result.model)
        pilot = dataclasses.replace(
            builder, examples=examples, validate=lambda model: np.array([score(model).loss, 1])
        )
        if schedule.validation_fraction:
            result = train(pilot, "dan")
            return result, score(result.model).fit_calibration()
        if self.chooses_epochs:
            stopping_schedule = dataclasses.replace(schedule, patience=_PATIENCE)
            pilot = dataclasses.replace(pilot, schedule=stopping_schedule)
        model, history, seconds = train(
            pilot if self.chooses_epochs else dataclasses.replace(pilot, validate=None), "pilot"
        )
        calibration = score(model).fit_calibration()
        del model
        if self.chooses_epochs:  # at the pilot's rates, so that its calibration holds
            epochs = int(np.argmin([epoch["held_out_loss"] for epoch in history])) + 1
            schedule = dataclasses.replace(schedule, epochs=epochs, decay_epochs=schedule.epochs)
        result = train(dataclasses.replace(builder, schedule=schedule), "dan")
        return result._replace(loop_seconds=result.loop_seconds + seconds), calibration
