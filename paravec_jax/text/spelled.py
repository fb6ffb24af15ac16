"""Texts as tokens that keep their spelling, whether or not a model knows them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from paravec_jax.text.corpus import Corpus
from paravec_jax.text.index import KeyIndex
from paravec_jax.text.tokenizer import Tokens


class SpelledTokens(NamedTuple):
    """`tokens` is a sequence of indices into `words`, with no `UNKNOWN` among them."""

    words: Sequence[str]
    tokens: Corpus

    @classmethod
    def from_scan(cls, scanned: Tokens) -> Self:
        """From the result of `Tokenizer.scan`."""
        ids = KeyIndex().add(scanned.keys)
        first_positions = np.flatnonzero(np.diff(np.maximum.accumulate(ids), prepend=-1))
        return cls(scanned.get_strings(first_positions), Corpus(ids, scanned.offsets))

    def drop_unused_words(self) -> "SpelledTokens":
        """The same texts, with only the words that occur in them."""
        index = KeyIndex()
        tokens = Corpus(index.add(self.tokens.ids.astype(np.int64)), self.tokens.offsets)
        return SpelledTokens([self.words[i] for i in index.get_keys().tolist()], tokens)

    def iterate_blocks(self, token_count: int) -> Iterator[tuple[slice, "SpelledTokens"]]:
        """Whole texts with about this many tokens, and their slice of all texts."""
        stop = 0
        for block in self.tokens.iterate_blocks(token_count):
            start, stop = stop, stop + len(block)
            yield slice(start, stop), SpelledTokens(self.words, block)


NO_TEXTS = SpelledTokens([], Corpus(np.empty(0, np.int32), np.zeros(1, np.int64)))
