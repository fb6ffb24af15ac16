"""Continues the training of a paragraph model, with a vocabulary that grows."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from paravec_jax.errors import ParavecError
from paravec_jax.inference.encoder import Encoder
from paravec_jax.models.expected import POSITION_WEIGHTS
from paravec_jax.objectives.base import get_output_name
from paravec_jax.options.paragraph import ParagraphOptions
from paravec_jax.options.specs import Options, get_option_specs
from paravec_jax.text.vocabulary import Vocabulary, is_erased
from paravec_jax.training.initialization import Rows

_FIXED_OPTION_NAMES = "dim model objective lowercase frequency_bias combine context window".split()
_INHERITED_OPTION_NAMES = "train_words", "ngrams", "negatives"
_WORD_TABLE_NAMES = "words", get_output_name(0), get_output_name(1)


def inherit_options(
    options_type: type[Options],
    params: Mapping[str, object],
    inherited: Mapping[str, object],
    fixed_names: Collection[str],
) -> dict[str, object]:
    """`params`, with the `inherited` values where they give none. Changing a fixed one raises."""
    result, specs = dict(params), get_option_specs(options_type)
    for name, value in inherited.items():
        actual = tuple(own) if isinstance(own := params[name], list) else own
        if actual == specs[name].default:
            result[name] = value
        elif name in fixed_names and value not in (None, actual):
            raise ParavecError(
                f"init_model has {name}={value!r}; got {actual!r:.60}. Leave it out."
            )
    return result


class InitialModel(NamedTuple):
    """What `init_model` hands on."""

    options: ParagraphOptions
    vocabulary: Vocabulary
    encoders: Mapping[str, Encoder]

    def inherit_options(self, params: Mapping[str, object]) -> dict[str, object]:
        """An estimator's `params`, with this model's architecture where they give none."""
        names = {name for encoder in self.encoders.values() for name in encoder.frozen.params}
        is_named = isinstance(self.options.model, str) and isinstance(self.options.objective, str)
        if not is_named or names & {"paths", POSITION_WEIGHTS}:
            raise ParavecError(
                "init_model cannot have a hierarchical softmax, whose tree changes with the "
                "vocabulary, an object as model or objective, or gensim's averaged PV-DM. Fit a "
                "new model on the old and the new texts."
            )
        own = vars(self.options)
        if self.options.objective == "negative":  # it is None in a model from gensim
            own = own | {"frequency_bias": bool(self.options.frequency_bias)}
        inherited = {name: own[name] for name in (*_FIXED_OPTION_NAMES, *_INHERITED_OPTION_NAMES)}
        return inherit_options(ParagraphOptions, params, inherited, _FIXED_OPTION_NAMES)

    def extend_vocabulary(self, vocabulary: Vocabulary, min_count: int) -> Vocabulary:
        """Appends this model's other words. Each of its words counts `min_count` or more."""
        extended = vocabulary.append_words(w for w in self.vocabulary.words if not is_erased(w))
        counts = np.maximum(extended.counts, min_count * self.compute_known_mask(extended.words))
        return dataclasses.replace(extended, counts=counts)

    def compute_known_mask(self, words: list[str]) -> NDArray[np.bool_]:
        """Whether this model has each of `words`."""
        return np.fromiter(map(set(self.vocabulary.words).__contains__, words), bool, len(words))

    def select_rows(self, name: str, vocabulary: Vocabulary) -> dict[str, Rows]:
        """By table, the trained rows of the model `name`, at their ids in `vocabulary`."""
        encoder, old = self.encoders[name], self.vocabulary
        size = len(encoder.word_weights)
        # A token from a list can have spaces, and so the spelling of an n-gram.
        old_ids = {(old[i], i < len(old.words)): i for i in range(size)}
        keys = ((vocabulary[i], i < len(vocabulary.words)) for i in range(len(vocabulary)))
        pairs = [(i, old_ids[key]) for i, key in enumerate(keys) if key in old_ids]
        rows = {}
        for table_name in _WORD_TABLE_NAMES:
            if table_name in encoder.frozen.params:
                table = np.asarray(encoder.frozen.params[table_name])
                has_null = len(table) > size and not encoder.inference.model.is_bag
                own_pairs = pairs + [(len(vocabulary), size)] * has_null
                new_ids, ids = np.array(own_pairs, np.int32).reshape(-1, 2).T
                rows[table_name] = Rows(new_ids, table[ids])
        return rows
