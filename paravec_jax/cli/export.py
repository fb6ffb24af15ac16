"""`paravec export`."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from absl import flags

import paravec_jax
from paravec_jax.cli import shared
from paravec_jax.cli.output_guard import check_outputs
from paravec_jax.data.reader import Document, DocumentId
from paravec_jax.errors import ParavecError
from paravec_jax.export.rows import excerpt
from paravec_jax.export.writing import (
    SHOW_TEXTS,
    WRITERS,
    find_writer,
    list_output_paths,
    write_vectors,
)

if TYPE_CHECKING:
    from paravec_jax.cli.shared import SearchableModel

_MODEL_FORMAT = "model"
_RELATIVE_TOLERANCE = 0.02  # between a stored vector and the same text's, inferred again


def define(values: flags.FlagValues) -> None:
    shared.define_output_flags(values, [*WRITERS, f"{_MODEL_FORMAT} (a copy of the model)"])
    flags.DEFINE_bool("words", False, "Write the words' vectors instead.", flag_values=values)
    help_text = f"Keep the documents in --format {_MODEL_FORMAT}. Default: False."
    flags.DEFINE_bool("documents", False, help_text, flag_values=values)
    shared.define_size_flags(values)
    shared.define_data_flags(values, has_labels=True, is_required=False)


def _match_documents(values: flags.FlagValues, model: "SearchableModel") -> list[Document]:
    """The document of --data for each stored id, with an excerpt as its text.

    A row index does not identify a text. So where either side has only indices as ids, each text's
    vector is inferred again and compared with the stored one.
    """
    row_by_id = {str(document_id): row for row, document_id in enumerate(model.ids_)}
    reader = shared.open_data(values, model.columns_, labels=None)
    documents = (d for d in shared.assign_default_ids(reader) if str(d.id) in row_by_id)
    matches: dict[int, Document] = {}
    pending = collections.deque[int]()

    def record_match(document: Document) -> int:
        if (row := row_by_id[str(document.id)]) in matches:
            raise ParavecError(f"{values.data} repeats the id {document.id!r}. Make ids unique.")
        matches[row] = document._replace(text=excerpt(document.text))
        return row

    has_index_ids = isinstance(model.ids_, range) and not model.converted_
    texts = shared.iterate_texts(documents, pending, record_match)
    for vectors in model.transform_blocks(t for t in texts if has_index_ids or not reader.has_ids):
        rows = [pending.popleft() for _ in vectors]
        errors = np.linalg.norm(vectors - model.vectors_[rows], axis=1)
        norms = np.linalg.norm(vectors, axis=1)  # 0 for an unknown text, which cannot be compared
        for index in np.flatnonzero((errors > _RELATIVE_TOLERANCE * norms) & (norms > 0)):
            raise ParavecError(
                f"Document {matches[rows[index]].id!r} of {values.data} is not the stored document "
                "with that id. Pass the training data in its original order, or use paravec embed."
            )
    if missing_ids := [name for name, row in row_by_id.items() if row not in matches]:
        raise ParavecError(
            f"{values.data} has no document with the id {missing_ids[0]!r}. Pass the training "
            "data, or use paravec embed."
        )
    return [matches[row] for row in range(len(row_by_id))]


def _copy_model(values: flags.FlagValues, model_directory: str) -> None:
    if Path(values.out).resolve() == Path(model_directory).resolve():
        raise ParavecError(
            f"--out would drop the documents or the precision of {model_directory}. Choose another."
        )
    model = shared.load_model(values, model_directory)
    keywords = shared.get_size_keywords(values, isinstance(model, paravec_jax.DANClassifier))
    model.save(values.out, values.documents, **keywords)


def run(values: flags.FlagValues, model_directory: str) -> None:
    is_model_copy = values.format == _MODEL_FORMAT
    if sum(map(bool, (values.words, values.data, is_model_copy))) > 1:
        raise ParavecError(f"Pass at most one of --words, --data and --format {_MODEL_FORMAT}.")
    if not values.data:
        shared.check_no_read_flags(values)
    if is_model_copy:
        _copy_model(values, model_directory)
        return
    for name in ("documents", "precision", "max_features"):
        if values[name].present:
            raise ParavecError(f"--{name} applies only to --format {_MODEL_FORMAT}. Remove it.")
    check_outputs(values, list_output_paths(values.out, values.format), model_directory)
    model: SearchableModel
    ids: Sequence[DocumentId]
    if values.words:
        model = shared.load_word_model(values, model_directory)
        ids, vectors = model.words_and_vectors()
    else:
        model = shared.load_model(values, model_directory)
        ids, vectors = model.ids_, model.vectors_
    if not ids:
        raise ParavecError(f"{model_directory} contains no documents. Use paravec embed.")
    texts = labels = None
    if values.data:
        _, texts, labels = zip(*_match_documents(values, model), strict=True)
    elif not values.words and find_writer(values.out, values.format) in SHOW_TEXTS:
        texts = tuple(shared.list_excerpts(model, ids)) or None
        tags = tuple(", ".join(map(str, model.get_tags(document_id))) for document_id in ids)
        labels = tags if any(tags) else None
    write_vectors(values.out, vectors, ids, format=values.format, texts=texts, labels=labels)
