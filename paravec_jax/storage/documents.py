"""A collection of documents in a saved model."""

import dataclasses

from paravec_jax.search.collection import Collection
from paravec_jax.search.segments import Documents, LazyTermIndex
from paravec_jax.search.term_index import TermIndex
from paravec_jax.storage.arrays import ArrayTree
from paravec_jax.storage.models import SavedModel


def encode_collection(collection: Collection) -> SavedModel:
    """The remaining documents, with no trace of those that were removed."""
    documents = collection.merged
    arrays: ArrayTree = {"vectors": documents.vectors}
    if documents.terms:
        arrays["terms"] = dict(vars(documents.term_index))
    ids = None if isinstance(documents.ids, range) else documents.ids
    return SavedModel(
        {"documents": len(collection), "next_id": collection.next_id},
        {"ids": ids, "texts": documents.texts, "tags": documents.tags},
        arrays,
    )


def decode_collection(saved: SavedModel) -> Collection:
    """The inverse of `encode_collection`. Format 1 has only ids and vectors."""
    metadata, lists, arrays = saved
    terms = LazyTermIndex(TermIndex(**arrays["terms"])) if "terms" in arrays else None
    ids = lists["ids"] or range(len(arrays["vectors"]))
    collection = Collection.from_documents(
        Documents(ids, arrays["vectors"], terms, lists.get("texts"), lists.get("tags"))
    )
    return dataclasses.replace(collection, next_id=metadata.get("next_id", collection.next_id))
