"""The words and n-grams that a model knows."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from paravec_jax.errors import ParavecError
from paravec_jax.runtime.threads import map_in_threads
from paravec_jax.text import ngrams
from paravec_jax.text.corpus import Corpus
from paravec_jax.text.index import UNKNOWN, KeyIndex
from paravec_jax.text.tokenizer import Text, Tokenizer, Tokens, hash_tokens

_BLOCK_TOKENS = 500_000
MAX_DISTINCT_TOKENS = 200_000_000  # before the rare ones are dropped

_ERASED_PREFIX = "\u00ad"  # which normalization removes, so that no token starts with it

type FeatureFormat = Literal["sequence", "bag", "sublinear bag"]


def is_erased(word: str) -> bool:
    """Whether this is what `Vocabulary.erase_words` leaves of a word."""
    return word.startswith(_ERASED_PREFIX)


@dataclasses.dataclass(frozen=True, eq=False)
class Vocabulary:
    """Ids index the `words` first and then the n-grams, whose `keys` are as in `ngrams.py`."""

    tokenizer: Tokenizer
    words: list[str]
    keys: NDArray[np.int64]
    counts: NDArray[np.int64]
    max_ngram_length: int = 1

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, index: int) -> str:
        if index < len(self.words):
            return self.words[index]
        parts = ngrams.split_key(int(self.keys[index - len(self.words)]))
        return " ".join(self[part] for part in parts)

    @functools.cached_property
    def _word_index(self) -> KeyIndex:
        return KeyIndex(hash_tokens(self.words))

    @functools.cached_property
    def _ngram_index(self) -> KeyIndex:
        return KeyIndex(self.keys)

    @functools.cached_property
    def without_ngrams(self) -> "Vocabulary":
        """The words alone, with the same ids."""
        return Vocabulary(self.tokenizer, self.words, self.keys[:0], self.counts[: len(self.words)])

    def encode(self, texts: Sequence[Text]) -> Corpus:
        """The id of every token of some texts, `UNKNOWN` included."""
        return self.find_ids(self.tokenizer.scan(texts))

    def find_ids(self, tokens: Tokens) -> Corpus:
        """`encode` of texts that are already scanned."""
        return Corpus(self._word_index.find(tokens.keys), tokens.offsets)

    def find_word_ids(self, words: Sequence[str]) -> NDArray[np.int32]:
        """The id of each of some normalized words, or `UNKNOWN`."""
        return self._word_index.find(hash_tokens(words))

    def append_words(self, words: Iterable[str]) -> "Vocabulary":
        """With the new ones of `words` at the count 0. It must have no n-grams yet."""
        all_words = list(dict.fromkeys([*self.words, *words]))
        counts = np.pad(self.counts, (0, len(all_words) - len(self)))
        return dataclasses.replace(self, words=all_words, counts=counts)

    def erase_words(self, ids: Iterable[int]) -> "Vocabulary":
        """Without the spelling of some words, which are then unknown. No id changes."""
        words = list(self.words)
        for index in ids:
            words[index] = f"{_ERASED_PREFIX}{index}"
        return dataclasses.replace(self, words=words)

    def iterate_ngram_ids(self, tokens: Corpus) -> Iterator[NDArray[np.int32]]:
        """For n = 1, 2, ... the id of the n-gram that ends at each token."""
        ids = tokens.ids
        yield ids
        for _ in range(1, self.max_ngram_length):
            ids = self._ngram_index.find(ngrams.make_keys(ids, tokens))
            ids += (ids != UNKNOWN) * np.int32(len(self.words))
            yield ids

    def extract_features(self, tokens: Corpus, feature_format: FeatureFormat) -> Corpus:
        """The known words and n-grams of encoded texts."""
        if self.max_ngram_length > 1:
            ids = np.stack(list(self.iterate_ngram_ids(tokens)), axis=1).ravel()
            tokens = Corpus(ids, tokens.offsets * self.max_ngram_length)
        if feature_format == "sequence":
            return tokens.drop_unknown()
        bags = tokens.to_bag_of_words()
        return bags if feature_format == "bag" else bags.apply_sublinear_tf()

    def extract_all_features(
        self,
        tokens: Corpus,
        feature_format: FeatureFormat,
        thread_count: int,
        directory: Path | None,
    ) -> Corpus:
        """`extract_features` of a large corpus."""
        extract = functools.partial(self.extract_features, feature_format=feature_format)
        blocks = map_in_threads(extract, tokens.iterate_blocks(_BLOCK_TOKENS), thread_count)
        return Corpus.concatenate(blocks, directory)

    def count_longer_ngrams(self, tokens: Corpus, thread_count: int) -> ngrams.KeyCounts:
        """The n-grams of encoded texts that are one word longer than the longest so far."""

        def count_block(block: Corpus) -> ngrams.KeyCounts:
            *_, prefixes = self.iterate_ngram_ids(block)
            return ngrams.count_keys(ngrams.make_keys(prefixes, block))

        blocks = tokens.iterate_blocks(8 * _BLOCK_TOKENS)
        return ngrams.merge_counts(map_in_threads(count_block, blocks, thread_count))

    def add_ngrams(self, candidates: ngrams.KeyCounts, min_count: int, limit: int) -> "Vocabulary":
        """Adds up to `limit` of the most frequent results of `count_longer_ngrams`."""
        keys, counts = candidates
        kept = _select_most_frequent(counts, min_count, limit)
        return dataclasses.replace(
            self,
            keys=np.concatenate([self.keys, keys[kept]]),
            counts=np.concatenate([self.counts, counts[kept]]),
            max_ngram_length=self.max_ngram_length + 1,
        )


def remap_ids(corpus: Corpus, new_ids: NDArray[np.int32]) -> None:
    """Replaces each id i of `corpus` with `new_ids[i]`, in place."""
    for block in corpus.iterate_blocks(_BLOCK_TOKENS):
        block.ids[:] = new_ids[block.ids]


def index_tokens(
    blocks: Iterable[Sequence[Text]],
    tokenizer: Tokenizer,
    thread_count: int = 1,
    directory: Path | None = None,
) -> tuple[Vocabulary, Corpus]:
    """Every word of a stream of texts, and the texts as ids, in one pass."""
    index = KeyIndex()
    words: list[str] = []

    def encode_blocks() -> Iterator[Corpus]:
        for tokens in map_in_threads(tokenizer.scan, blocks, thread_count):
            ids = index.add(tokens.keys)
            if index.size > MAX_DISTINCT_TOKENS:
                raise ParavecError(
                    f"The texts have more than {MAX_DISTINCT_TOKENS:,} distinct tokens, which is "
                    "the limit. Remove hashes, serial numbers and the like from them."
                )
            new = np.flatnonzero(ids >= len(words))
            words.extend(tokens.get_strings(new[np.unique(ids[new], return_index=True)[1]]))
            yield Corpus(ids, tokens.offsets)

    corpus = Corpus.concatenate(encode_blocks(), directory)
    return Vocabulary(tokenizer, words, np.empty(0, np.int64), corpus.count_ids(len(words))), corpus


def _select_most_frequent(counts: np.ndarray, min_count: int, limit: int) -> NDArray[np.int64]:
    frequent = np.flatnonzero(counts >= min_count)
    return frequent[np.argsort(-counts[frequent], kind="stable")[:limit]]


def prune_vocabulary(
    vocabulary: Vocabulary, corpus: Corpus, min_count: int, limit: int
) -> Vocabulary:
    """Keeps the most frequent words, by descending count, and remaps `corpus` in place."""
    kept = _select_most_frequent(vocabulary.counts, min_count, limit)
    if not len(kept):
        raise ParavecError(
            f"No word occurs min_count={min_count} times; the largest count is "
            f"{vocabulary.counts.max()}. Lower min_count or pass more texts."
        )
    new_ids = np.full(len(vocabulary), UNKNOWN, np.int32)
    new_ids[kept] = np.arange(len(kept))
    remap_ids(corpus, new_ids)
    words = [vocabulary.words[i] for i in kept.tolist()]
    return dataclasses.replace(vocabulary, words=words, counts=vocabulary.counts[kept])
