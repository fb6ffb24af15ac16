"""The documents that a model searches: a log-structured merge of immutable segments.

A change returns a new collection that shares the old one's segments. So it takes amortized time in
proportion to the change, and a search or a save that holds the old one needs no lock.
"""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from paravec_jax.data.reader import DocumentId
from paravec_jax.errors import ParavecError
from paravec_jax.search.cosine import Vectors
from paravec_jax.search.segments import Documents, LazyTermIndex, Rows, Segment, merge_segments
from paravec_jax.text.spelled import NO_TEXTS

_MIN_SIZE_RATIO = 4  # of a segment to the next, which bounds their number by a logarithm


@dataclasses.dataclass(frozen=True, eq=False)
class Collection:
    """It has at least one segment, which may be empty.

    `next_id` is the id of a document that is added without one, or None if the user chose the ids.
    """

    segments: tuple[Segment, ...]
    next_id: int | None
    has_removals: bool = False

    @classmethod
    def from_documents(cls, documents: Documents) -> Self:
        """A collection of one segment."""
        ids = documents.ids
        return cls((Segment(documents),), len(ids) if isinstance(ids, range) else None)

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """A pickle has none of the removed documents."""
        return type(self), ((Segment(self.merged),), self.next_id, self.has_removals)

    def __len__(self) -> int:
        return sum(segment.size for segment in self.segments)

    @property
    def has_terms(self) -> bool:
        return self.segments[0].documents.terms is not None

    @property
    def has_texts(self) -> bool:
        return self.segments[0].documents.texts is not None

    @property
    def width(self) -> int:
        return self.segments[0].documents.vectors.shape[1]

    @functools.cached_property
    def merged(self) -> Documents:
        """All documents in the order in which they were added. After a change it is a copy."""
        return merge_segments(self.segments)

    def make_empty(self) -> "Collection":
        """A collection with no document. It indexes terms, even if this one does not."""
        documents = self.segments[0].documents
        terms = LazyTermIndex(NO_TEXTS)
        texts = None if documents.texts is None else ()
        return Collection.from_documents(Documents(range(0), documents.vectors[:0], terms, texts))

    def _find(self, document_id: object) -> tuple[int, int] | None:
        """7 and "7" are one id, since the command line and CSV files have only strings."""
        key = str(document_id)
        for index, segment in enumerate(self.segments):
            if (row := segment.find_row(key)) is not None:
                return index, row
        return None

    def _locate(self, document_id: object) -> tuple[int, int]:
        if location := self._find(document_id):
            return location
        raise ParavecError(f"No document has the id {document_id!r}. The model's ids_ lists them.")

    def get_document(self, document_id: object) -> tuple[Documents, int]:
        """The columns that have a document, and its row in them."""
        index, row = self._locate(document_id)
        return self.segments[index].documents, row

    def find_rows(self, ids: Iterable[object]) -> list[Rows]:
        """For each segment, the ascending and distinct rows of `ids`, all of which must exist."""
        rows: list[list[int]] = [[] for _ in self.segments]
        for index, row in map(self._locate, ids):
            rows[index].append(row)
        return [np.unique(np.array(own, np.int64)) for own in rows]

    def select_tagged_vectors(self, tag: object) -> Vectors:
        """The vectors of the documents that have `tag`."""
        blocks = []
        for documents, removed_rows in self.segments:
            rows = np.array(documents.rows_by_tag.get(str(tag), ()), np.int64)
            blocks.append(documents.vectors[np.setdiff1d(rows, removed_rows)])
        return np.concatenate(blocks)

    def remove(self, ids: Iterable[object]) -> "Collection":
        """Without the documents with `ids`. A segment that is half removed is rewritten."""
        segments = []
        for segment, rows in zip(self.segments, self.find_rows(ids), strict=True):
            if len(rows):
                segment = segment.remove_rows(rows)
            is_sparse = len(segment.removed_rows) > segment.size
            segments.append(Segment(merge_segments([segment])) if is_sparse else segment)
        kept = tuple([segment for segment in segments if segment.size] or segments[:1])
        has_removals = self.has_removals or sum(segment.size for segment in kept) < len(self)
        return Collection(kept, self.next_id, has_removals)

    def allocate_ids(self, count: int) -> range:
        """Ids for documents that are added without any. Those of removed ones are not reused."""
        if self.next_id is None:
            raise ParavecError("This model's documents have ids. Pass ids for the new ones.")
        return range(self.next_id, self.next_id + count)

    def _advance_next_id(self, ids: Sequence[DocumentId]) -> int | None:
        if (start := self.next_id) is None:
            return None
        new_ids = [i for i in ids if not (isinstance(i, int) and 0 <= i < start)]
        stop = start + len(new_ids)
        return stop if new_ids == list(range(start, stop)) else None

    def add(self, documents: Documents, overwrite: bool) -> "Collection":
        """With more documents. One that overwrites another takes its id, and goes to the end."""
        ids, replaced_ids = list(documents.ids), []
        for position, location in enumerate(map(self._find, ids)):
            if location:
                ids[position] = self.segments[location[0]].documents.ids[location[1]]
                replaced_ids.append(ids[position])
        if replaced_ids and not overwrite:
            raise ParavecError(
                f"Duplicate ids: the model already has {replaced_ids[0]!r}. Make each id unique, "
                "or pass overwrite=True (--overwrite)."
            )
        remaining = self.remove(replaced_ids)
        segments = [*remaining.segments, Segment(dataclasses.replace(documents, ids=ids))]
        start, size = len(segments) - 1, len(ids)
        while start and segments[start - 1].size < _MIN_SIZE_RATIO * size:
            start -= 1
            size += segments[start].size
        merged = Segment(merge_segments(segments[start:]))
        return Collection(
            (*segments[:start], merged), self._advance_next_id(ids), remaining.has_removals
        )
