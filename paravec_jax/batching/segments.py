"""Cuts documents of any length into segments of one length, for one compiled program."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np
from numba import float32, uint64
from numpy.typing import NDArray

from paravec_jax.models.segments import Segments
from paravec_jax.runtime.native import njit
from paravec_jax.sparse.cpu.intrinsics import pointer, prefetch
from paravec_jax.sparse.products import PAD
from paravec_jax.text.corpus import Corpus, compute_offsets

EMPTY = -1
"""The index of an empty segment, or of an empty step."""

_PREFETCH_DISTANCE, _PREFETCHED_TOKENS = 8, 48  # shuffled segments are in no cache


@njit(nogil=True)
def _fill_segments(
    corpus: tuple[np.ndarray, ...], word_weights: np.ndarray, left: int, out: tuple[np.ndarray, ...]
) -> None:
    (ids, offsets, counts), (documents, start_positions, token_ids, weights) = corpus, out
    length, width = weights.shape[1], token_ids.shape[1]
    token_ids[:], weights[:] = PAD, 0
    for t, document in enumerate(documents):
        upcoming = min(t + _PREFETCH_DISTANCE, len(documents) - 1)
        if documents[upcoming] != PAD:
            position = offsets[documents[upcoming]] + start_positions[upcoming]
            prefetch(pointer(ids.ctypes.data, float32), position, _PREFETCHED_TOKENS)
            if len(counts):
                prefetch(pointer(counts.ctypes.data, float32), position, _PREFETCHED_TOKENS)
        if document == PAD:
            continue
        begin, end = offsets[document], offsets[document + 1]
        first = begin + start_positions[t]
        # Unsigned indices are not tested for being negative, so these loops are vectorized.
        for position in range(max(begin, first - left), min(end, first - left + width)):
            token_ids[t, uint64(position - first + left)] = ids[uint64(position)]
        for position in range(first, min(end, first + length)):
            count = counts[uint64(position)] if len(counts) else float32(1)
            weights[t, uint64(position - first)] = count * word_weights[ids[uint64(position)]]


@njit(nogil=True)
def _list_segments(
    offsets: np.ndarray, length: int, documents: np.ndarray, start_positions: np.ndarray
) -> int:
    """Lists the segments of as many documents as fit, and returns how many documents did."""
    documents[:], start_positions[:], count = PAD, 0, 0
    for document in range(len(offsets) - 1):
        size = offsets[document + 1] - offsets[document]
        if (len(documents) - count) * length < size:
            return document
        for start in range(0, size, length):
            documents[count], start_positions[count] = document, start
            count += 1
    return len(offsets) - 1


def choose_segment_length(document_lengths: np.ndarray, max_length: int, overhead: int) -> int:
    """The power of two with the least work, if a segment costs its length plus `overhead`."""
    candidates = [n for n in (4, 8, 16, 32, 64, 128, 256) if n <= max_length]
    return min(candidates, key=lambda n: (n + overhead) * np.sum(-(-document_lengths // n)))


def grow_capacity(capacity: int, required: int) -> int:
    """`capacity` times the least power of 4 that holds `required`, so that shapes are few."""
    return capacity if capacity >= required else grow_capacity(4 * capacity, required)


@dataclasses.dataclass(frozen=True, eq=False)
class SegmentedCorpus:
    """The segments of a corpus, indexed document by document."""

    corpus: Corpus
    segment_length: int
    word_weights: NDArray[np.float32]  # by id
    context_sizes: tuple[int, int] = (0, 0)

    @functools.cached_property
    def offsets(self) -> NDArray[np.int64]:
        """Document i has the segments from `offsets[i]` up to `offsets[i + 1]`."""
        return compute_offsets(-(-self.corpus.lengths // self.segment_length))

    @functools.cached_property
    def document_indices(self) -> NDArray[np.int32]:
        """The document of each segment, and then `PAD` for `EMPTY`."""
        documents = np.arange(len(self.corpus), dtype=np.int32)
        return np.append(np.repeat(documents, np.diff(self.offsets)), PAD)

    def __len__(self) -> int:
        return int(self.offsets[-1])

    @property
    def nbytes(self) -> int:
        """The size of all segments."""
        return 4 * len(self) * (2 + 2 * self.segment_length + sum(self.context_sizes))

    def _read_segments(
        self, offsets: np.ndarray, documents: np.ndarray, start_positions: np.ndarray
    ) -> Segments:
        count, length, (left, right) = len(documents), self.segment_length, self.context_sizes
        token_ids = np.empty((count, left + length + right), np.int32)
        out = documents, start_positions, token_ids, np.empty((count, length), np.float32)
        counts = np.empty(0, np.float32) if self.corpus.counts is None else self.corpus.counts
        _fill_segments((self.corpus.ids, offsets, counts), self.word_weights, left, out)
        return Segments._make(out)

    def gather_segments(self, segment_indices: np.ndarray) -> Segments:
        """The segments with these indices, in the same shape."""
        shape, length = segment_indices.shape, self.segment_length
        documents = self.document_indices[segment_indices].ravel()
        ranks = np.maximum(segment_indices.ravel() - self.offsets.take(documents, mode="clip"), 0)
        segments = self._read_segments(
            self.corpus.offsets, documents, (ranks * length).astype(np.int32)
        )
        return Segments._make(array.reshape(*shape, *array.shape[1:]) for array in segments)

    def iterate_document_batches(
        self, segment_count: int, document_count: int
    ) -> Iterator[tuple[slice, Segments]]:
        """Whole documents in order, as their slice and as segments that index them from 0.

        A batch has `segment_count` segments and up to `document_count` documents. A longer document
        gets a larger batch to itself.
        """
        first, length = 0, self.segment_length
        while first < len(self.corpus):
            offsets = self.corpus.offsets[first : first + document_count + 1]
            capacity = grow_capacity(segment_count, -(-int(offsets[1] - offsets[0]) // length))
            offsets = offsets if capacity == segment_count else offsets[:2]
            documents, starts = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
            last = first + _list_segments(offsets, length, documents, starts)
            yield slice(first, last), self._read_segments(offsets, documents, starts)
            first = last
