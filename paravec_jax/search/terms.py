"""The terms that BM25 matches, by their 64-bit hashes."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from paravec_jax.text.corpus import Corpus, compute_offsets
from paravec_jax.text.index import KeyIndex
from paravec_jax.text.spelled import SpelledTokens
from paravec_jax.text.tokenizer import hash_tokens, is_unspaced, is_word, remove_accents

_STEM_LENGTH = 5  # letters
_CODE = re.compile(r"(?=.*\d)(?!(1\d|20)\d\d$).{4}")  # 4 characters or more with a digit; no year
_BLOCK_TOKENS = 2**19
_PAIR_MULTIPLIER = np.int64(0x2545F4914F6CDD1D)


def list_terms(token: str) -> list[str]:
    """A word, and its forms without accents, without a clitic, and cut to its stem.

    Saved indexes hold the hashes of these, so a change needs a new format version.

    >>> list_terms("société's"), list_terms("55512999"), list_terms("!")
    (["société's", "societe's", 'societe', 'socie'], ['55512999'], [])
    """
    if not is_word(token):
        return []
    unaccented = remove_accents(token)
    base = max(unaccented.split("'"), key=len)
    stem = base if any(map(str.isdigit, base)) else base[:_STEM_LENGTH]
    return list(dict.fromkeys([token, unaccented, base, stem]))


def iterate_term_blocks(texts: SpelledTokens, index: KeyIndex) -> Iterator[Corpus]:
    """The texts as indices of the terms that are added to `index`. Counts are query weights."""
    terms_by_word = list(map(list_terms, texts.words))
    lengths = np.fromiter(map(len, terms_by_word), np.int64, len(terms_by_word))
    keys = hash_tokens(list(itertools.chain.from_iterable(terms_by_word)))
    del terms_by_word
    weights = np.repeat(1 / np.maximum(lengths, 1), lengths).astype(np.float32)
    word_terms = Corpus(index.add(keys), compute_offsets(lengths), weights)
    is_paired = np.fromiter(map(is_unspaced, texts.words), bool, len(lengths)) & (lengths > 0)
    for block in texts.tokens.iterate_blocks(_BLOCK_TOKENS):
        terms = block.expand_ids(word_terms)
        if is_paired.any():  # in a script without spaces, adjacent characters form a term too
            ends_pair = np.zeros(len(block.ids) + 1, bool)
            ends_pair[1:-1] = is_paired[block.ids[1:]] & is_paired[block.ids[:-1]]
            ends_pair[block.offsets] = False
            ends = np.flatnonzero(ends_pair)
            first, second = (keys[word_terms.offsets[block.ids[i]]] for i in (ends - 1, ends))
            pair_ids = index.add(first * _PAIR_MULTIPLIER + second)
            offsets = np.searchsorted(ends, block.offsets)
            terms = terms.join_documents(Corpus(pair_ids, offsets, np.ones(len(ends), np.float32)))
        yield terms


class QueryTerms(NamedTuple):
    """A query's distinct terms. The `weights` of the terms of one word sum to 1."""

    keys: NDArray[np.int64]
    counts: NDArray[np.int64]
    weights: NDArray[np.float64]
    is_code: NDArray[np.bool_]


def list_query_terms(queries: SpelledTokens) -> list[QueryTerms]:
    """The terms of each of `queries`."""
    index, results = KeyIndex(), []
    blocks = list(iterate_term_blocks(queries, index))
    keys = index.get_keys()
    code_keys = set(hash_tokens(list(filter(_CODE.match, queries.words))).tolist())
    for terms in blocks:
        assert terms.counts is not None
        for span in itertools.starmap(slice, itertools.pairwise(terms.offsets.tolist())):
            distinct, indices = np.unique(keys[terms.ids[span]], return_inverse=True)
            weights = np.bincount(indices, terms.counts[span]).astype(np.float64)
            is_code = np.fromiter(map(code_keys.__contains__, distinct.tolist()), bool)
            results.append(QueryTerms(distinct, np.bincount(indices), weights, is_code))
    return results
