"""The options of a saved model."""

import dataclasses
from collections.abc import Mapping

from paravec_jax.options.specs import Options, get_option_specs

FORMAT_2_OPTION_NAMES = frozenset(
    "preset learning_rate_decay frequency_bias hierarchical_implementation count_shrinkage "
    "small_init inference_optimizer inference_learning_rate store_texts "
    "char_ngram_range overlap_weight init_model autotune init_range".split()
)
"""Format 1 has none of these options. Its models behave as if each had its default, or were off."""

LEXICAL_OPTIONS_OFF = {"char_ngram_range": None, "overlap_weight": 0.0}
"""The values in a model that has none of its own: one in format 1, or from gensim."""

POST_TRAINING_OPTION_NAMES = frozenset({"store_texts", *LEXICAL_OPTIONS_OFF})
"""A checkpoint serves any values of these. A classifier's subwords count as its data."""


def restore_options[T: Options](options_type: type[T], stored: Mapping[str, object]) -> T:
    """The resolved options of a model of any format."""
    options = options_type(**stored)  # type: ignore[arg-type]
    defaults = vars(options.apply_defaults({})) | LEXICAL_OPTIONS_OFF | {"autotune": False}
    missing = get_option_specs(options_type).keys() - stored.keys()
    return dataclasses.replace(options, **{name: defaults[name] for name in missing})  # type: ignore[arg-type]


def to_format_1(options: Options) -> dict[str, object] | None:
    """The options as format 1 has them, or None if it cannot express them."""
    stored = {
        name: value for name, value in vars(options).items() if name not in FORMAT_2_OPTION_NAMES
    }
    restored = vars(restore_options(type(options), stored))
    names = restored.keys() - POST_TRAINING_OPTION_NAMES
    return stored if all(restored[name] == getattr(options, name) for name in names) else None
