"""The words of a `DANEncoder` that its corpus lacks, and the spellings that its teacher sees."""

import collections
import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from paravec_jax.errors import ParavecError
from paravec_jax.options.encoder import EncoderOptions
from paravec_jax.text.subwords import SubwordVocabulary
from paravec_jax.text.tokenizer import Tokenizer, is_word
from paravec_jax.text.vocabulary import Vocabulary

_LANGUAGE_NGRAM_RANGE = 3, 4


def _list_cased_words(texts: Sequence[str], tokenizer: Tokenizer) -> list[str]:
    tokens = dataclasses.replace(tokenizer, lowercase=False).scan(texts).get_strings()
    return [token for token, _ in collections.Counter(tokens).most_common() if is_word(token)]


def map_to_spellings(texts: Sequence[str], tokenizer: Tokenizer) -> dict[str, str]:
    """For each word of `texts`, its most frequent spelling, such as "Straße" for "strasse"."""
    spellings: dict[str, str] = {}
    for spelling in _list_cased_words(texts, tokenizer):
        spellings.setdefault(tokenizer.normalize(spelling), spelling)
    return spellings


def read_extra_vocabulary(options: EncoderOptions) -> list[str]:
    """The strings of the option `extra_vocabulary`."""
    if not isinstance(source := options.extra_vocabulary, str | os.PathLike):
        return [] if source is None else sorted(source)
    try:
        return Path(source).read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise ParavecError(
            f"Could not read extra_vocabulary={source!r}: {error}. Pass a UTF-8 text file."
        ) from error


def select_extra_words(candidates: Sequence[str], vocabulary: Vocabulary, limit: int) -> list[str]:
    """Up to `limit` of the `candidates` that `vocabulary` lacks.

    Those with the largest fraction of its character n-grams come first. So a multilingual teacher
    contributes the words of the corpus's language.
    """
    known_words = set(vocabulary.words)
    words = [word for word in candidates if word not in known_words]
    if len(words) <= limit:
        return words
    subwords = SubwordVocabulary.from_words(
        vocabulary.words, np.ones(len(vocabulary.words)), _LANGUAGE_NGRAM_RANGE, 2, 10**8
    )
    fractions = subwords.split_words(words).lengths / [2 * len(word) for word in words]
    return [words[i] for i in np.sort(np.argsort(-fractions, kind="stable")[:limit])]
