"""The vocabulary and its statistics, over the shards of all processes."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from paravec_jax.errors import ParavecError
from paravec_jax.runtime.processes import ProcessGroup
from paravec_jax.runtime.resources import Resources
from paravec_jax.text import ngrams, relevance
from paravec_jax.text.corpus import Corpus, compute_offsets
from paravec_jax.text.tokenizer import Text, Tokenizer
from paravec_jax.text.vocabulary import Vocabulary, index_tokens, remap_ids
from paravec_jax.text.weights import compute_normalized_idf

_TEXTS_PER_MESSAGE = 2**14


def _merge_vocabularies(local: Vocabulary, corpus: Corpus, processes: ProcessGroup) -> Vocabulary:
    """The words and counts of all processes. It remaps this one's `corpus` in place."""
    encoded = "".join(f"{word}\0" for word in local.words).encode(errors="surrogatepass")
    id_by_word: dict[str, int] = {}
    new_ids = []
    for shard in processes.all_gather_ragged(np.frombuffer(encoded, np.uint8)):
        words = shard.tobytes().decode(errors="surrogatepass").split("\0")[:-1]
        new_ids.append(
            np.array([id_by_word.setdefault(w, len(id_by_word)) for w in words], np.int32)
        )
    counts = np.zeros(len(id_by_word), np.int64)
    np.add.at(
        counts, np.concatenate(new_ids), np.concatenate(processes.all_gather_ragged(local.counts))
    )
    remap_ids(corpus, new_ids[processes.index])
    return dataclasses.replace(local, words=list(id_by_word), counts=counts)


def read_tokens(
    blocks: Iterable[Sequence[Text]], tokenizer: Tokenizer, resources: Resources
) -> tuple[Vocabulary, Corpus]:
    """Every word of a stream of texts, and this process's shard of the texts as ids."""
    processes = resources.processes
    vocabulary, corpus = index_tokens(
        processes.shard_texts(blocks), tokenizer, resources.thread_count, resources.directory
    )
    if processes.count > 1:
        vocabulary = _merge_vocabularies(vocabulary, corpus, processes)
    if not vocabulary.words:
        raise ParavecError(
            f"There is nothing to learn from: {len(corpus):,} texts, and no word in them. "
            "Pass texts that are not empty."
        )
    return vocabulary, corpus


def gather_tokens(tokens: Corpus, resources: Resources) -> Corpus:
    """A copy of every process's shard, in the corpus's order. Only process 0 keeps it."""
    processes = resources.processes
    if processes.count == 1:
        return Corpus.concatenate(tokens.iterate_blocks(2**20), resources.directory)

    def gather_blocks() -> Iterator[Corpus]:
        for start in range(0, int(processes.broadcast(len(tokens))), _TEXTS_PER_MESSAGE):
            offsets = tokens.offsets[start : start + _TEXTS_PER_MESSAGE + 1]
            ids = processes.all_gather_ragged(tokens.ids[offsets[0] : offsets[-1]])
            lengths = processes.all_gather_ragged(np.diff(offsets))
            if processes.index == 0:
                shards = Corpus(np.concatenate(ids), compute_offsets(np.concatenate(lengths)))
                positions = np.concatenate([np.arange(len(own)) for own in lengths])
                yield shards.take(np.argsort(positions, kind="stable"))

    return Corpus.concatenate(gather_blocks(), resources.directory)


def add_ngrams(
    vocabulary: Vocabulary,
    tokens: Corpus,
    resources: Resources,
    *,
    max_length: int,
    min_count: int,
    limit: int,
) -> Vocabulary:
    """Adds up to `limit` n-grams of each length.

    Each occurs `min_count` times, and at least twice.
    """
    for _ in range(1, max_length):
        candidates = vocabulary.count_longer_ngrams(tokens, resources.thread_count)
        if resources.processes.count > 1:
            gathered = map(resources.processes.all_gather_ragged, candidates)
            candidates = ngrams.merge_counts(zip(*gathered, strict=True))
        vocabulary = vocabulary.add_ngrams(candidates, max(2, min_count), limit)
    return vocabulary


def compute_idf(corpus: Corpus, size: int, processes: ProcessGroup) -> NDArray[np.float64]:
    """The normalized inverse document frequency of each of `size` ids."""
    document_counts = processes.all_sum(corpus.count_documents(size))
    return compute_normalized_idf(document_counts, int(processes.all_sum(len(corpus))))


def compute_log_count_ratio_weights(
    bags: Corpus, targets: sparse.csr_array, size: int, processes: ProcessGroup
) -> NDArray[np.float32]:
    """`idf * (1 + r)`, where r is the word's largest log count ratio for a class."""
    counts = relevance.count_by_class(bags, targets, size)
    if processes.count > 1:
        columns = counts.data, counts.row.astype(np.int32), counts.col.astype(np.int32)
        data, *indices = (np.concatenate(processes.all_gather_ragged(c)) for c in columns)
        counts = sparse.csr_array((data, indices), counts.shape).tocoo()
    ratios = relevance.compute_log_count_ratios(counts)
    return (compute_idf(bags, size, processes) * (1 + ratios)).astype(np.float32)
