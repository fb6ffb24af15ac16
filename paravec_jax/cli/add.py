"""`paravec add`."""

import sys

from absl import flags

from paravec_jax.cli import shared
from paravec_jax.data.inputs import parse_integer_id
from paravec_jax.data.reader import Document


def define(values: flags.FlagValues) -> None:
    shared.define_data_flags(values, has_labels=True)
    shared.define_tags_flag(values)
    help_text = "Replace the stored documents that have the same ids."
    flags.DEFINE_bool("overwrite", False, help_text, flag_values=values)
    shared.define_thread_flag(values)


def _parse_id(document: Document) -> Document:
    """A CSV file stores an integer id as a string."""
    is_string = isinstance(document.id, str)
    return document._replace(id=parse_integer_id(str(document.id))) if is_string else document


def run(values: flags.FlagValues, model_directory: str) -> None:
    with shared.edit_model(values, model_directory) as model:
        previous_count = len(model.ids_)
        documents = iter(shared.open_data(values, model.columns_, labels=values.tags))
        if previous_count and all(isinstance(document_id, int) for document_id in model.ids_):
            documents = map(_parse_id, documents)
        texts, ids, tags = shared.split_documents(documents, values.tags)
        model.add(texts, ids, tags=tags, overwrite=values.overwrite)
    added_count = len(model.ids_) - previous_count
    replaced = f", and replaced {len(ids) - added_count:,}" if ids and values.overwrite else ""
    print(f"Added {added_count:,} documents to {previous_count:,}{replaced}", file=sys.stderr)
