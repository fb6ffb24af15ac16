"""Documents as ragged arrays of vocabulary ids."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from paravec_jax.runtime.native import njit
from paravec_jax.runtime.spool import Spool
from paravec_jax.text.index import UNKNOWN


def compute_offsets(lengths: np.ndarray) -> NDArray[np.int64]:
    """The start of each of consecutive ranges with these `lengths`, and the end of the last."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> NDArray[np.int64]:
    """The concatenation of `arange(start, start + length)` for each pair."""
    offsets = compute_offsets(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


@njit(nogil=True)
def _count_known_ids(
    ids: np.ndarray, offsets: np.ndarray, kept: np.ndarray, counts: np.ndarray, ends: np.ndarray
) -> int:
    """Lists each document's distinct known ids by first occurrence, with a hash table."""
    size = 0
    for document in range(len(offsets) - 1):
        slot_count, start = 2, size
        while slot_count < 4 * (offsets[document + 1] - offsets[document]):
            slot_count *= 2
        slots = np.zeros((slot_count, 2), np.int32)  # each has an id and its count
        for token_id in ids[offsets[document] : offsets[document + 1]]:
            if token_id == UNKNOWN:
                continue
            slot = np.uint64((token_id * 0x2545F4914F6CDD1D >> 32) & (slot_count - 1))
            # A product, as a branch on whether the slot is free would often be mispredicted.
            while np.int64(slots[slot, 0] - token_id) * slots[slot, 1]:
                slot = np.uint64((np.int64(slot) + 1) & (slot_count - 1))
            kept[np.uint64(size)] = slot
            size += slots[slot, 1] == 0
            slots[slot, 0], slots[slot, 1] = token_id, slots[slot, 1] + 1
        for position in range(start, size):
            counts[position] = slots[kept[position], 1]
            kept[position] = slots[kept[position], 0]
        ends[document + 1] = size
    return size


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Document i is `ids[offsets[i] : offsets[i + 1]]`.

    It is a sequence of tokens or, with `counts`, a bag of distinct ones.
    """

    ids: NDArray[np.int32]
    offsets: NDArray[np.int64]
    counts: NDArray[np.float32] | None = None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self.offsets[1:] - self.offsets[:-1]

    def drop_unknown(self) -> "Corpus":
        """These documents without their `UNKNOWN` ids."""
        is_known = self.ids != UNKNOWN
        counts = None if self.counts is None else self.counts[is_known]
        return Corpus(self.ids[is_known], compute_offsets(is_known)[self.offsets], counts)

    def to_bag_of_words(self) -> "Corpus":
        """Each document's distinct known ids, with their counts. A bag is returned as it is."""
        if self.counts is not None:
            return self
        ids, counts = np.empty_like(self.ids), np.empty(len(self.ids), np.float32)
        offsets = np.zeros(len(self.offsets), np.int64)
        size = _count_known_ids(self.ids, self.offsets, ids, counts, offsets)
        return Corpus(ids[:size].copy(), offsets, counts[:size].copy())

    def apply_sublinear_tf(self) -> "Corpus":
        """In a bag, a word that occurs n times then counts `1 + log(n)`."""
        counts = None if self.counts is None else 1 + np.log(self.counts)
        return Corpus(self.ids, self.offsets, counts)

    def subsample_tokens(
        self,
        keep_probabilities: np.ndarray,
        rng: np.random.Generator,
        directory: Path | None = None,
    ) -> "Corpus":
        """word2vec's subsampling: keeps each token of a sequence with its id's probability."""

        def subsample_block(block: Corpus) -> Corpus:
            is_kept = rng.random(len(block.ids), np.float32) < keep_probabilities[block.ids]
            return Corpus(np.where(is_kept, block.ids, UNKNOWN), block.offsets).drop_unknown()

        return Corpus.concatenate(map(subsample_block, self.iterate_blocks(2**20)), directory)

    def count_ids(self, size: int, weighted: bool = False) -> np.ndarray:
        """How often each id is listed or, if `weighted`, the sum of its counts in bags."""
        total = np.zeros(size, float if weighted else np.int64)
        for block in self.iterate_blocks(max(2**19, 4 * size)):
            total += np.bincount(block.ids, block.counts if weighted else None, size)
        return total

    def count_documents(self, size: int) -> np.ndarray:
        """The number of documents that have each id."""
        bags = (block.to_bag_of_words() for block in self.iterate_blocks(max(2**19, 4 * size)))
        return sum((bag.count_ids(size) for bag in bags), np.zeros(size, np.int64))

    def take(self, document_indices: np.ndarray, directory: Path | None = None) -> "Corpus":
        """The chosen documents."""

        def take_block(document_indices: np.ndarray) -> Corpus:
            lengths = self.offsets[document_indices + 1] - self.offsets[document_indices]
            positions = concatenate_ranges(self.offsets[document_indices], lengths)
            counts = None if self.counts is None else self.counts[positions]
            return Corpus(self.ids[positions], compute_offsets(lengths), counts)

        return Corpus.concatenate(
            map(take_block, np.array_split(document_indices, 1 + len(self.ids) // 2**20)), directory
        )

    def expand_ids(self, parts: "Corpus") -> "Corpus":
        """This sequence with each id i replaced by the ids, and any counts, of `parts`' entry i."""
        starts = parts.offsets[self.ids]
        lengths = parts.offsets[self.ids + 1] - starts
        positions = concatenate_ranges(starts, lengths)
        counts = None if parts.counts is None else parts.counts[positions]
        return Corpus(parts.ids[positions], compute_offsets(lengths)[self.offsets], counts)

    def join_documents(self, other: "Corpus") -> "Corpus":
        """Each document followed by the one of `other` with the same index."""
        positions = np.repeat(self.offsets[1:], other.lengths)
        counts = None
        if self.counts is not None and other.counts is not None:
            counts = np.insert(self.counts, positions, other.counts)
        ids = np.insert(self.ids, positions, other.ids)
        return Corpus(ids, self.offsets + other.offsets, counts)

    def iterate_blocks(self, token_count: int) -> Iterator["Corpus"]:
        """Views of whole documents, with about this many tokens in each."""
        cuts = np.searchsorted(
            self.offsets[:-1], np.arange(token_count, len(self.ids), token_count)
        )
        for first, last in itertools.pairwise(sorted({0, *cuts.tolist(), len(self)})):
            yield self.slice_documents(first, last)

    def slice_documents(self, start: int, stop: int) -> "Corpus":
        """A view of consecutive documents."""
        span = slice(self.offsets[start], self.offsets[stop])
        counts = None if self.counts is None else self.counts[span]
        return Corpus(self.ids[span], self.offsets[start : stop + 1] - span.start, counts)

    @classmethod
    def concatenate(cls, blocks: Iterable["Corpus"], directory: Path | None = None) -> Self:
        """One corpus from a stream of them. A large one is kept in files in `directory`."""
        ids, lengths, counts = (Spool(kind, directory) for kind in (np.int32, np.int64, np.float32))
        bag = False
        for block in blocks:
            ids.append(block.ids)
            lengths.append(block.lengths)
            if block.counts is not None:
                counts.append(block.counts)
                bag = True
        return cls(
            ids.to_array(), compute_offsets(lengths.to_array()), counts.to_array() if bag else None
        )
