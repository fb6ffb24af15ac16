"""`paravec convert`."""

import sys

from absl import flags

import paravec_jax
from paravec_jax.storage.models import check_destination


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("out", None, "The model's directory.", flag_values=values, required=True)


def run(values: flags.FlagValues, gensim_path: str) -> None:
    check_destination(values.out)
    model = paravec_jax.from_gensim(gensim_path)
    model.save(values.out)
    print(f"Saved {len(model.ids_):,} documents in {values.out}", file=sys.stderr)
