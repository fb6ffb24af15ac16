"""`paravec remove`."""

import sys

from absl import flags

from paravec_jax.cli import shared
from paravec_jax.errors import ParavecError


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_multi_string("id", [], "A document to remove; repeatable.", flag_values=values)
    shared.define_data_flags(values, is_required=False)


def run(values: flags.FlagValues, model_directory: str, *argument_ids: str) -> None:
    ids: list[object] = [*argument_ids, *values.id]
    if bool(ids) == bool(values.data):
        raise ParavecError("Pass either the ids to remove, or --data with those documents.")
    if not values.data:
        shared.check_no_read_flags(values)
    with shared.edit_model(values, model_directory) as model:
        previous_count = len(model.ids_)
        ids = ids or [document.id for document in shared.open_data(values, model.columns_)]
        if None in ids:
            raise ParavecError(f"{values.data} has no ids. Pass --id_column, or the ids.")
        model.remove_documents(ids)
    removed_count = previous_count - len(model.ids_)
    print(f"Removed {removed_count:,} of {previous_count:,} documents", file=sys.stderr)
