"""Flags and steps that several commands share."""

import contextlib
import dataclasses
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, MutableSequence
from typing import TYPE_CHECKING, Any

from absl import flags

import paravec_jax
from paravec_jax.data.inputs import Text, iterate_text_blocks
from paravec_jax.data.read_options import ColumnChoices, ReadOptions
from paravec_jax.data.reader import Document, DocumentId, DocumentReader
from paravec_jax.errors import ParavecError
from paravec_jax.export.rows import excerpt
from paravec_jax.options.common import CommonOptions
from paravec_jax.options.specs import OptionSpec, get_option_specs, validate_options
from paravec_jax.storage.files import lock_directory
from paravec_jax.storage.models import check_destination, read_precision
from paravec_jax.storage.quantization import PRECISIONS

if TYPE_CHECKING:
    from paravec_jax import DANClassifier, DANEncoder, ParagraphVectors

    type SearchableModel = ParagraphVectors | DANEncoder | DANClassifier

_COVERAGE_BLOCK_CHARACTERS = 2**18
_READ_FIELDS = [field for field in dataclasses.fields(ReadOptions) if "help" in field.metadata]


def define_option(values: flags.FlagValues, option: OptionSpec) -> None:
    """Defines the flag of an estimator option. Its value is None unless it is passed."""
    help_text = option.help + (f" One of {', '.join(option.choices)}." if option.choices else "")
    help_text += "" if option.default is None else f" Default: {option.default}."
    definers: dict[type, Callable[..., object]] = {
        bool: flags.DEFINE_bool,
        int: flags.DEFINE_integer,
        float: flags.DEFINE_float,
        tuple: flags.DEFINE_list,
    }
    definers.get(option.kind, flags.DEFINE_string)(option.name, None, help_text, flag_values=values)


def get_explicit_flags(values: flags.FlagValues, options: Iterable[OptionSpec]) -> dict[str, Any]:
    """The estimator options that were passed as flags, as keyword arguments."""

    def get_value(option: OptionSpec) -> object:
        value = getattr(values, option.name)
        if option.kind is tuple:
            return tuple(int(item) if item.isdecimal() else item for item in value)
        return value

    return {o.name: get_value(o) for o in options if o.name in values and values[o.name].present}


def define_data_flags(
    values: flags.FlagValues, has_labels: bool = False, is_required: bool = True
) -> None:
    """Defines --data and the flags of `ReadOptions`."""
    help_text = "The texts: a file, a directory, - for standard input, or hub:NAME."
    flags.DEFINE_string("data", None, help_text, flag_values=values, required=is_required)
    for field in _READ_FIELDS:
        if has_labels or field.name != "label_column":
            define_flag = flags.DEFINE_bool if field.name == "header" else flags.DEFINE_string
            define_flag(field.name, None, field.metadata["help"], flag_values=values)


def _list_read_flags(values: flags.FlagValues) -> list[str]:
    return [f.name for f in _READ_FIELDS if f.name in values and values[f.name].present]


def open_data(
    values: flags.FlagValues, stored_columns: ColumnChoices | None, labels: bool | None = False
) -> DocumentReader:
    """The reader of --data. `labels` is as in `DocumentReader`."""
    options = {name: getattr(values, name) for name in _list_read_flags(values)}
    if "label_column" in options and labels is False:
        raise ParavecError("This command uses no labels here. Remove --label_column.")
    options["stored_columns"] = stored_columns
    return DocumentReader(values.data, ReadOptions(**options), labels)


def check_no_read_flags(values: flags.FlagValues) -> None:
    """Raises for a flag of `ReadOptions`, in a command that has no --data."""
    if names := _list_read_flags(values):
        raise ParavecError(f"--{names[0]} has no effect without --data. Remove it.")


def assign_default_ids(documents: Iterable[Document]) -> Iterator[Document]:
    """Without an id column, a document's id is its index."""
    return (d._replace(id=index) if d.id is None else d for index, d in enumerate(documents))


def iterate_texts[T](
    documents: Iterable[Document], recorded: MutableSequence[T], select: Callable[[Document], T]
) -> Iterator[Text]:
    """Streams the texts, and appends `select(document)` to `recorded` for each."""
    for document in documents:
        recorded.append(select(document))
        yield document.text


def split_documents(
    documents: Iterable[Document], has_tags: bool
) -> tuple[Iterator[Text], list[DocumentId | None] | None, list[object] | None]:
    """The texts, and lists that receive their ids and tags as they are read, if they have any."""
    documents, ids, tags = iter(documents), list[DocumentId | None](), list[object]()
    first = next(documents)

    def record_columns() -> Iterator[Text]:
        for document in itertools.chain([first], documents):
            if first.id is not None:
                ids.append(document.id)
            if has_tags:
                tags.append(document.label)
            yield document.text

    return record_columns(), None if first.id is None else ids, tags if has_tags else None


