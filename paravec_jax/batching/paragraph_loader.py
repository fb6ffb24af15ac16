"""Shuffled segments for the paragraph models."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import PyTree

from paravec_jax.batching.loader import BatchLoader, gather_resident_segments
from paravec_jax.batching.segments import EMPTY, SegmentedCorpus, choose_segment_length
from paravec_jax.losses.paragraph import ParagraphBatch
from paravec_jax.models.base import Model
from paravec_jax.models.segments import Segments
from paravec_jax.objectives.base import Objective
from paravec_jax.runtime.processes import ProcessGroup
from paravec_jax.sparse.products import Packing
from paravec_jax.text.corpus import concatenate_ranges
from paravec_jax.text.weights import sample_noise_ids

_SHUFFLE_WINDOW, _SHUFFLE_RUN = 2**22, 2**10  # segments
_WORDS_PER_CALL = 2**19
MAX_CPU_BATCH_SIZE = 4096  # target words, unless `batch_size` is set
_NOISE_SAMPLE_COUNT = 256
_LARGE_CORPUS_TARGETS_PER_ID = 64


class BatchShape(NamedTuple):
    """The shape of a `ParagraphBatch`."""

    segment_count: int
    segment_length: int
    noise_sample_count: int


def choose_batch_shape(
    document_lengths: np.ndarray,
    model: Model,
    objective: Objective,
    vocabulary_size: int,
    batch_size: int,
    is_format_1: bool = False,
) -> BatchShape:
    """For batches of about `batch_size` target words, from 8 segments or more."""
    reads_one_row = objective.estimate_rows_per_target(vocabulary_size, model.is_bag) == 1
    max_length = min(max(4, batch_size // 8), 32)
    length = choose_segment_length(document_lengths, max_length, 50 if reads_one_row else 8)
    # A noise word's row is rarely cached, so a batch with few targets takes half as many. So does a
    # corpus that is large for its vocabulary, whose many steps sample each row often anyway.
    has_few_targets = not model.is_bag and batch_size < 2 * _NOISE_SAMPLE_COUNT
    is_large = document_lengths.sum() > _LARGE_CORPUS_TARGETS_PER_ID * vocabulary_size
    has_many_steps = is_large and batch_size <= MAX_CPU_BATCH_SIZE
    is_halved = has_few_targets or (has_many_steps and not is_format_1)
    noise_count = _NOISE_SAMPLE_COUNT // (2 if is_halved else 1) if objective.uses_noise else 1
    return BatchShape(max(1, batch_size // length), length, noise_count)


class PathTails(NamedTuple):
    """How many Huffman nodes outside the first `dense_row_count` each segment visits."""

    dense_row_count: int
    lengths: np.ndarray  # by segment, and then 0 for `EMPTY`


def count_path_tails(
    segmented: SegmentedCorpus, paths: np.ndarray, dense_row_count: int
) -> PathTails:
    """From the constant "paths" of a `HierarchicalSoftmax`."""
    nodes, corpus = paths >> 1, segmented.corpus
    by_word = np.sum((nodes >= dense_row_count) & (nodes < len(paths)), axis=1).astype(np.uint8)
    documents = segmented.document_indices[:-1]
    ranks = np.arange(len(segmented)) - segmented.offsets[documents]
    starts = corpus.offsets[documents] + ranks * segmented.segment_length
    lengths = np.add.reduceat(by_word[corpus.ids], starts, dtype=np.int32)
    return PathTails(dense_row_count, np.append(lengths, 0))


def _shuffle(order: np.ndarray, rng: np.random.Generator) -> None:
    """A long `order` is shuffled by runs and then within windows, for sequential disk reads."""
    if len(order) > _SHUFFLE_WINDOW:
        rng.shuffle(order[: len(order) // _SHUFFLE_RUN * _SHUFFLE_RUN].reshape(-1, _SHUFFLE_RUN))
    for start in range(0, len(order), _SHUFFLE_WINDOW):
        rng.shuffle(order[start : start + _SHUFFLE_WINDOW])


class ParagraphLoader(BatchLoader):
    """Shards the documents over the workers. Each sees its segments in a new order every epoch.

    A worker indexes its own documents from 0, and so needs a paragraph table of `row_count` rows.
    """

    unit, private_names = "words", ("paragraphs",)

    def __init__(
        self,
        segmented: SegmentedCorpus,
        noise_probabilities: np.ndarray,
        shape: BatchShape,
        *,
        seed: int,
        item_count: int = 0,
        worker_count: int = 1,
        processes: ProcessGroup = ProcessGroup(),  # noqa: B008
        sorts_documents: bool = False,
        is_resident: bool = False,
        path_tails: PathTails | None = None,
    ) -> None:
        """With `path_tails`, each batch has the `Packing` of its Huffman paths."""
        self.segmented, self.item_count, self.is_resident = segmented, item_count, is_resident
        self._shape, self._seed, self._path_tails = shape, seed, path_tails
        self._cumulative_noise = np.cumsum(noise_probabilities)
        self._first_worker = processes.index * worker_count
        counts = np.diff(segmented.offsets)
        documents = np.arange(len(counts))
        if sorts_documents:  # by length, so that the shards are of equal size
            documents = np.random.default_rng(seed).permutation(documents)
            documents = documents[np.argsort(counts[documents], kind="stable")]
        self.row_count = max(1, -(-len(counts) // worker_count))
        self._rows = np.append(np.argsort(documents) // worker_count, self.row_count).astype(
            np.int32
        )
        shards = (np.sort(documents[worker::worker_count]) for worker in range(worker_count))
        self._shards = [concatenate_ranges(segmented.offsets[s], counts[s]) for s in shards]
        largest_shard = int(processes.all_gather(max(map(len, self._shards))).max())
        self.steps_per_epoch = max(1, -(-largest_shard // shape.segment_count))
        batch_size = shape.segment_count * shape.segment_length
        self.max_steps_per_call = int(np.clip(_WORDS_PER_CALL // batch_size, 256, 1024))
        self._get_order = functools.lru_cache(maxsize=worker_count)(self._shuffle_shard)

    def _shuffle_shard(self, worker: int, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """For each step and then for `EMPTY`, its segments and the offset of its noise samples."""
        rng = np.random.default_rng([self._seed, self._first_worker + worker, epoch])
        order = np.full((self.steps_per_epoch + 1, self._shape.segment_count), EMPTY)
        order.ravel()[: len(self._shards[worker])] = self._shards[worker]
        _shuffle(order[:-1].ravel(), rng)
        return order, rng.random(len(order))

    def _choose_packing(self, segment_indices: np.ndarray) -> Packing | None:
        """The capacity is far above a typical batch's, and doubles for steps that exceed it."""
        if self._path_tails is None:
            return None
        (dense_row_count, lengths), count = self._path_tails, self._shape.segment_count
        capacity = int(count * lengths.mean() + 6 * count**0.5 * lengths.std()) // 128 * 128 + 128
        while capacity < lengths[segment_indices].sum(axis=1).max():
            capacity *= 2
        return Packing(dense_row_count, capacity)

    def load_steps(
        self, worker: int, epoch: int, steps: np.ndarray
    ) -> Iterator[tuple[PyTree, int]]:
        order, offsets = self._get_order(worker, epoch)
        indices, noise_count = order[steps], self._shape.noise_sample_count
        rows = self._rows.take(self.segmented.document_indices[indices], mode="clip")
        noise_ids = sample_noise_ids(self._cumulative_noise, offsets[steps], noise_count)
        fields = self._load_segments(indices, rows), noise_ids, self._choose_packing(indices)
        yield ParagraphBatch._make(fields), int(np.sum(steps != EMPTY))

    @staticmethod
    def assemble_batch(resident: Segments, batch: PyTree) -> ParagraphBatch:
        return batch._replace(segments=gather_resident_segments(resident, batch.segments))
