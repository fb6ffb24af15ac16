"""The best documents of a collection, by cosine, by BM25 or by both."""

import dataclasses
import itertools
import math
import numbers
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paravec_jax.data.reader import DocumentId
from paravec_jax.errors import ParavecError, format_suggestion
from paravec_jax.search.bm25 import SegmentQuery, weigh_query
from paravec_jax.search.collection import Collection
from paravec_jax.search.cosine import (
    MAX_SCORE_COUNT,
    Vectors,
    normalize_rows,
    select_best,
    validate_result_count,
)
from paravec_jax.search.segments import Rows, Segment
from paravec_jax.search.terms import QueryTerms

type Method = Literal["hybrid", "dense", "bm25"]
type Results[Key] = list[tuple[Key, float]]  # ids or words with their scores, the best first

METHODS = "hybrid", "dense", "bm25"
COSINE_WEIGHT = 0.4  # in a hybrid score
_LONG_QUERY = 20  # words
MIN_RERANKED_SIZE = 100_000  # documents; a smaller segment is scanned
_CANDIDATE_COUNT = 2500  # at least, and 20 for each result
_MAX_SKIPPED_WEIGHT = 0.2  # of a query's weight; its most frequent terms select no candidates
_SAMPLE_STRIDE = 32


def validate_threshold(threshold: object) -> float:
    """`threshold`, if it is a valid lower bound on scores."""
    if not isinstance(threshold, numbers.Real) or math.isnan(threshold):
        raise ParavecError(f"threshold must be a number, such as 0.5; got {threshold!r}.")
    return float(threshold)


def _choose_cosine_weight(method: Method, terms: QueryTerms | None) -> float:
    """A longer query matches a smaller part of its terms, so its cosine has to shrink as well."""
    if terms is None or method == "bm25":
        return float(method == "dense")
    return COSINE_WEIGHT * (_LONG_QUERY / max(float(terms.weights.sum()), _LONG_QUERY)) ** 0.5


class _Query(NamedTuple):
    """A query in one segment."""

    vector: Vectors
    cosine_weight: float
    terms: SegmentQuery | None

    def compute_scores(self, cosines: Vectors, rows: Rows | None) -> NDArray[np.float32]:
        """A document that neither a known word nor a term relates to the query gets -inf."""
        weight = self.cosine_weight
        scores = weight * cosines.clip(-1, 1)
        if self.terms:
            bm25 = self.terms.compute_scores(rows)
            scores = scores + (1 - weight) * (np.minimum(bm25, 1) if weight else bm25)
        if weight and self.vector.any():
            return scores
        return np.where(bm25 > 0 if self.terms else False, scores, np.float32(-np.inf))


class _Hits(NamedTuple):
    rows: Rows
    scores: NDArray[np.float32]