def define_tags_flag(values: flags.FlagValues) -> None:
    """Defines --tags, for documents that are stored."""
    help_text = "Store each document's labels, from --label_column, as its tags."
    flags.DEFINE_bool("tags", False, help_text, flag_values=values)


def define_coverage_flag(values: flags.FlagValues) -> None:
    """Defines --coverage, for `report_coverage`."""
    help_text = "Print the fraction of the input's words that the model knows, on standard error."
    flags.DEFINE_bool("coverage", False, help_text, flag_values=values)


def report_coverage(
    values: flags.FlagValues, model: "SearchableModel", texts: Iterable[Text]
) -> Iterator[Text]:
    """Streams `texts` and, with --coverage, then prints their mean coverage."""
    if not values.coverage:
        yield from texts
        return
    total, text_count = 0.0, 0
    for block in iterate_text_blocks(texts, _COVERAGE_BLOCK_CHARACTERS):
        total += model.compute_coverage(block).sum()
        text_count += len(block)
        yield from block
    mean = total / max(text_count, 1)
    print(f"Vocabulary coverage: {mean:.1%} of words, over {text_count:,} texts", file=sys.stderr)


def list_excerpts(model: "SearchableModel", ids: Iterable[object]) -> list[str]:
    """The start of each document's text, or nothing if the model keeps no texts."""
    return [excerpt(model.get_text(i)) for i in ids] if model.options_.store_texts else []


def define_output_flags(values: flags.FlagValues, formats: Iterable[str]) -> None:
    """Defines --out and --format, for vectors."""
    flags.DEFINE_string("out", None, "The file to write.", flag_values=values, required=True)
    help_text = f"One of {', '.join(formats)}. Default: the extension of --out."
    flags.DEFINE_string("format", None, help_text, flag_values=values)


def define_size_flags(values: flags.FlagValues) -> None:
    """Defines --precision and --max_features, for a model that is saved."""
    help_text = "Of the saved matrices; int8 takes a quarter of the space. Default: float32."
    flags.DEFINE_enum("precision", "float32", PRECISIONS, help_text, flag_values=values)
    help_text = "For dan: the most words, n-grams and subwords to save. Default: all, or int8's."
    flags.DEFINE_integer("max_features", None, help_text, lower_bound=1, flag_values=values)


def get_size_keywords(values: flags.FlagValues, is_classifier: bool) -> dict[str, Any]:
    """The flags of `define_size_flags`, as keywords of `save`."""
    if values.max_features and not is_classifier:
        raise ParavecError("--max_features applies only to a classifier. Remove it.")
    names = ("precision", "max_features") if is_classifier else ("precision",)
    return {name: getattr(values, name) for name in names}


def define_thread_flag(values: flags.FlagValues) -> None:
    """Defines --n_jobs, for a loaded model."""
    define_option(values, get_option_specs(CommonOptions)["n_jobs"])


def load_model(values: flags.FlagValues, directory: str) -> "SearchableModel":
    """The model in `directory`, with --n_jobs applied."""
    options = get_explicit_flags(values, [get_option_specs(CommonOptions)["n_jobs"]])
    thread_count = validate_options(CommonOptions, options).n_jobs
    return paravec_jax.load(directory).set_params(n_jobs=thread_count)


def load_word_model(values: flags.FlagValues, directory: str) -> "ParagraphVectors | DANEncoder":
    """`load_model`, for a command that needs word vectors."""
    if isinstance(model := load_model(values, directory), paravec_jax.DANClassifier):
        raise ParavecError(
            f"{directory} contains a classifier, which lists no word vectors. Train a model "
            "without --model dan."
        )
    return model


@contextlib.contextmanager
def edit_model(values: flags.FlagValues, directory: str) -> Iterator["SearchableModel"]:
    """Loads a model and saves it again, with its directory locked against other writers."""
    check_destination(directory)
    with lock_directory(directory):
        model = load_model(values, directory)
        yield model
        model.save(directory, precision=read_precision(directory))


def load_classifier(values: flags.FlagValues, directory: str) -> "DANClassifier":
    """`load_model`, for a command that needs a classifier."""
    if not isinstance(model := load_model(values, directory), paravec_jax.DANClassifier):
        raise ParavecError(
            f"{directory} contains a {type(model).__name__}. Train a model with --model dan."
        )
    return model
