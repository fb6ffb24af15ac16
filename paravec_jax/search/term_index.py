"""An inverted index of terms. A large one is built in mapped temporary files."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from paravec_jax.runtime.native import njit
from paravec_jax.runtime.spool import Spool, allocate_zeros
from paravec_jax.search.terms import iterate_term_blocks
from paravec_jax.text.corpus import Corpus, compute_offsets
from paravec_jax.text.index import KeyIndex
from paravec_jax.text.spelled import SpelledTokens

_MAX_COUNT = 255  # BM25 has long since saturated
_REMOVED = -1


@njit(nogil=True)
def _transpose_bags(
    bags: tuple[np.ndarray, ...], cursors: np.ndarray, rows: np.ndarray, counts: np.ndarray
) -> None:
    """Writes each entry of `bags` at its term's cursor, and advances that."""
    offsets, terms, own_counts = bags
    for row in range(len(offsets) - 1):
        for entry in range(offsets[row], offsets[row + 1]):
            position = cursors[terms[entry]]
            rows[position], counts[position] = row, own_counts[entry]
            cursors[terms[entry]] += 1


@njit(nogil=True)
def _copy_postings(
    source: tuple[np.ndarray, ...], cursors: np.ndarray, rows: np.ndarray, counts: np.ndarray
) -> None:
    """Advances each term's cursor past its remaining entries, and writes those that fit."""
    offsets, own_rows, own_counts, new_terms, new_rows = source
    for term in range(len(new_terms)):
        position = cursors[new_terms[term]]
        for entry in range(offsets[term], offsets[term + 1]):
            if new_rows[own_rows[entry]] != _REMOVED:
                if position < len(rows):
                    rows[position], counts[position] = new_rows[own_rows[entry]], own_counts[entry]
                position += 1
        cursors[new_terms[term]] = position


def _allocate_postings(size: int) -> tuple[np.ndarray, np.ndarray]:
    return allocate_zeros(size, np.int32), allocate_zeros(size, np.uint8)


@dataclasses.dataclass(frozen=True, eq=False)
class TermIndex:
    """The term `keys[i]` occurs in the documents `rows[offsets[i] : offsets[i + 1]]`.

    The keys ascend, and so do the rows of each. Every key has at least one row.
    """

    keys: NDArray[np.int64]
    offsets: NDArray[np.int64]
    rows: NDArray[np.int32]
    counts: NDArray[np.uint8]
    lengths: NDArray[np.int32]  # of each document, in terms

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), tuple(vars(self).values())

    def __post_init__(self) -> None:
        """Read-only like mapped arrays, so that each kernel is compiled for one type."""
        for array in vars(self).values():
            array.flags.writeable = False

    @classmethod
    def from_texts(cls, texts: SpelledTokens) -> Self:
        """The index of some texts."""
        index = KeyIndex()
        terms, counts, sizes, lengths = map(Spool, (np.int32, np.uint8, np.int64, np.int32))
        for block in iterate_term_blocks(texts, index):
            bags = Corpus(block.ids, block.offsets).to_bag_of_words()
            terms.append(bags.ids)
            counts.append(np.minimum(np.asarray(bags.counts), _MAX_COUNT))
            sizes.append(bags.lengths)
            lengths.append(block.lengths)
        all_bags = Corpus(terms.to_array(), compute_offsets(sizes.to_array()))
        keys, frequencies = index.get_keys(), all_bags.count_ids(index.size)
        order = np.argsort(keys)
        order = order[frequencies[order] > 0]
        offsets, cursors = compute_offsets(frequencies[order]), np.zeros(len(keys), np.int64)
        cursors[order] = offsets[:-1]
        postings = _allocate_postings(offsets[-1])
        _transpose_bags((all_bags.offsets, all_bags.ids, counts.to_array()), cursors, *postings)
        return cls(keys[order], offsets, *postings, lengths.to_array())

    @classmethod
    def merge(cls, indexes: Sequence[Self], kept_masks: Sequence[NDArray[np.bool_]] = ()) -> Self:
        """One index of the documents that each mask keeps of its index, or else of all."""
        if len(indexes) == 1 and not kept_masks:
            return indexes[0]
        lengths = np.concatenate([index.lengths for index in indexes])
        is_kept = np.concatenate(kept_masks) if kept_masks else np.ones(len(lengths), bool)
        ends = np.cumsum([len(index.lengths) for index in indexes])
        all_new_rows = np.split(np.where(is_kept, np.cumsum(is_kept) - 1, _REMOVED), ends[:-1])
        keys = np.unique(np.concatenate([index.keys for index in indexes]))
        sources = [
            (index.offsets, index.rows, index.counts, np.searchsorted(keys, index.keys), new_rows)
            for index, new_rows in zip(indexes, all_new_rows, strict=True)
        ]
        frequencies = np.zeros(len(keys), np.int64)
        for source in sources:
            _copy_postings(source, frequencies, *_allocate_postings(0))
        cursors = compute_offsets(frequencies)
        postings, is_used = _allocate_postings(cursors[-1]), frequencies > 0
        for source in sources:
            _copy_postings(source, cursors, *postings)
        return cls(
            keys[is_used], compute_offsets(frequencies[is_used]), *postings, lengths[is_kept]
        )

    def find_postings(self, keys: NDArray[np.int64]) -> NDArray[np.int64]:
        """For each of `keys`, its start and its end in `rows`, which are equal if it is absent."""
        bounds = [np.searchsorted(self.keys, keys, side) for side in ("left", "right")]
        return self.offsets[np.stack(bounds, axis=1)]
