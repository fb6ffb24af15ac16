"""Shuffled batches of whole, labelled texts."""

import functools
import itertools
from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import PyTree
from scipy import sparse

from paravec_jax.batching.loader import BatchLoader, gather_resident_segments
from paravec_jax.batching.segments import EMPTY, SegmentedCorpus, grow_capacity
from paravec_jax.losses.dan import LabelledBatch
from paravec_jax.models.segments import Segments
from paravec_jax.runtime.processes import ProcessGroup
from paravec_jax.runtime.random import make_key
from paravec_jax.sparse.products import PAD
from paravec_jax.text.corpus import concatenate_ranges


def _gather_ranges(
    starts: np.ndarray, lengths: np.ndarray, capacity: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's ranges end to end, padded with `EMPTY`, and the mask of the used positions."""
    is_used = np.arange(capacity) < lengths.sum(axis=1, keepdims=True)
    indices = np.full(is_used.shape, EMPTY)
    indices[is_used] = concatenate_ranges(starts.ravel(), lengths.ravel())
    return indices, is_used


class LabelledLoader(BatchLoader):
    """Sorts the texts into buckets by length. A step takes a random text from each bucket.

    So every step has about as many segments, and little of its fixed shape is padding. A step with
    a text that is longer than a typical batch gets a larger shape, and slows no other step.
    """

    unit, max_steps_per_call = "texts", 256

    def __init__(
        self,
        segmented: SegmentedCorpus,
        targets: sparse.csr_array,
        text_weights: np.ndarray,
        *,
        batch_size: int,
        seed: int,
        worker_count: int = 1,
        processes: ProcessGroup = ProcessGroup(),  # noqa: B008
        is_resident: bool = False,
    ) -> None:
        """`targets` has a row for each text, with a 1 for each of its classes."""
        self.segmented = segmented
        self.is_resident = is_resident
        self.item_count = len(text_weights)
        largest_shard = int(processes.all_gather(self.item_count).max())
        self.steps_per_epoch = -(-largest_shard // (batch_size * worker_count))
        self._seed, self._worker_count = seed, worker_count
        self._first_worker = processes.index * worker_count
        # Each array by text ends in an entry for `EMPTY`.
        self._text_weights = np.append(text_weights, 0).astype(np.float32)
        self._segment_counts = counts = np.append(np.diff(segmented.offsets), 0)
        self._label_offsets = targets.indptr
        self._label_counts = np.append(np.diff(targets.indptr), 0)
        self._label_ids = np.append(targets.indices, PAD).astype(np.int32)
        self._max_label_count = max(1, int(self._label_counts.max()))

        texts = np.random.default_rng(seed).permutation(self.item_count)
        texts = texts[np.argsort(counts[texts], kind="stable")]
        bucket_size = self.steps_per_epoch * worker_count
        texts = np.pad(texts, (-len(texts) % bucket_size, 0), constant_values=EMPTY)
        self._length_buckets = texts.reshape(-1, bucket_size)
        bucket_counts = counts[self._length_buckets]
        typical_count = np.median(bucket_counts, axis=1).sum()
        self._capacity = max(1, int(min(bucket_counts.max(axis=1).sum(), 2 * typical_count + 16)))
        self._get_order = functools.lru_cache(maxsize=1)(self._shuffle_texts)

    def _shuffle_texts(self, epoch: int) -> np.ndarray:
        order = np.random.default_rng([self._seed, epoch]).permuted(self._length_buckets, axis=1).T
        by_worker = order.reshape(self.steps_per_epoch, self._worker_count, -1)
        return np.pad(by_worker, ((0, 1), (0, 0), (0, 0)), constant_values=EMPTY)

    def _load_texts(
        self, texts: np.ndarray, capacity: int, rng: np.random.Generator
    ) -> LabelledBatch:
        counts = self._segment_counts[texts]
        indices, is_used = _gather_ranges(self.segmented.offsets[texts], counts, capacity)
        document_indices = np.full(indices.shape, PAD)
        document_indices[is_used] = np.repeat(np.indices(texts.shape)[1], counts.ravel())
        column = texts.reshape(-1, 1)
        label_indices, _ = _gather_ranges(
            self._label_offsets[column], self._label_counts[column], self._max_label_count
        )
        randomness = (  # a seed for each step, or the samples themselves
            rng.integers(2**32, size=len(texts), dtype=np.uint32)
            if self.is_resident
            else rng.random((*indices.shape, self.segmented.segment_length), np.float32)
        )
        label_ids = self._label_ids[label_indices].reshape(*texts.shape, -1)
        segments = self._load_segments(indices, document_indices)
        return LabelledBatch._make([segments, randomness, label_ids, self._text_weights[texts]])

    def load_steps(
        self, worker: int, epoch: int, steps: np.ndarray
    ) -> Iterator[tuple[PyTree, int]]:
        texts = self._get_order(epoch)[steps, worker]
        rng = np.random.default_rng([self._seed, epoch, self._first_worker + worker, steps[0] + 1])
        required = self._segment_counts[texts].sum(axis=1)
        oversized = np.flatnonzero(required > self._capacity)
        bounds = sorted({0, int(np.sum(steps != EMPTY)), *oversized, *(oversized + 1)})
        for start, stop in itertools.pairwise(bounds) if bounds[1:] else [(0, 0)]:
            capacity = grow_capacity(self._capacity, required[start])
            padding = len(steps) - (stop - start) if capacity == self._capacity else 0
            padded = np.pad(texts[start:stop], ((0, padding), (0, 0)), constant_values=EMPTY)
            yield self._load_texts(padded, capacity, rng), int(stop - start)

    @staticmethod
    def assemble_batch(resident: Segments, batch: PyTree) -> LabelledBatch:
        segments = gather_resident_segments(resident, batch.segments)
        uniforms = jax.random.uniform(make_key(batch.dropout_uniforms), segments.weights.shape)
        return batch._replace(segments=segments, dropout_uniforms=uniforms)
