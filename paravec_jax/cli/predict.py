"""`paravec predict`."""

import collections
import io
import itertools
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, cast

from absl import flags

from paravec_jax.cli import shared
from paravec_jax.cli.streams import iterate_line_blocks
from paravec_jax.errors import ParavecError
from paravec_jax.export.cells import print_rows

if TYPE_CHECKING:
    from paravec_jax import DANClassifier


def define_threshold_flag(values: flags.FlagValues) -> None:
    """Defines --threshold, for a classifier."""
    help_text = (
        "The lowest probability of a label. Default: 0, or tuned if a text can have several."
    )
    flags.DEFINE_float("threshold", None, help_text, 0, 1, flag_values=values)


def define(values: flags.FlagValues) -> None:
    shared.define_data_flags(values, is_required=False)
    shared.define_thread_flag(values)
    help_text = "Labels for each text. Default: 1, or all that apply if a text can have several."
    flags.DEFINE_integer("k", None, help_text, lower_bound=1, flag_values=values)
    define_threshold_flag(values)
    help_text = "Also list each word of TEXT, with its contribution to each label."
    flags.DEFINE_bool("explain", False, help_text, flag_values=values)


def _format_results(results: Iterable[tuple[object, float]]) -> list[object]:
    return [cell for label, probability in results for cell in (str(label), probability)]


def _predict_text(model: "DANClassifier", values: flags.FlagValues, text: str) -> None:
    (results,) = model.predict_stream([text], values.k, values.threshold)
    print_rows([_format_results(results)])
    if values.explain and results:
        columns = [model.explain(text, label) for label, _ in results]
        print_rows([(), ("word", *(str(label) for label, _ in results))])
        print_rows((row[0][0], *(value for _, value in row)) for row in zip(*columns, strict=True))


def _predict_texts(
    model: "DANClassifier", values: flags.FlagValues, texts: object, ids: Iterator[object]
) -> None:
    all_results = model.predict_stream(texts, values.k, values.threshold)
    print_rows([next(ids), *_format_results(results)] for results in all_results)


def run(values: flags.FlagValues, model_directory: str, text: str | None = None) -> None:
    if text is not None and values.data:
        raise ParavecError("Pass either TEXT or --data, or neither for lines on standard input.")
    if values.explain and text is None:
        raise ParavecError('--explain needs a text: paravec predict MODEL "a text" --explain.')
    if not values.data:
        shared.check_no_read_flags(values)
    model = shared.load_classifier(values, model_directory)
    if text is not None:
        _predict_text(model, values, text)
    elif values.data:
        documents = shared.assign_default_ids(shared.open_data(values, model.columns_))
        pending_ids = collections.deque[object]()
        texts = shared.iterate_texts(documents, pending_ids, lambda document: document.id)
        _predict_texts(model, values, texts, iter(pending_ids.popleft, None))
    else:
        line_indices = itertools.count()
        for lines in iterate_line_blocks(cast(io.BufferedReader, sys.stdin.buffer)):
            _predict_texts(model, values, lines, line_indices)
            sys.stdout.flush()
