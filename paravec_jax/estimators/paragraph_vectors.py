"""Paragraph vectors as a scikit-learn transformer, with search."""

import dataclasses
import os
import time
from collections.abc import Sequence
from typing import Self, cast

import numpy as np
from numpy.typing import NDArray

from paravec_jax.conversion.gensim_models import adapt_inference
from paravec_jax.data import inputs
from paravec_jax.errors import DivergenceError, ParavecError
from paravec_jax.estimators.base import BLOCK_CHARACTERS, EncodedTexts
from paravec_jax.estimators.continuation import InitialModel
from paravec_jax.estimators.documents import validate_columns
from paravec_jax.estimators.fitting import select_pretrained_rows
from paravec_jax.estimators.loading import load
from paravec_jax.estimators.paragraph_fitting import (
    Encoders,
    check_param_shapes,
    extract_features,
    infer_offsets,
    infer_shards,
    train_encoders,
)
from paravec_jax.estimators.paragraph_lexical import decode_lexical, encode_lexical, fit_lexical
from paravec_jax.estimators.paragraph_models import build_inferences
from paravec_jax.estimators.punctuation import drop_punctuation_only_texts
from paravec_jax.estimators.unlabelled import UnlabelledMixin
from paravec_jax.estimators.word_search import ParagraphWordMixin
from paravec_jax.inference.encoder import Encoder, FrozenArrays
from paravec_jax.inference.lexical import LexicalEncoder
from paravec_jax.inference.prior import Prior
from paravec_jax.options.paragraph import (
    ParagraphKeywords,
    ParagraphOptions,
    resolve_paragraph_options,
)
from paravec_jax.runtime.resources import Resources
from paravec_jax.search.cosine import (
    Vectors,
    compute_mean_direction,
    iterate_row_blocks,
    normalize_rows,
)
from paravec_jax.search.segments import Documents, LazyTermIndex
from paravec_jax.storage.arrays import ArrayTree
from paravec_jax.storage.models import SavedModel
from paravec_jax.text.spelled import SpelledTokens
from paravec_jax.text.tokenizer import Tokenizer
from paravec_jax.text.vocabulary import prune_vocabulary
from paravec_jax.training.vocabulary import gather_tokens

_STORED_PRIOR_KEYS = "centre", "strength", "curvatures", "basis"  # in the order of `Prior`'s fields


def _get_block_characters(options: ParagraphOptions) -> int:
    """For a thread to take at a time. The slower models take fewer."""
    return 3 * BLOCK_CHARACTERS if options.model_names == ["dbow"] else BLOCK_CHARACTERS // 2


def _open_initial_model(init_model: object) -> InitialModel | None:
    if init_model is None:
        return None
    model = load(init_model) if isinstance(init_model, str | os.PathLike) else init_model
    if not hasattr(model, "encoders_"):
        raise ParavecError(
            f"init_model must be a fitted ParagraphVectors, or its directory; got {model!r:.60}."
        )
    fitted = cast(ParagraphVectors, model)
    return InitialModel(fitted.options_, fitted.vocabulary_, fitted.encoders_)


