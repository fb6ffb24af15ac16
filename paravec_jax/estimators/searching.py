"""Searches an estimator's documents."""

import math
import numbers
from collections.abc import Iterator, Sequence
from typing import Literal, overload

import numpy as np
from numpy.typing import NDArray

from paravec_jax.data.reader import DocumentId
from paravec_jax.errors import ParavecError
from paravec_jax.estimators.base import EncodedTexts
from paravec_jax.estimators.documents import DocumentMixin, list_ids
from paravec_jax.search.cosine import Vectors, iterate_similar_pairs, validate_result_count
from paravec_jax.search.ranking import Method, Ranker, Results, validate_threshold
from paravec_jax.search.terms import QueryTerms, list_query_terms

_QUERY_BATCH_SIZE = 256


def _is_vector(query: object) -> bool:
    if isinstance(query, list | tuple):
        return bool(query) and isinstance(query[0], numbers.Real)
    return getattr(query, "ndim", 0) == 1 and np.asarray(query).dtype.kind in "fiu"


def _convert_query_vectors(queries: object, width: int) -> Vectors | None:
    """`queries` as a matrix, if they are vectors and not texts."""
    if isinstance(queries, list | tuple) or (
        getattr(queries, "ndim", 0) == 2 and hasattr(queries, "dtype")
    ):
        rows: Sequence[object] = queries  # type: ignore[assignment]
        if len(rows) and _is_vector(rows[0]):
            try:
                vectors = np.asarray(rows, np.float32)
            except (TypeError, ValueError) as error:
                raise ParavecError("Pass only vectors of one width, or only texts.") from error
            if vectors.shape[1] != width or not np.isfinite(vectors).all():
                raise ParavecError(
                    f"A query vector must have {width} finite values; got {vectors[0]!r:.60} of "
                    f"width {vectors.shape[1]}. Pass a vector of this model."
                )
            return vectors
    return None


