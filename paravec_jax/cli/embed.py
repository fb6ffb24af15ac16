"""`paravec embed`."""

import collections
from collections.abc import Iterator
from pathlib import Path

from absl import flags

from paravec_jax.cli import shared
from paravec_jax.cli.output_guard import check_outputs
from paravec_jax.data.reader import Document
from paravec_jax.export.rows import Block
from paravec_jax.export.writing import SHOW_TEXTS, WRITERS, find_writer, list_output_paths


def define(values: flags.FlagValues) -> None:
    shared.define_data_flags(values, has_labels=True)
    shared.define_thread_flag(values)
    shared.define_coverage_flag(values)
    shared.define_output_flags(values, WRITERS)


def run(values: flags.FlagValues, model_directory: str) -> None:
    writer = find_writer(values.out, values.format)
    check_outputs(values, list_output_paths(values.out, values.format), model_directory)
    model = shared.load_model(values, model_directory)
    reader = shared.open_data(values, model.columns_, None if writer in SHOW_TEXTS else False)

    def iterate_blocks() -> Iterator[Block]:
        pending = collections.deque[Document]()
        stream = shared.iterate_texts(shared.assign_default_ids(reader), pending, lambda d: d)
        for vectors in model.transform_blocks(shared.report_coverage(values, model, stream)):
            ids, texts, labels = zip(*(pending.popleft() for _ in vectors), strict=True)
            yield Block(ids, vectors, texts, labels)

    writer(Path(values.out), iterate_blocks(), len(model.get_feature_names_out()))
