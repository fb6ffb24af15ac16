"""Fits the `LexicalEncoder` of a `ParagraphVectors`, and converts it to and from arrays."""

import numpy as np

from paravec_jax.inference.lexical import LexicalEncoder, fit_lexical_encoder
from paravec_jax.options.paragraph import ParagraphOptions
from paravec_jax.runtime.resources import Resources
from paravec_jax.runtime.threads import map_in_threads
from paravec_jax.search.cosine import Vectors
from paravec_jax.storage.arrays import ArrayTree
from paravec_jax.text.spelled import SpelledTokens
from paravec_jax.text.subwords import SubwordVocabulary

_BLOCK_TOKENS = 2**18


def encode_lexical(encoder: LexicalEncoder) -> ArrayTree:
    """What the options do not say of `encoder`."""
    return {
        "keys": encoder.subwords.keys,
        "counts": encoder.subwords.counts,
        "text_count": np.array([encoder.text_count], np.int32),
        "rows": encoder.rows,
        "projection_mean": encoder.projection_mean,
        "typical_norm": np.array([encoder.typical_norm], np.float32),
    }


def decode_lexical(arrays: ArrayTree, options: ParagraphOptions) -> LexicalEncoder:
    """The inverse of `encode_lexical`."""
    return LexicalEncoder(
        SubwordVocabulary(options.get_char_ngram_range(), arrays["keys"], arrays["counts"]),
        arrays["text_count"].item(),
        options.overlap_weight,
        arrays["rows"],
        arrays["projection_mean"],
        arrays["typical_norm"].item(),
    )


def fit_lexical(
    texts: SpelledTokens, vectors: Vectors, options: ParagraphOptions, resources: Resources
) -> LexicalEncoder | None:
    """Applies the result to `vectors` in place. Only process 0 has them, and the `texts`."""
    ngram_range, processes = options.get_char_ngram_range(), resources.processes
    if not (ngram_range or options.overlap_weight):
        return None
    encoder = fit_lexical_encoder(
        texts, vectors, ngram_range, options.overlap_weight, options.max_vocabulary
    )
    if processes.count > 1:
        arrays = encode_lexical(encoder).items()
        shared = {name: processes.all_gather_ragged(array)[0] for name, array in arrays}
        encoder = decode_lexical(shared, options)

    def encode_block(block: tuple[slice, SpelledTokens]) -> None:
        rows, own_texts = block
        vectors[rows] = encoder(own_texts.drop_unused_words(), vectors[rows])

    for _ in map_in_threads(
        encode_block, texts.iterate_blocks(_BLOCK_TOKENS), resources.thread_count
    ):
        pass
    return encoder
