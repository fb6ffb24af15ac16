"""What the training loop needs of its data, and how that data is kept on an accelerator."""

import abc
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Int, PyTree

from paravec_jax.batching.segments import EMPTY, SegmentedCorpus
from paravec_jax.models.segments import Segments


class SegmentIndices(NamedTuple):
    """Stands for a batch's `Segments` where the whole corpus is on the device."""

    document_indices: Int[Array, "*t"]
    segment_indices: Int[Array, "*t"]


def gather_resident_segments(resident: Segments, indices: SegmentIndices) -> Segments:
    """The segments that `indices` stands for."""
    segments = jax.tree.map(lambda array: array[indices.segment_indices], resident)
    return segments._replace(document_indices=indices.document_indices)


class BatchLoader(abc.ABC):
    """This process's training data. Batches depend only on the seed, the worker and the step.

    So a run can resume at any step, and a resident corpus gives the batches that a streamed one
    does.
    """

    unit: ClassVar[str]  # of `item_count`
    private_names: ClassVar[tuple[str, ...]] = ()  # parameters of which each worker has its own

    segmented: SegmentedCorpus
    is_resident: bool  # whether the segments are gathered on the device
    item_count: int  # in an epoch, for the progress bar
    steps_per_epoch: int  # of every worker of every process
    max_steps_per_call: int

    @abc.abstractmethod
    def load_steps(
        self, worker: int, epoch: int, steps: np.ndarray
    ) -> Iterator[tuple[PyTree, int]]:
        """The batches of `steps`, which may end in `EMPTY` ones, as stacks with their used length.

        There is one stack as long as `steps`, unless some step needs a larger shape.
        """

    @staticmethod
    @abc.abstractmethod
    def assemble_batch(resident: Segments, batch: PyTree) -> PyTree:
        """Completes one batch of a resident corpus, on the device."""

    def load_resident_segments(self) -> Segments | None:
        """Every segment and then an empty one, if the corpus is resident."""
        if not self.is_resident:
            return None
        return self.segmented.gather_segments(np.append(np.arange(len(self.segmented)), EMPTY))

    def _load_segments(self, segment_indices: np.ndarray, document_indices: np.ndarray) -> PyTree:
        if self.is_resident:
            return SegmentIndices._make([document_indices, segment_indices.astype(np.int32)])
        _, *others = self.segmented.gather_segments(segment_indices)
        return Segments._make([document_indices, *others])

    def iterate_batches(self, epochs: int) -> Iterator[PyTree]:
        """The batches of the first worker, one at a time."""
        for epoch in range(epochs):
            for start in range(0, self.steps_per_epoch, 64):
                steps = np.arange(start, min(start + 64, self.steps_per_epoch))
                for batches, count in self.load_steps(0, epoch, steps):
                    yield from (select_step(batches, i) for i in range(count))


def select_step(batches: PyTree, index: int | Array) -> PyTree:
    """One batch of a stack."""
    return jax.tree.map(lambda stacked: stacked[index], batches)