class ParagraphVectors(ParagraphKeywords, UnlabelledMixin, ParagraphWordMixin):
    """Learns a vector for any text from a corpus without labels (Le and Mikolov 2014).

    `ParagraphOptions` declares the keywords. After `fit`, `vectors_` and `ids_` are those of the
    fitted documents, `encoders_` holds each trained model by name, and `seconds_` the time of each
    stage.

    >>> texts = ["the cat purrs", "a cat sleeps", "stocks fell today", "stocks rose today"]
    >>> model = ParagraphVectors().fit(texts, ids=["a", "b", "c", "d"])
    >>> model.transform(["the cat sleeps"]).shape
    (1, 100)
    >>> model.search("stocks fell", k=1)[0][0]
    'c'
    """

    _options_type, _stored_name = ParagraphOptions, "ParagraphVectors"
    options_: ParagraphOptions
    encoders_: Encoders
    mean_: Vectors
    lexical_encoder_: LexicalEncoder | None = None
    seconds_: dict[str, float]

    def _fit_trials(
        self, trials: Sequence[Self], texts: object, y: object, **fit_params: object
    ) -> list[DivergenceError | None]:
        start_time = time.perf_counter()
        initial = _open_initial_model(self.init_model)
        all_params = (trial.get_params(deep=False) for trial in trials)
        validated = [
            cast(ParagraphOptions, self._validate_params(params))
            for params in (map(initial.inherit_options, all_params) if initial else all_params)
        ]
        tokenizer = initial.vocabulary.tokenizer if initial else Tokenizer(validated[0].lowercase)
        with self._acquire_resources(validated[0], len(trials)) as resources:
            stored_texts = list[inputs.Text]() if validated[0].store_texts else None
            vocabulary, tokens, statistics, columns = self._tokenize(
                texts, tokenizer, resources, stored_texts
            )
            spelled = SpelledTokens(vocabulary.words, gather_tokens(tokens, resources))
            terms = LazyTermIndex(spelled)
            document_ids, tags = validate_columns(statistics.text_count, **fit_params)
            options, *_ = all_options = [
                dataclasses.replace(resolve_paragraph_options(o, statistics), init_model=None)
                for o in validated
            ]
            if initial:
                vocabulary = initial.extend_vocabulary(vocabulary, options.min_count)
            vocabulary = prune_vocabulary(
                vocabulary, tokens, options.min_count, options.max_vocabulary
            )
            vectors, coverage = self._read_word_vectors(options.word_vectors, vocabulary)
            pretrained = select_pretrained_rows(vocabulary.words, vectors)
            vocabulary = self._add_ngrams(vocabulary, tokens, options, resources)

            read_time = time.perf_counter()
            results = train_encoders(
                all_options, vocabulary, tokens, pretrained, resources, initial
            )
            seconds = {
                "reading": read_time - start_time,
                "training": time.perf_counter() - read_time,
            }
            self._log_message("Inferring the documents' vectors")
            drop_punctuation_only_texts(vocabulary, tokens)
            block_tokens = _get_block_characters(options) // 5
            for trial, own_options, result in zip(trials, all_options, results, strict=True):
                if isinstance(result, DivergenceError):
                    continue
                inference_start_time = time.perf_counter()
                offsets = infer_shards(
                    vocabulary, result.model, options, tokens, resources, block_tokens
                )
                trial.options_, trial.vocabulary_ = own_options, vocabulary
                trial.coverage_, trial.columns_, trial.converted_ = coverage, columns, False
                trial.encoders_, trial.history_, trial.loop_seconds_ = result
                rows = trial._fit_output(offsets, spelled, resources)
                trial._set_documents(
                    Documents(document_ids, rows, terms, stored_texts, tags),
                    initial.compute_known_mask(vocabulary.words) if initial else False,
                )
                trial.seconds_ = seconds | {"inference": time.perf_counter() - inference_start_time}
        return [result if isinstance(result, DivergenceError) else None for result in results]

    def _normalize_offsets(self, offsets: Vectors) -> Vectors:
        """With `normalize`, overwrites a result of `infer_offsets`. Gives a row per text."""
        if self.options_.normalize:
            is_known = offsets.any(axis=(1, 2), keepdims=True)
            centred = np.where(is_known, normalize_rows(offsets) - self.mean_, 0)
            offsets[:] = normalize_rows(centred) / len(self.mean_) ** 0.5
        return offsets.reshape(len(offsets), self.mean_.size)

    def _add_prior_mean(self, vectors: Vectors) -> Vectors:
        """Without `normalize`, turns offsets into vectors in place. Zero stays zero."""
        if not self.options_.normalize:
            mean = np.concatenate([e.frozen.prior.mean for e in self.encoders_.values()])
            vectors[vectors.any(axis=1)] += mean
        return vectors

    def _fit_output(self, offsets: Vectors, texts: SpelledTokens, resources: Resources) -> Vectors:
        """Fits the steps after inference, and overwrites `offsets` with the texts' vectors."""
        self.mean_ = resources.processes.broadcast(compute_mean_direction(offsets))
        for block in iterate_row_blocks(offsets):
            self._normalize_offsets(block)
        vectors = offsets.reshape(len(offsets), self.mean_.size)
        self.lexical_encoder_ = fit_lexical(texts, vectors, self.options_, resources)
        for _ in self._warn_of_zero_vectors(map(self._add_prior_mean, iterate_row_blocks(vectors))):
            pass
        return vectors

    def _get_block_characters(self) -> int:
        return _get_block_characters(self.options_)

    def _embed_block(self, block: EncodedTexts) -> Vectors:
        offsets = infer_offsets(self.vocabulary_, self.encoders_, self.options_, block.tokens)
        vectors = self._normalize_offsets(offsets)
        if self.lexical_encoder_:
            vectors = self.lexical_encoder_(block.get_spelled_tokens(), vectors)
        return self._add_prior_mean(vectors)

    def _get_width(self) -> int:
        return self.mean_.size

    def loss(self, texts: object) -> float:
        """The objective's mean loss per word of some texts, each with a vector fitted to it."""
        self._check_fitted()
        vocabulary, options, encoders = self.vocabulary_, self.options_, self.encoders_.values()

        def sum_losses(block: EncodedTexts) -> NDArray[np.float64]:
            corpora = (
                (e, extract_features(vocabulary, e, options, block.tokens)) for e in encoders
            )
            return np.array([encoder.compute_text_loss(corpus) for encoder, corpus in corpora])

        sums = self._map_blocks(sum_losses, texts)
        totals, weights = sum(sums, np.zeros((1, 2))).T
        if not weights.all():
            raise ParavecError("These texts have no known word, and so no loss. Pass others.")
        return float(np.sum(totals / weights))

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """A name for each column of `transform`."""
        self._check_fitted()
        columns = range(self.options_.dim)
        return np.array([f"{name}{i}" for name in self.encoders_ for i in columns], object)

    def _encode_model(self, erased_ids: Sequence[int]) -> SavedModel:
        arrays: ArrayTree = {"mean": self.mean_}
        if lexical := self.lexical_encoder_:
            if erased_ids:
                words = np.array(self.vocabulary_.words, object)
                lexical = lexical.erase_words(
                    words[erased_ids].tolist(), np.delete(words, erased_ids).tolist()
                )
            arrays["lexical"] = encode_lexical(lexical)
        for name, encoder in self.encoders_.items():
            params, prior, noise = encoder.frozen
            arrays[name] = {
                "params": params,
                "prior": dict(zip(_STORED_PRIOR_KEYS, prior, strict=True)),
                "noise": noise,
                "word_weights": encoder.word_weights,
                "width": np.int32(encoder.segment_length),
            }
        return SavedModel({"converted": self.converted_}, {}, arrays)

    def _restore(self, saved: SavedModel) -> None:
        arrays, options = saved.arrays, self.options_
        self.mean_ = arrays["mean"]
        if "lexical" in arrays:
            self.lexical_encoder_ = decode_lexical(arrays["lexical"], options)
        self._restore_documents(saved)
        self.encoders_, self.converted_ = {}, saved.metadata["converted"]
        for name, inference in build_inferences(options).items():
            own = arrays[name]
            inference = adapt_inference(inference, own["params"]) if self.converted_ else inference
            if not (isinstance(options.model, str) and isinstance(options.objective, str)):
                check_param_shapes(inference, own["params"], len(own["word_weights"]))
            prior = Prior._make(own["prior"][key] for key in _STORED_PRIOR_KEYS)
            frozen = FrozenArrays(own["params"], prior, own["noise"])
            self.encoders_[name] = Encoder(
                inference, frozen, own["word_weights"], int(own["width"])
            )
