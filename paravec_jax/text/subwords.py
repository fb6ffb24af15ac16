"""Character n-grams (Bojanowski et al. 2017), by their 64-bit hashes."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from paravec_jax.runtime.native import njit
from paravec_jax.text.corpus import Corpus, compute_offsets
from paravec_jax.text.index import UNKNOWN
from paravec_jax.text.tokenizer import is_word, remove_accents

type NgramRange = tuple[int, int]


class Subwords(NamedTuple):
    """Word i has the subwords `keys[offsets[i] : offsets[i + 1]]`."""

    keys: NDArray[np.int64]
    offsets: NDArray[np.int64]


@njit(nogil=True)
def _hash_ngrams(
    codes: np.ndarray, bounds: np.ndarray, shortest: int, longest: int, out: tuple[np.ndarray, ...]
) -> None:
    keys, offsets = out
    count = 0
    for word in range(len(bounds) - 1):
        first, stop = bounds[word], bounds[word + 1]
        for start in range(first, stop):
            key = np.uint64(0xCBF29CE484222325)
            for end in range(start, stop if start == first else min(stop, start + longest)):
                key = (key ^ (key >> np.uint64(32)) ^ codes[end]) * np.uint64(0x9E3779B97F4A7C15)
                length = end + 1 - start
                if shortest <= length <= longest or length == stop - first:
                    keys[count] = key
                    count += 1
        offsets[word + 1] = count


def hash_subwords(words: Sequence[str], ngram_range: NgramRange | None) -> Subwords:
    """Each word as "<word>" without accents, and the n-grams of that. Punctuation has none.

    Saved models hold these hashes, so a change needs a new format version.
    """
    marked = [f"<{remove_accents(word)}>" if is_word(word) else "" for word in words]
    codes = np.frombuffer("".join(marked).encode("utf-32-le", "surrogatepass"), np.uint32)
    bounds = compute_offsets(np.fromiter(map(len, marked), np.int64, len(marked)))
    shortest, longest = ngram_range or (1, 0)
    keys = np.empty(len(codes) * (longest + 1 - shortest) + len(words), np.int64)
    offsets = np.zeros_like(bounds)
    _hash_ngrams(codes, bounds, shortest, longest, (keys, offsets))
    return Subwords(keys[: offsets[-1]], offsets)


@dataclasses.dataclass(frozen=True, eq=False)
class SubwordVocabulary:
    """The subwords that a model knows. An id indexes the ascending `keys`, and their `counts`."""

    ngram_range: NgramRange | None
    keys: NDArray[np.int64]
    counts: NDArray[np.int64]

    @classmethod
    def from_words(
        cls,
        words: Sequence[str],
        word_counts: np.ndarray,
        ngram_range: NgramRange | None,
        min_count: int,
        limit: int,
    ) -> Self:
        """Up to `limit` of the subwords that occur `min_count` times, and at least twice."""
        keys, offsets = hash_subwords(words, ngram_range)
        keys, indices = np.unique(keys, return_inverse=True)
        counts = np.bincount(indices, np.repeat(word_counts, np.diff(offsets))).astype(np.int64)
        most_frequent = np.sort(np.argsort(-counts, kind="stable")[:limit])
        kept = most_frequent[counts[most_frequent] >= max(2, min_count)]
        return cls(ngram_range, keys[kept], counts[kept])

    def __len__(self) -> int:
        return len(self.keys)

    def find_ids(self, subwords: Subwords) -> Corpus:
        """The id of each subword, or `UNKNOWN`, with a document for each word."""
        ids = np.searchsorted(self.keys, subwords.keys).astype(np.int32)
        is_known = ids < len(self.keys)
        is_known[is_known] = self.keys[ids[is_known]] == subwords.keys[is_known]
        ids[~is_known] = UNKNOWN
        return Corpus(ids, subwords.offsets)

    def split_words(self, words: Sequence[str]) -> Corpus:
        """The known subwords of each word, for `Corpus.expand_ids`."""
        return self.find_ids(hash_subwords(words, self.ngram_range)).drop_unknown()
