"""Builds an estimator from a gensim model."""

import dataclasses
from typing import cast

import numpy as np

from paravec_jax.conversion.doc2vec import read_doc2vec
from paravec_jax.conversion.gensim_models import (
    convert_encoder,
    convert_vocabulary,
    translate_options,
)
from paravec_jax.data.inputs import validate_ids
from paravec_jax.estimators.paragraph_models import build_inferences
from paravec_jax.estimators.paragraph_vectors import ParagraphVectors
from paravec_jax.options.common import CorpusStatistics
from paravec_jax.options.paragraph import ParagraphOptions, resolve_paragraph_options
from paravec_jax.options.stored import LEXICAL_OPTIONS_OFF
from paravec_jax.runtime import forks
from paravec_jax.search.segments import Documents
from paravec_jax.text.tokenizer import Tokenizer


def from_gensim(model: object) -> ParagraphVectors:
    """Converts a trained gensim 4 `Doc2Vec`, or the path of a saved one, which needs no gensim.

    The result has the stored document vectors, and infers new ones into the same space.
    """
    forks.check_not_forked()
    source = read_doc2vec(model)
    result = ParagraphVectors().set_params(**translate_options(source), **LEXICAL_OPTIONS_OFF)
    options = cast(ParagraphOptions, result.validate_options())
    result.vocabulary_, rows = convert_vocabulary(source, Tokenizer(options.lowercase, version=1))
    options = resolve_paragraph_options(
        options, CorpusStatistics(source.corpus_total_words, source.corpus_count)
    )
    result.options_ = dataclasses.replace(
        options, damping=None, spectral_start=None, prior=None, frequency_bias=None
    )
    inferences = build_inferences(options).items()
    result.encoders_ = {
        name: convert_encoder(source, rows, inference) for name, inference in inferences
    }
    result.history_, result.coverage_, result.converted_ = [], None, True
    result._set_documents(Documents(validate_ids(source.tags), source.tag_vectors))
    result.mean_ = np.zeros((1, options.dim), np.float32)
    return result