class SearchMixin(DocumentMixin):
    """A search sees the collection as it was when the search was called."""

    def _embed_queries(self, block: EncodedTexts) -> Vectors:
        """`_embed_block`, for a model that treats a query as it does a document."""
        return self._embed_block(block)

    def _rank_texts(self, ranker: Ranker, queries: object) -> Iterator[Results[DocumentId]]:
        def encode_block(block: EncodedTexts) -> tuple[Vectors, list[QueryTerms] | None]:
            terms = (
                None if ranker.method == "dense" else list_query_terms(block.get_spelled_tokens())
            )
            if ranker.method == "bm25":
                return np.zeros((len(block.tokens), 1), np.float32), terms
            return self._embed_queries(block), terms

        unknown_count = text_count = 0
        for block_vectors, block_terms in self._map_blocks(encode_block, queries):
            for start in range(0, len(block_vectors), _QUERY_BATCH_SIZE):
                rows = slice(start, start + _QUERY_BATCH_SIZE)
                vectors, terms = block_vectors[rows], block_terms and block_terms[rows]
                all_results = ranker.rank_documents(vectors, terms)
                for vector, results in zip(vectors, all_results, strict=True):
                    unknown_count += not (results or vector.any() or ranker.method == "bm25")
                    text_count += 1
                    yield results
        self._warn_of_unknown(unknown_count, text_count, "no results")

    def search_stream(
        self,
        queries: object,
        k: int = 10,
        *,
        method: Method = "hybrid",
        threshold: float | None = None,
        candidate_ids: object = None,
        exact: bool = False,
    ) -> Iterator[Results[DocumentId]]:
        """`search` for each of any number of texts, in constant memory, or of some vectors."""
        collection = self._get_collection()
        vectors = _convert_query_vectors(queries, collection.width)
        if method == "bm25" and vectors is not None:
            raise ParavecError('method="bm25" matches words. Pass a text, or leave method out.')
        if method == "bm25" and not collection.has_terms:
            raise ParavecError(
                'method="bm25" needs a term index, which a model in format 1 or from gensim lacks. '
                "Train again, or save it with documents=False, load that and add the texts."
            )
        if method == "hybrid" and (vectors is not None or not collection.has_terms):
            method = "dense"
        candidate_rows = None
        if candidate_ids is not None:
            candidate_rows = collection.find_rows(list_ids(candidate_ids, "candidate_ids"))
        lower_bound = -math.inf if threshold is None else threshold
        ranker = Ranker(collection, k, method, lower_bound, candidate_rows, exact)
        if vectors is None:
            return self._rank_texts(ranker, queries)
        return ranker.rank_documents(vectors, None)

    @overload
    def search_many(
        self,
        queries: object,
        k: int = ...,
        *,
        method: Method = ...,
        threshold: float | None = ...,
        candidate_ids: object = ...,
        exact: bool = ...,
        return_coverage: Literal[False] = ...,
    ) -> list[Results[DocumentId]]: ...

    @overload
    def search_many(
        self,
        queries: object,
        k: int = ...,
        *,
        method: Method = ...,
        threshold: float | None = ...,
        candidate_ids: object = ...,
        exact: bool = ...,
        return_coverage: Literal[True],
    ) -> tuple[list[Results[DocumentId]], NDArray[np.float64]]: ...

    def search_many(
        self,
        queries: object,
        k: int = 10,
        *,
        method: Method = "hybrid",
        threshold: float | None = None,
        candidate_ids: object = None,
        exact: bool = False,
        return_coverage: bool = False,
    ) -> list[Results[DocumentId]] | tuple[list[Results[DocumentId]], NDArray[np.float64]]:
        """`search` for each of several queries, and faster than one at a time."""

        def list_results(queries: object) -> list[Results[DocumentId]]:
            stream = self.search_stream(
                queries,
                k,
                method=method,
                threshold=threshold,
                candidate_ids=candidate_ids,
                exact=exact,
            )
            return list(stream)

        if return_coverage:
            return self._call_with_coverage(list_results, queries)
        return list_results(queries)

    @overload
    def search(
        self,
        query: object,
        k: int = ...,
        *,
        method: Method = ...,
        threshold: float | None = ...,
        candidate_ids: object = ...,
        exact: bool = ...,
        return_coverage: Literal[False] = ...,
    ) -> Results[DocumentId]: ...

    @overload
    def search(
        self,
        query: object,
        k: int = ...,
        *,
        method: Method = ...,
        threshold: float | None = ...,
        candidate_ids: object = ...,
        exact: bool = ...,
        return_coverage: Literal[True],
    ) -> tuple[Results[DocumentId], float]: ...

    def search(
        self,
        query: object,
        k: int = 10,
        *,
        method: Method = "hybrid",
        threshold: float | None = None,
        candidate_ids: object = None,
        exact: bool = False,
        return_coverage: bool = False,
    ) -> Results[DocumentId] | tuple[Results[DocumentId], float]:
        """The `k` best documents for a text or a vector, as (id, score), the best first.

        "dense" scores by cosine. "bm25" divides BM25 by the query's score against itself. "hybrid"
        is `0.4 * cosine + 0.6 * min(bm25, 1)`, with less of the cosine past 20 words, and that
        alone for a vector or without a term index. Scores under `threshold`, and ids outside
        `candidate_ids`, are left out. `return_coverage` also gives `compute_coverage` of the query.
        From 100,000 documents, "hybrid" reranks the best matches by BM25, unless `exact`.
        """
        (results,) = self.search_many(
            [query], k, method=method, threshold=threshold, candidate_ids=candidate_ids, exact=exact
        )
        if return_coverage:
            return results, self.compute_coverage([query]).item()
        return results

    def neighbours(
        self,
        id: object,
        k: int = 10,
        *,
        threshold: float | None = None,
        candidate_ids: object = None,
    ) -> Results[DocumentId]:
        """The `k` other documents nearest to a stored one, by cosine."""
        vector, count = self.vector_of(id), validate_result_count(k) + 1
        results = self.search(vector, count, threshold=threshold, candidate_ids=candidate_ids)
        return [result for result in results if str(result[0]) != str(id)][:k]

    def find_near_duplicates(
        self, threshold: float = 0.95
    ) -> list[tuple[DocumentId, DocumentId, float]]:
        """Each (id, later id, cosine) with a cosine of `threshold` or more, the nearest first."""
        documents = self._get_collection().merged
        pairs = iterate_similar_pairs(documents.vectors, validate_threshold(threshold))
        return [
            (documents.ids[first], documents.ids[second], cosine)
            for first, second, cosine in sorted(pairs, key=lambda pair: (-pair[2], pair))
        ]
