"""Keeps an estimator's documents: adds, removes, looks up, saves and restores them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from paravec_jax.data import inputs
from paravec_jax.data.reader import DocumentId
from paravec_jax.errors import ParavecError
from paravec_jax.estimators.base import BLOCK_CHARACTERS, EncodedTexts
from paravec_jax.estimators.locks import get_locks
from paravec_jax.estimators.saving import SavingMixin
from paravec_jax.runtime.spool import concatenate_blocks
from paravec_jax.search.collection import Collection
from paravec_jax.search.cosine import Vectors, normalize_rows
from paravec_jax.search.segments import Documents, LazyTermIndex, Tags
from paravec_jax.search.term_index import TermIndex
from paravec_jax.storage.documents import decode_collection, encode_collection
from paravec_jax.storage.files import PathLike
from paravec_jax.storage.models import SavedModel
from paravec_jax.storage.quantization import Precision
from paravec_jax.text.tokenizer import hash_tokens, is_word
from paravec_jax.text.vocabulary import is_erased


def list_ids(ids: object, name: str) -> list[object]:
    """The values of a collection of ids, in which order does not matter."""
    return inputs.list_values(list(ids) if isinstance(ids, set | frozenset) else ids, name)


def validate_columns(
    text_count: int, ids: object = None, tags: object = None
) -> tuple[Sequence[DocumentId], Sequence[Tags] | None]:
    """The `ids` and `tags` that `fit` received. Call it after the texts have been read."""
    document_tags = None if tags is None else inputs.validate_tags(tags, text_count)
    document_ids = range(text_count) if ids is None else inputs.validate_ids(ids)
    inputs.check_length(document_ids, "ids", text_count)
    return document_ids, document_tags


class DocumentMixin(SavingMixin):
    """For any estimator that embeds texts.

    A subclass defines `_embed_block`, `_get_width` and `_encode_model`. It calls `_set_documents`
    when it is fitted, and `_restore_documents` when it is loaded.

    A change replaces `_collection`, which is immutable, so a reader takes no lock.
    """

    _collection: Collection
    _erasable_words: NDArray[np.bool_]  # those that the model learned from its documents alone

    def _embed_block(self, block: EncodedTexts) -> Vectors:
        """A vector for each text, which is zero if nothing of it is known. Runs on any thread."""
        raise NotImplementedError

    def _get_block_characters(self) -> int:
        """The size of the blocks that `_embed_block` receives."""
        return BLOCK_CHARACTERS

    def _map_blocks[Result](
        self, function: Callable[[EncodedTexts], Result], texts: object
    ) -> Iterator[Result]:
        self._check_fitted()
        return self._map_texts(function, texts, self._get_block_characters())

    def _warn_of_zero_vectors(self, blocks: Iterable[Vectors]) -> Iterator[Vectors]:
        unknown_count = text_count = 0
        for vectors in blocks:
            unknown_count += len(vectors) - int(np.count_nonzero(vectors.any(axis=1)))
            text_count += len(vectors)
            yield vectors
        self._warn_of_unknown(unknown_count, text_count, "the zero vector")

    def transform_blocks(self, texts: object) -> Iterator[Vectors]:
        """`transform` for a stream of any length: the vectors, a block of rows at a time."""
        return self._warn_of_zero_vectors(self._map_blocks(self._embed_block, texts))

    def _set_documents(self, documents: Documents, is_inherited: np.ndarray | bool = False) -> None:
        """Stores the training texts, of which a process other than the first has none.

        `is_inherited` marks the words that the model knew before those texts.
        """
        collection = Collection.from_documents(documents)
        self._collection = collection if len(documents.vectors) else collection.make_empty()
        is_indexed = self._collection.has_terms and bool(len(self._collection))
        self._erasable_words = np.full(len(self.vocabulary_.words), is_indexed) & np.invert(
            is_inherited
        )

    def _get_collection(self) -> Collection:
        self._check_fitted()
        return self._collection

    @property
    def ids_(self) -> Sequence[DocumentId]:
        """The documents' ids, in the order in which they were fitted or added."""
        return self._get_collection().merged.ids

    @property
    def vectors_(self) -> Vectors:
        """The documents' vectors, in the order of `ids_`."""
        return self._get_collection().merged.vectors

    def add(
        self, texts: object, ids: object = None, *, tags: object = None, overwrite: bool = False
    ) -> Self:
        """Makes more documents searchable. The model and the other documents do not change.

        With `overwrite`, a document replaces the stored one with its id, tags and text included.
        """
        collection = self._get_collection()
        if ids is None:
            if overwrite:
                raise ParavecError("overwrite=True replaces documents by id. Pass their ids.")
            collection.allocate_ids(0)  # raises before the texts are read
        indexes: list[TermIndex] = []
        stored_texts = list[inputs.Text]() if collection.has_texts else None

        if stored_texts is not None:
            texts = self._observe_texts(texts, stored_texts.extend)

        def process_block(block: EncodedTexts) -> tuple[Vectors, list[TermIndex]]:
            own = [TermIndex.from_texts(block.get_spelled_tokens())] if collection.has_terms else []
            return self._embed_block(block), own

        def iterate_vectors() -> Iterator[Vectors]:
            for vectors, own_indexes in self._map_blocks(process_block, texts):
                indexes.extend(own_indexes)
                yield vectors

        blocks = self._warn_of_zero_vectors(iterate_vectors())
        vectors = concatenate_blocks(blocks).reshape(-1, collection.width)
        new_ids = None if ids is None else inputs.validate_ids(ids)
        inputs.check_length(vectors if new_ids is None else new_ids, "ids", len(vectors))
        new_tags = None if tags is None else inputs.validate_tags(tags, len(vectors))
        if not len(vectors):
            return self
        terms = LazyTermIndex(TermIndex.merge(indexes)) if indexes else None
        with get_locks(self).change:
            new_ids = new_ids or self._collection.allocate_ids(len(vectors))
            documents = Documents(new_ids, vectors, terms, stored_texts, new_tags)
            self._collection = self._collection.add(documents, overwrite)
        return self

    def remove_documents(self, ids: object) -> Self:
        """Removes documents, or none if an id is unknown. The next `save` leaves them out."""
        removed_ids = list_ids(ids, "ids")
        with get_locks(self).change:
            self._collection = self._get_collection().remove(removed_ids)
        return self

    def vector_of(self, id: object) -> Vectors:
        """The stored vector of a document."""
        documents, row = self._get_collection().get_document(id)
        return np.array(documents.vectors[row])

    def get_text(self, document_id: object) -> inputs.Text:
        """The text of a document, as it was passed."""
        documents, row = self._get_collection().get_document(document_id)
        if documents.texts is None:
            raise ParavecError(
                "This model keeps no texts. Train one with store_texts=True (--store_texts)."
            )
        return documents.texts[row][:]

    def get_tags(self, document_id: object) -> list[DocumentId]:
        """The tags of a document."""
        documents, row = self._get_collection().get_document(document_id)
        return list(documents.tags[row]) if documents.tags else []

    def get_tag_vector(self, tag: object) -> Vectors:
        """The mean direction of the documents that now have `tag`, at length 1."""
        vectors = self._get_collection().select_tagged_vectors(tag)
        if not len(vectors):
            raise ParavecError(f"No document has the tag {tag!r}. Pass tags to fit or add.")
        return normalize_rows(normalize_rows(vectors).mean(axis=0))

    def _find_orphaned_words(self, collection: Collection) -> list[int]:
        """The ids of the words that only removed documents had."""
        if not (collection.has_removals and self._erasable_words.any()):
            return []
        words = self.vocabulary_.words
        spans = collection.merged.term_index.find_postings(hash_tokens(words))
        absent_ids = np.flatnonzero(self._erasable_words & (spans[:, 0] == spans[:, 1])).tolist()
        return [i for i in absent_ids if is_word(words[i]) and not is_erased(words[i])]

    def _encode_model(self, erased_ids: Sequence[int]) -> SavedModel:
        """The subclass's own state, without what would spell the words `erased_ids`."""
        raise NotImplementedError

    def save(
        self, folder: PathLike, documents: bool = True, *, precision: Precision = "float32"
    ) -> None:
        """Saves the model in a directory that is new, is empty, or holds a model to be replaced.

        Without its `documents` it still embeds texts, and can be given others with `add`. The
        saved model does not know the words that only removed documents had. `precision="int8"`
        rounds the matrices to 8 bits, and compresses the files.
        """
        with get_locks(self).save:
            collection = self._get_collection()
            metadata, lists, arrays = encode_collection(
                collection if documents else collection.make_empty()
            )
            arrays["erasable_words"] = self._erasable_words & bool(documents)
            erased_ids = self._find_orphaned_words(collection)
            own = self._encode_model(erased_ids)
            saved = SavedModel(metadata | own.metadata, lists | own.lists, arrays | own.arrays)
            self._save(folder, saved, erased_ids, precision=precision)

    def _restore_documents(self, saved: SavedModel) -> None:
        self._collection = decode_collection(saved)
        none_erasable = np.zeros(len(self.vocabulary_.words), bool)
        self._erasable_words = saved.arrays.get("erasable_words", none_erasable)
