"""Immutable runs of documents, of which a collection is made."""

import collections
import dataclasses
import functools
import itertools
import threading
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from paravec_jax.data.inputs import Text, parse_integer_id
from paravec_jax.data.reader import DocumentId
from paravec_jax.runtime.spool import concatenate_blocks
from paravec_jax.search.cosine import Vectors, compute_norms, iterate_row_blocks
from paravec_jax.search.term_index import TermIndex
from paravec_jax.text.spelled import SpelledTokens

type Rows = NDArray[np.int64]
type Tags = Sequence[DocumentId]


class LazyTermIndex:
    """Builds its index at the first use, so that a model that never searches does not wait."""

    def __init__(self, source: SpelledTokens | TermIndex) -> None:
        self._source, self._lock = source, threading.Lock()

    def get_index(self) -> TermIndex:
        with self._lock:
            if isinstance(self._source, SpelledTokens):
                self._source = TermIndex.from_texts(self._source)
            return self._source

    def __reduce__(self) -> tuple[type[Self], tuple[TermIndex]]:
        """A pickle has the hashes, and not the texts' tokens."""
        return type(self), (self.get_index(),)


@dataclasses.dataclass(frozen=True, eq=False)
class Documents:
    """Columns with a row for each document. One that is None is not kept."""

    ids: Sequence[DocumentId]
    vectors: Vectors
    terms: LazyTermIndex | None = None
    texts: Sequence[Text] | None = None
    tags: Sequence[Tags] | None = None

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """Omits the cached properties."""
        return type(self), (self.ids, self.vectors, self.terms, self.texts, self.tags)

    @property
    def term_index(self) -> TermIndex:
        assert self.terms is not None
        return self.terms.get_index()

    @functools.cached_property
    def total_length(self) -> int:
        return int(self.term_index.lengths.sum(dtype=np.int64))

    @functools.cached_property
    def norms(self) -> Vectors:
        return compute_norms(self.vectors)

    @functools.cached_property
    def _row_by_id(self) -> dict[str, int]:
        return dict(zip(map(str, self.ids), itertools.count()))

    @functools.cached_property
    def rows_by_tag(self) -> dict[str, list[int]]:
        rows = collections.defaultdict(list)
        for row, tags in enumerate(self.tags or ()):
            for tag in tags:
                rows[str(tag)].append(row)
        return dict(rows)

    def find_row(self, key: str) -> int | None:
        """The row of the id that prints as `key`."""
        if not isinstance(self.ids, range):
            return self._row_by_id.get(key)
        number = parse_integer_id(key)
        return self.ids.index(number) if isinstance(number, int) and number in self.ids else None


class Segment(NamedTuple):
    """Documents, less the ascending `removed_rows`."""

    documents: Documents
    removed_rows: Rows = np.empty(0, np.int64)

    @property
    def size(self) -> int:
        return len(self.documents.ids) - len(self.removed_rows)

    def find_row(self, key: str) -> int | None:
        """The row of the id that prints as `key`, unless it was removed."""
        if (row := self.documents.find_row(key)) is None:
            return None
        position = np.searchsorted(self.removed_rows, row)
        return None if row in self.removed_rows[position : position + 1] else row

    def remove_rows(self, rows: Rows) -> "Segment":
        """Without some more `rows`, which ascend."""
        positions = np.searchsorted(self.removed_rows, rows)
        return self._replace(removed_rows=np.insert(self.removed_rows, positions, rows))

    def compute_kept_mask(self) -> NDArray[np.bool_]:
        is_kept = np.ones(len(self.documents.ids), bool)
        is_kept[self.removed_rows] = False
        return is_kept


def merge_segments(segments: Sequence[Segment]) -> Documents:
    """The remaining documents in order, with nothing of the removed ones."""
    parts = [segment.documents for segment in segments]
    if len(parts) == 1 and not len(segments[0].removed_rows):
        return parts[0]
    masks = [segment.compute_kept_mask() for segment in segments]

    def merge_lists[T](lists: Sequence[Sequence[T]]) -> list[T]:
        is_kept = np.concatenate(masks).tolist()
        return list(itertools.compress(itertools.chain.from_iterable(lists), is_kept))

    ids: Sequence[DocumentId] = merge_lists([part.ids for part in parts])
    if ids == list(range(len(ids))):
        ids = range(len(ids))
    blocks = (
        block[is_kept]
        for part, mask in zip(parts, masks, strict=True)
        for block, is_kept in zip(*map(iterate_row_blocks, (part.vectors, mask)), strict=True)
    )
    vectors = concatenate_blocks(blocks).reshape(-1, parts[0].vectors.shape[1])
    terms = texts = tags = None
    if parts[0].terms is not None:
        terms = LazyTermIndex(TermIndex.merge([part.term_index for part in parts], masks))
    if parts[0].texts is not None:
        texts = merge_lists([part.texts or () for part in parts])
    if any(part.tags for part in parts):
        tags = merge_lists([part.tags or [()] * len(part.ids) for part in parts])
    return Documents(ids, vectors, terms, texts, tags)
