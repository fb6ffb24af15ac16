"""Finds and counts n-grams.

An n-gram's key is the id of its first n - 1 words beside the id of its last word. So keys never
collide, and an n-gram is looked at only if both its parts were frequent enough to have ids.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from paravec_jax.text.corpus import Corpus
from paravec_jax.text.index import UNKNOWN

MAX_CANDIDATES = 8_000_000


def make_keys(prefixes: NDArray[np.int32], words: Corpus) -> NDArray[np.int64]:
    """The key of the n-gram that ends at each token, from the ids of the (n - 1)-grams that do.

    Where there is none, the key is negative.
    """
    keys = np.empty(len(prefixes) + 1, np.int64)
    np.left_shift(prefixes, 32, out=keys[1:], dtype=np.int64)
    keys[words.offsets] = UNKNOWN
    return np.bitwise_or(keys[:-1], words.ids, out=keys[:-1])


def split_key(key: int) -> tuple[int, int]:
    """The ids of an n-gram's first words and of its last."""
    return key >> 32, key & 0xFFFFFFFF


def split_keys(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    """`split_key` of many, as two rows."""
    return np.stack([keys >> 32, keys & 0xFFFFFFFF])


KeyCounts = tuple[NDArray[np.int64], NDArray[np.int64]]


def count_keys(keys: NDArray[np.int64]) -> KeyCounts:
    """The distinct keys, in order, and their counts."""
    return np.unique(keys[keys >= 0], return_counts=True)


def _sum_counts(all_counts: list[KeyCounts]) -> KeyCounts:
    keys, counts = map(np.concatenate, zip(*all_counts, strict=True))
    order = np.argsort(keys, kind="stable")  # which merges sorted runs in linear time
    keys, counts = keys[order], counts[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=UNKNOWN))
    return keys[firsts], np.add.reduceat(counts, firsts)


def merge_counts(all_counts: Iterable[KeyCounts]) -> KeyCounts:
    """Sums counts in bounded memory: past `MAX_CANDIDATES` keys, the rarest are dropped."""
    pending: list[KeyCounts] = []
    for key_counts in all_counts:
        pending.append(key_counts)
        if sum(len(keys) for keys, _ in pending) > 1.5 * MAX_CANDIDATES:
            keys, counts = _sum_counts(pending)
            if len(keys) > MAX_CANDIDATES:
                keep = counts > np.partition(counts, -MAX_CANDIDATES)[-MAX_CANDIDATES]
                keys, counts = keys[keep], counts[keep]
            pending = [(keys, counts)]
    return _sum_counts(pending)