@dataclasses.dataclass(frozen=True)
class Ranker:
    """One search of a collection. `candidate_rows` restricts it to some rows of each segment.

    Unless `is_exact`, a hybrid search of a large segment computes only some of the cosines.
    """

    collection: Collection
    k: int
    method: Method
    threshold: float = -math.inf
    candidate_rows: Sequence[Rows] | None = None
    is_exact: bool = False

    def __post_init__(self) -> None:
        validate_result_count(self.k)
        validate_threshold(self.threshold)
        if self.method not in METHODS:
            suggestion = format_suggestion(self.method, METHODS)
            raise ParavecError(f"method={self.method!r} is unknown. {suggestion}")
        if not len(self.collection):
            raise ParavecError("This model has no documents to search. Add some first.")

    def _select_hits(self, scores: NDArray[np.float32], rows: Rows | None) -> _Hits:
        best = select_best(scores, self.k, self.threshold)
        return _Hits(best if rows is None else rows[best], scores[best])

    def _compute_cosines(self, segment: Segment, vectors: Vectors, rows: Rows | None) -> Vectors:
        if self.method == "bm25":
            return np.zeros((len(vectors), 1), np.float32)
        documents, selection = segment.documents, slice(None) if rows is None else rows
        cosines = vectors @ documents.vectors[selection].T
        cosines /= documents.norms[selection]
        return cosines

    def _score_rows(self, segment: Segment, query: _Query, rows: Rows) -> _Hits:
        (cosines,) = self._compute_cosines(segment, query.vector[None], rows)
        return self._select_hits(query.compute_scores(cosines, rows), rows)

    def _rerank(self, segment: Segment, query: _Query) -> _Hits | None:
        """The best of the documents that match the query's rarer terms best.

        Gives None if those are few, and one that matches no term could beat them by its cosine.
        """
        terms, count = query.terms, max(_CANDIDATE_COUNT, 20 * self.k)
        if terms is None or not len(terms.weights):
            return None
        sizes = terms.spans[:, 1] - terms.spans[:, 0]
        order, weights = np.argsort(-sizes), terms.weights * (sizes > 0)
        is_skipped = np.cumsum(weights[order]) <= _MAX_SKIPPED_WEIGHT * weights.sum()
        is_skipped &= sizes[order] > 10 * count
        scores = terms.select_terms(order[~is_skipped]).compute_scores()
        scores[segment.removed_rows] = 0
        sample = np.sort(scores[::_SAMPLE_STRIDE])[::-1]
        lower_bound = sample[: 1 + 2 * count // _SAMPLE_STRIDE][-1]
        rows = np.flatnonzero(scores >= lower_bound if lower_bound else scores > 0)
        rows = np.sort(rows[select_best(scores[rows], count)])
        hits = self._score_rows(segment, query, rows)
        last_score = hits.scores[-1] if len(hits.rows) == self.k else self.threshold
        return hits if len(rows) == count or last_score > query.cosine_weight else None

    def _rank_segment(
        self, segment: Segment, rows: Rows | None, queries: Sequence[_Query]
    ) -> list[_Hits]:
        size, hits = len(segment.documents.ids) if rows is None else len(rows), {}
        if self.method == "hybrid" and rows is None and size >= MIN_RERANKED_SIZE:
            for index, query in enumerate(() if self.is_exact else queries):
                if reranked := self._rerank(segment, query):
                    hits[index] = reranked
        remaining = [index for index in range(len(queries)) if index not in hits]
        batch_size = max(1, min(len(remaining), MAX_SCORE_COUNT // max(size, 1)))
        for batch in itertools.batched(remaining, batch_size):
            vectors = np.stack([queries[index].vector for index in batch])
            all_cosines = self._compute_cosines(segment, vectors, rows)
            for index, cosines in zip(batch, all_cosines, strict=True):
                scores = queries[index].compute_scores(cosines, rows)
                if rows is None:
                    scores[segment.removed_rows] = -np.inf
                hits[index] = self._select_hits(scores, rows)
        return [hits[index] for index in range(len(queries))]

    def _make_queries(self, vector: Vectors, terms: QueryTerms | None) -> list[_Query]:
        segments, weight = self.collection.segments, _choose_cosine_weight(self.method, terms)
        all_terms = [None] * len(segments) if terms is None else weigh_query(segments, terms)
        return [_Query(vector, weight, own_terms) for own_terms in all_terms]

    def rank_documents(
        self, vectors: Vectors, terms: Sequence[QueryTerms] | None
    ) -> Iterator[Results[DocumentId]]:
        """The results of each query. Of documents with equal scores, the older comes first."""
        segments = self.collection.segments
        queries = map(self._make_queries, normalize_rows(vectors), terms or itertools.repeat(None))
        all_rows = self.candidate_rows or itertools.repeat(None)
        all_hits = map(self._rank_segment, segments, all_rows, zip(*queries, strict=True))
        for hits_by_segment in zip(*all_hits, strict=True):
            results = [
                (segment.documents.ids[row], score)
                for segment, hits in zip(segments, hits_by_segment, strict=True)
                for row, score in zip(hits.rows.tolist(), hits.scores.tolist(), strict=True)
            ]
            yield sorted(results, key=lambda result: -result[1])[: self.k]
