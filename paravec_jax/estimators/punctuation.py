"""How much of a text a vocabulary knows. Punctuation does not count."""

import weakref
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from paravec_jax.runtime.native import njit
from paravec_jax.text.corpus import Corpus, compute_offsets
from paravec_jax.text.index import UNKNOWN
from paravec_jax.text.spelled import SpelledTokens
from paravec_jax.text.tokenizer import Text, is_word
from paravec_jax.text.vocabulary import Vocabulary

_WORD_MASKS = weakref.WeakKeyDictionary[Vocabulary, NDArray[np.bool_]]()


@njit(nogil=True)
def _erase_wordless_texts(ids: np.ndarray, offsets: np.ndarray, word_mask: np.ndarray) -> None:
    for text in range(len(offsets) - 1):
        for index in ids[offsets[text] : offsets[text + 1]]:
            if index != UNKNOWN and word_mask[index]:
                break
        else:
            ids[offsets[text] : offsets[text + 1]] = UNKNOWN


def drop_punctuation_only_texts(vocabulary: Vocabulary, tokens: Corpus) -> Corpus:
    """In place, makes a text with no known word all `UNKNOWN`, unless `vocabulary` has no word."""
    if (word_mask := _WORD_MASKS.get(vocabulary)) is None:
        word_mask = _WORD_MASKS[vocabulary] = np.fromiter(map(is_word, vocabulary.words), bool)
    if word_mask.any():
        _erase_wordless_texts(tokens.ids, tokens.offsets, word_mask)
    return tokens


def compute_coverage(vocabulary: Vocabulary, texts: Sequence[Text]) -> NDArray[np.float64]:
    """The fraction of each text's words that `vocabulary` has, or 0 for a text without words."""
    scanned = vocabulary.tokenizer.scan(texts)
    words, tokens = SpelledTokens.from_scan(scanned)
    word_mask = np.fromiter(map(is_word, words), bool)[tokens.ids]
    is_known = vocabulary.find_ids(scanned).ids != UNKNOWN
    known_counts, word_counts = (
        np.diff(compute_offsets(mask)[tokens.offsets]) for mask in (word_mask & is_known, word_mask)
    )
    return known_counts / np.maximum(word_counts, 1)
