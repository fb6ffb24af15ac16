"""Watches a run's losses: the progress bar, the mean of each epoch, and divergence."""

import sys
import time

import numpy as np
from tqdm.auto import tqdm

from paravec_jax.errors import DivergenceError
from paravec_jax.training.run import TrainingRun

_DIVERGENCE_RATIO = 10  # to the loss of the first step


class Progress:
    """Receives the loss and the weight of every step."""

    def __init__[Frozen](self, run: TrainingRun[Frozen], verbose: bool) -> None:
        loader, self._schedule = run.loader, run.schedule
        self._items_per_step = run.processes.all_sum(loader.item_count) / loader.steps_per_epoch
        self._unit, self._total_steps = loader.unit, run.schedule.epochs * loader.steps_per_epoch
        self._decay_steps = run.schedule.get_decay_epochs() * loader.steps_per_epoch
        self._max_loss, self._epoch_totals = np.inf, np.zeros(2)
        self._step_count = self._resumed_step_count = 0
        self._start_time, self._verbose = time.perf_counter(), verbose
        bar_format = "{percentage:3.0f}%|{bar}| {remaining} left{postfix}"
        self.bar = tqdm(
            total=self._total_steps, disable=not verbose, bar_format=bar_format, mininterval=0.5
        )

    def add_steps(self, losses_and_weights: np.ndarray) -> None:
        """Takes a row for each step. Raises `DivergenceError` if their mean loss is too large."""
        (losses, weights), learning_rate = losses_and_weights.T, self._schedule.learning_rate
        if self._max_loss == np.inf and weights.any():
            first = np.flatnonzero(weights)[0]
            self._max_loss = _DIVERGENCE_RATIO * max(1, losses[first] / weights[first])
        with np.errstate(invalid="ignore"):
            loss = losses.sum() / max(weights.sum(), 1e-30)
        if not (np.isfinite(loss) and loss <= self._max_loss):
            remedy = (
                f"Lower learning_rate, to {learning_rate / 5:.2g} say, or leave it and "
                "optimizer at their defaults."
                if learning_rate
                else "Lower the optimizer's learning rate: the loss is a sum over the batch."
            )
            raise DivergenceError(f"Training diverged: the loss rose to {loss:.3g}. {remedy}")
        self._epoch_totals += losses_and_weights.sum(axis=0)
        self._step_count += len(losses)
        speed = (self._step_count - self._resumed_step_count) * self._items_per_step
        speed /= time.perf_counter() - self._start_time
        rate = learning_rate * (1 - self._schedule.decay * self._step_count / self._decay_steps)
        rate_text = f"rate {rate:.3g}, " if learning_rate else ""
        self.bar.set_postfix_str(
            f"{speed:,.0f} {self._unit}/s, {rate_text}loss {loss:.4f}", refresh=False
        )
        self.bar.update(len(losses))

    def get_state(self) -> tuple[float, list[float], int]:
        """The arguments of `resume`."""
        return float(self._max_loss), self._epoch_totals.tolist(), self._step_count

    def resume(self, max_loss: float, epoch_totals: list[float], step_count: int) -> None:
        self._max_loss, self._epoch_totals = max_loss, np.array(epoch_totals)
        self._step_count = self._resumed_step_count = step_count
        if self._verbose:
            self.bar.n = self.bar.last_print_n = self.bar.initial = step_count
            self.bar.write(f"Resuming from a checkpoint, at step {step_count:,}", sys.stderr)

    def end_epoch(self) -> float:
        """The mean loss since the last call."""
        (loss, weight), self._epoch_totals = self._epoch_totals, np.zeros(2)
        return float(loss / max(weight, 1e-30))
