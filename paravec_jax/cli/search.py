"""`paravec search`."""

import collections
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from paravec_jax.cli import shared
from paravec_jax.errors import ParavecError
from paravec_jax.export.cells import print_rows

if TYPE_CHECKING:
    from paravec_jax.cli.shared import SearchableModel
    from paravec_jax.search.ranking import Results

_QUERY_FLAGS = "id", "tag", "vector", "word", "data"
_DOCUMENT_FLAGS = "threshold", "candidate_ids", "candidate_file"
_TEXT_FLAGS = "method", "exact", "coverage"


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_integer("k", 10, "The number of results. Default: 10.", flag_values=values)
    flags.DEFINE_string("id", None, "Search from this stored document.", flag_values=values)
    flags.DEFINE_string("tag", None, "Search from this tag's vector.", flag_values=values)
    flags.DEFINE_list("vector", None, "Search from these numbers, as 0.1,-2.", flag_values=values)
    flags.DEFINE_string("word", None, "List the words nearest to this one.", flag_values=values)
    help_text = "What to list for TEXT or --id: documents, or words. Default: documents."
    flags.DEFINE_enum("show", None, ["documents", "words"], help_text, flag_values=values)
    help_text = "How a text is matched: by both, by vector, or by words. Default: hybrid."
    flags.DEFINE_enum(
        "method", "hybrid", ["hybrid", "dense", "bm25"], help_text, flag_values=values
    )
    help_text = "Score every document, where a large collection would be reranked."
    flags.DEFINE_bool("exact", False, help_text, flag_values=values)
    flags.DEFINE_float("threshold", None, "The lowest score to list.", flag_values=values)
    flags.DEFINE_list("candidate_ids", None, "Search only these ids, as a,b.", flag_values=values)
    help_text = "Search only the ids in this UTF-8 file, one on each line."
    flags.DEFINE_string("candidate_file", None, help_text, flag_values=values)
    shared.define_coverage_flag(values)
    shared.define_data_flags(values, is_required=False)


def _check_flags(values: flags.FlagValues, text: str | None) -> None:
    if (text is not None) + sum(values[name].value is not None for name in _QUERY_FLAGS) != 1:
        raise ParavecError("Pass exactly one query: TEXT, --id, --tag, --vector, --word or --data.")
    if values.show and text is None and values.id is None:
        raise ParavecError("--show applies only to TEXT and --id. Remove it.")
    if not values.data:
        shared.check_no_read_flags(values)
    unused_names: tuple[str, ...] = () if text is not None or values.data else _TEXT_FLAGS
    if values.word is not None or values.show == "words":
        unused_names = _TEXT_FLAGS + _DOCUMENT_FLAGS
    for name in unused_names:
        if values[name].present:
            raise ParavecError(f"--{name} has no effect on this kind of query. Remove it.")


def _read_candidate_ids(values: flags.FlagValues) -> list[str] | None:
    if values.candidate_file is None:
        return values.candidate_ids
    try:
        lines = Path(values.candidate_file).read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise ParavecError(f"{values.candidate_file} is not UTF-8. Save it as UTF-8.") from error
    return [*(values.candidate_ids or ()), *filter(None, map(str.strip, lines))]


def _parse_vector(cells: list[str]) -> list[float]:
    try:
        return [float(cell) for cell in cells or [""]]
    except ValueError as error:
        raise ParavecError(f"--vector must be numbers with commas between: {error}.") from error


def _search_documents(
    model: "SearchableModel", values: flags.FlagValues, text: str | None
) -> Iterator[list[object]]:
    k, threshold, candidate_ids = values.k, values.threshold, _read_candidate_ids(values)

    def format_rows[Id](results: "Results[Id]", *first_cells: object) -> Iterator[list[object]]:
        return ([*first_cells, *pair, *shared.list_excerpts(model, pair[:1])] for pair in results)

    if values.id is not None:
        yield from format_rows(
            model.neighbours(values.id, k, threshold=threshold, candidate_ids=candidate_ids)
        )
        return
    queries: Iterable[object]
    pending_ids = collections.deque[object]()
    if values.data:
        documents = shared.assign_default_ids(shared.open_data(values, model.columns_))
        texts = shared.iterate_texts(documents, pending_ids, lambda document: document.id)
        queries = shared.report_coverage(values, model, texts)
    elif text is not None:
        queries = shared.report_coverage(values, model, [text])
    elif values.tag is not None:
        queries = [model.get_tag_vector(values.tag)]
    else:
        queries = [_parse_vector(values.vector)]
    for results in model.search_stream(
        queries,
        k,
        method=values.method,
        exact=values.exact,
        threshold=threshold,
        candidate_ids=candidate_ids,
    ):
        yield from format_rows(results, *([pending_ids.popleft()] if values.data else []))


def run(values: flags.FlagValues, model_directory: str, text: str | None = None) -> None:
    _check_flags(values, text)
    if values.word is not None:
        model = shared.load_word_model(values, model_directory)
        print_rows(model.similar_words(values.word, values.k))
    elif values.show == "words":
        model = shared.load_word_model(values, model_directory)
        print_rows(model.words_near(text, values.k, id=values.id))
    else:
        print_rows(_search_documents(shared.load_model(values, model_directory), values, text))
