"""`paravec duplicates`."""

from absl import flags

from paravec_jax.cli import shared
from paravec_jax.export.cells import print_rows


def define(values: flags.FlagValues) -> None:
    help_text = "The lowest cosine of a pair. Default: 0.95."
    flags.DEFINE_float("threshold", 0.95, help_text, flag_values=values)


def run(values: flags.FlagValues, model_directory: str) -> None:
    model = shared.load_model(values, model_directory)
    print_rows(
        [*pair, *shared.list_excerpts(model, pair[:2])]
        for pair in model.find_near_duplicates(values.threshold)
    )
