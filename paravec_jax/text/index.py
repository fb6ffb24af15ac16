"""A hash table from 64-bit keys to consecutive indices, for whole arrays of keys."""

import numpy as np
from numpy.typing import NDArray

from paravec_jax.runtime.native import njit

UNKNOWN = -1


@njit(nogil=True)
def _probe(
    table: tuple[np.ndarray, np.ndarray], keys: np.ndarray, out: np.ndarray, size: int, add: bool
) -> int:
    """Looks up each key by linear probing. A slot has an index into the `size` stored keys."""
    slots, stored_keys = table
    mask = len(slots) - 1
    for n, key in enumerate(keys):
        slot = ((key ^ (key >> 29)) * 0x2545F4914F6CDD1D >> 32) & mask
        index = slots[np.uint64(slot)]
        while index != UNKNOWN and stored_keys[np.uint32(index)] != key:
            slot = (slot + 1) & mask
            index = slots[np.uint64(slot)]
        if add and index == UNKNOWN:
            index = slots[slot] = size
            stored_keys[size] = key
            size += 1
        out[n] = index
    return size


def _allocate_table(slot_count: int) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """The slots, and capacity for half as many keys."""
    return np.full(slot_count, UNKNOWN, np.int32), np.zeros(slot_count // 2, np.int64)


class KeyIndex:
    """Indexes keys from 0, in the order in which they are first added."""

    def __init__(self, keys: NDArray[np.int64] | None = None) -> None:
        self._table, self.size = _allocate_table(2), 0
        if keys is not None:
            self.add(keys)

    def _look_up(self, keys: NDArray[np.int64], add: bool) -> tuple[NDArray[np.int32], int]:
        indices = np.empty(len(keys), np.int32)
        return indices, _probe(self._table, keys, indices, self.size, add)

    def get_keys(self) -> NDArray[np.int64]:
        """The keys, by index."""
        return self._table[1][: self.size].copy()

    def add(self, keys: NDArray[np.int64]) -> NDArray[np.int32]:
        """The keys' indices; a new key gets the next one."""
        needed_slots = 2 * (self.size + len(keys))
        if needed_slots > len(self._table[0]):
            old_keys = self.get_keys()
            self._table, self.size = _allocate_table(1 << needed_slots.bit_length()), 0
            _, self.size = self._look_up(old_keys, add=True)
        indices, self.size = self._look_up(keys, add=True)
        return indices

    def find(self, keys: NDArray[np.int64]) -> NDArray[np.int32]:
        """The keys' indices, or `UNKNOWN`."""
        return self._look_up(keys, add=False)[0]
