"""BM25 (Robertson and Zaragoza 2009), divided by the score that the query would get as a document.

The statistics are those of the collection at the time of the query, without removed documents.
A code, such as an order number, identifies a document of any length, so its k1 is 0.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from paravec_jax.runtime.native import njit
from paravec_jax.search.segments import Rows, Segment
from paravec_jax.search.term_index import TermIndex
from paravec_jax.search.terms import QueryTerms

K1, B = 2.0, 0.9


@njit(nogil=True)
def _count_removed(rows: np.ndarray, spans: np.ndarray, removed_rows: np.ndarray) -> np.ndarray:
    """The number of `removed_rows` in each span of `rows`."""
    counts = np.zeros(len(spans), np.int64)
    for term in range(len(spans)):
        position, stop = spans[term]
        index = 0
        while position < stop and index < len(removed_rows):
            if rows[position] < removed_rows[index]:
                position = _gallop(rows, position, stop, removed_rows[index])
            elif rows[position] > removed_rows[index]:
                index = _gallop(removed_rows, index, len(removed_rows), rows[position])
            else:
                counts[term] += 1
                position += 1
    return counts


@njit(inline="always")
def _gallop(values: np.ndarray, start: int, stop: int, target: int) -> int:
    """The first position from `start` with `target` or more, by exponential search."""
    step = 1
    while start + step < stop and values[start + step] < target:
        start += step
        step *= 2
    stop = min(start + step, stop)
    while start < stop:
        middle = (start + stop) // 2
        if values[middle] < target:
            start = middle + 1
        else:
            stop = middle
    return start


@njit(nogil=True, error_model="numpy")
def _sum_scores(
    index: tuple[np.ndarray, np.ndarray, np.ndarray],
    spans: np.ndarray,
    weights: np.ndarray,
    k1: np.ndarray,
    mean_length: float,
    selected_rows: np.ndarray,
    scores_all: bool,
) -> np.ndarray:
    rows, counts, lengths = index
    scores = np.zeros(len(lengths) if scores_all else len(selected_rows), np.float32)
    for term in range(len(spans)):
        position, stop = spans[term]
        weight = np.float32(weights[term])
        constant, slope = np.float32(k1[term] * (1 - B)), np.float32(k1[term] * B / mean_length)
        for n in range(stop - position if scores_all else len(selected_rows)):
            if scores_all:
                entry = position + n
                output = np.int64(rows[entry])
            else:
                entry = position = _gallop(rows, position, stop, selected_rows[n])
                output = np.int64(n)
                if position == stop or rows[position] != selected_rows[n]:
                    continue
            count, length = np.float32(counts[entry]), np.float32(lengths[rows[entry]])
            scores[output] += weight * count / (count + constant + slope * length)
    return scores


class SegmentQuery(NamedTuple):
    """A query's terms in one segment. A term adds at most its weight to a document's score."""

    term_index: TermIndex
    spans: NDArray[np.int64]
    weights: NDArray[np.float64]
    k1: NDArray[np.float64]
    mean_length: float

    def select_terms(self, terms: np.ndarray) -> "SegmentQuery":
        return self._replace(
            spans=self.spans[terms], weights=self.weights[terms], k1=self.k1[terms]
        )

    def compute_scores(self, rows: Rows | None = None) -> NDArray[np.float32]:
        """The scores of the ascending `rows`, or else of all rows."""
        arrays = self.term_index.rows, self.term_index.counts, self.term_index.lengths
        selected_rows = np.empty(0, np.int64) if rows is None else rows
        return _sum_scores(
            arrays, self.spans, self.weights, self.k1, self.mean_length, selected_rows, rows is None
        )


def weigh_query(segments: Sequence[Segment], query: QueryTerms) -> list[SegmentQuery]:
    """The query in each of a collection's `segments`."""
    indexes = [segment.documents.term_index for segment in segments]
    all_spans = [index.find_postings(query.keys) for index in indexes]
    frequencies, total_length = np.zeros(len(query.keys), np.int64), 0
    for (documents, removed_rows), index, spans in zip(segments, indexes, all_spans, strict=True):
        frequencies += spans[:, 1] - spans[:, 0]
        total_length += documents.total_length
        if len(removed_rows):
            frequencies -= _count_removed(index.rows, spans, removed_rows)
            total_length -= int(index.lengths[removed_rows].sum(dtype=np.int64))
    size = sum(segment.size for segment in segments)
    mean_length = max(total_length, 1) / size
    weights = query.weights * np.log1p((size - frequencies + 0.5) / (frequencies + 0.5))
    k1 = np.where(query.is_code, 0, K1)
    saturation = k1 * (1 - B + B * query.counts.sum() / mean_length)
    weights /= weights @ (query.counts / (query.counts + saturation))
    return [
        SegmentQuery(index, spans, weights, k1, mean_length)
        for index, spans in zip(indexes, all_spans, strict=True)
    ]
