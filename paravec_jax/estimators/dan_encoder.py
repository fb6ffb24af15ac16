"""A Deep Averaging Network that is distilled from a teacher, as a transformer with search."""

import time
from collections.abc import Iterator, Sequence
from typing import Self, cast

import numpy as np
from numpy.typing import NDArray

from paravec_jax.data.inputs import Text
from paravec_jax.errors import DivergenceError
from paravec_jax.estimators.base import EncodedTexts, stack_blocks
from paravec_jax.estimators.documents import validate_columns
from paravec_jax.estimators.encoder_fitting import Distiller
from paravec_jax.estimators.punctuation import drop_punctuation_only_texts
from paravec_jax.estimators.unlabelled import UnlabelledMixin
from paravec_jax.estimators.word_search import WordSearchMixin
from paravec_jax.inference.embedder import Embedder, FeatureExtractor
from paravec_jax.options.encoder import EncoderKeywords, EncoderOptions
from paravec_jax.runtime.resources import Resources
from paravec_jax.runtime.spool import concatenate_blocks
from paravec_jax.runtime.threads import map_in_threads
from paravec_jax.search.cosine import Vectors, normalize_rows
from paravec_jax.search.segments import Documents, LazyTermIndex
from paravec_jax.storage.arrays import ArrayTree
from paravec_jax.storage.models import SavedModel
from paravec_jax.text.corpus import Corpus
from paravec_jax.text.spans import SpanSampler
from paravec_jax.text.spelled import SpelledTokens
from paravec_jax.text.tokenizer import Tokenizer
from paravec_jax.text.vocabulary import prune_vocabulary
from paravec_jax.training.vocabulary import gather_tokens

_BLOCK_TOKENS = 2**17


class DANEncoder(EncoderKeywords, UnlabelledMixin, WordSearchMixin):
    """Learns to give a text the vector that `teacher_model` does, as a sum of word vectors.

    `EncoderOptions` declares the keywords. After `fit`, `vectors_` and `ids_` are those of the
    fitted documents, and `seconds_` has the time of each stage. Only `fit` needs the teacher.

    >>> def count_vowels(texts):  # in place of "sentence-transformers/all-MiniLM-L6-v2"
    ...     return [[text.count(vowel) for vowel in "aeiou"] for text in texts]
    >>> model = DANEncoder(teacher_model=count_vowels, extra_vocabulary=["lotto"])
    >>> model.fit(["a black cat", "two old owls"], ids=["a", "o"]).search("lotto", k=1)[0][0]
    'o'
    """

    _options_type, _stored_name = EncoderOptions, "DANEncoder"
    options_: EncoderOptions
    feature_extractor_: FeatureExtractor
    embedder_: Embedder
    query_map_: Vectors | None
    """From a text's vector to its vector as a query, if the teacher's prompts differ."""
    seconds_: dict[str, float]

    def _fit_trials(
        self, trials: Sequence[Self], texts: object, y: object, **fit_params: object
    ) -> list[DivergenceError | None]:
        start_time = time.perf_counter()
        validated = [cast(EncoderOptions, trial.validate_options()) for trial in trials]
        options = validated[0]
        with self._acquire_resources(options, len(trials)) as resources:
            distiller = Distiller(options, resources)
            load_time = time.perf_counter()
            sampler = SpanSampler(options.max_teacher_texts, options.max_span_characters)
            stored_texts = list[Text]() if options.store_texts else None
            vocabulary, tokens, statistics, columns = self._tokenize(
                texts, Tokenizer(options.lowercase), resources, stored_texts, sampler.add
            )
            spelled = SpelledTokens(vocabulary.words, gather_tokens(tokens, resources))
            ids, tags = validate_columns(statistics.text_count, **fit_params)
            vocabulary = prune_vocabulary(
                vocabulary, tokens, options.min_count, options.max_vocabulary
            )

            read_time = time.perf_counter()
            examples = distiller.collect_examples(vocabulary, sampler.list_spans())
            teacher_time = time.perf_counter()
            all_options, results = distiller.train(examples, validated, self._log_options)
            seconds = {
                "reading": read_time - load_time,
                "teacher": load_time - start_time + teacher_time - read_time,
                "training": time.perf_counter() - teacher_time,
            }
            vocabulary, terms = examples.extractor.vocabulary, LazyTermIndex(spelled)
            for trial, own_options, result in zip(trials, all_options, results, strict=True):
                if isinstance(result, DivergenceError):
                    continue
                inference_start_time = time.perf_counter()
                (embedder, query_map), history, loop_seconds = result
                blocks = _embed_corpus(examples.extractor, embedder, spelled, resources)
                vectors = concatenate_blocks(self._warn_of_zero_vectors(blocks))
                trial.options_, trial.vocabulary_ = own_options, vocabulary
                trial.feature_extractor_, trial.embedder_ = examples.extractor, embedder
                trial.query_map_, trial.coverage_, trial.columns_ = query_map, None, columns
                trial.history_, trial.loop_seconds_ = history, loop_seconds
                vectors = vectors.reshape(-1, own_options.dim)
                trial._set_documents(
                    Documents(ids, vectors, terms, stored_texts, tags), examples.is_extra_word
                )
                trial.seconds_ = seconds | {"inference": time.perf_counter() - inference_start_time}
        return [result if isinstance(result, DivergenceError) else None for result in results]

    def _embed_block(self, block: EncodedTexts) -> Vectors:
        return self.embedder_(self.feature_extractor_(block.tokens, block.scanned.get_strings))

    def _embed_queries(self, block: EncodedTexts) -> Vectors:
        vectors = self._embed_block(block)
        return vectors if self.query_map_ is None else normalize_rows(vectors @ self.query_map_)

    def transform_queries(self, X: object) -> Vectors:
        """The vectors that `search` uses. Without a query prompt they are those of `transform`."""
        blocks = self._warn_of_zero_vectors(self._map_blocks(self._embed_queries, X))
        return stack_blocks(blocks, self._get_width())

    def _get_width(self) -> int:
        self._check_fitted()
        return self.options_.dim

    def _get_word_table(self) -> Vectors:
        return self.embedder_.embeddings

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """A name for each column of `transform`."""
        return np.array([f"encoder{i}" for i in range(self._get_width())], object)

    def _encode_model(self, erased_ids: Sequence[int]) -> SavedModel:
        arrays: ArrayTree = dict(vars(self.embedder_))
        if self.query_map_ is not None:
            arrays["query_map"] = self.query_map_
        return SavedModel({}, {}, arrays)

    def _restore(self, saved: SavedModel) -> None:
        arrays, ngram_range = saved.arrays, self.options_.get_char_ngram_range()
        self.feature_extractor_ = FeatureExtractor(self.vocabulary_, ngram_range)
        self.embedder_ = Embedder(arrays["embeddings"], arrays["word_weights"])
        self.query_map_ = arrays.get("query_map")
        self._restore_documents(saved)


def _embed_corpus(
    extractor: FeatureExtractor, embedder: Embedder, texts: SpelledTokens, resources: Resources
) -> Iterator[Vectors]:
    """The vectors of texts that are already tokenized, in blocks."""
    vocabulary = extractor.vocabulary
    new_ids = vocabulary.find_word_ids(texts.words)

    def embed_block(block: Corpus) -> Vectors:
        tokens = drop_punctuation_only_texts(vocabulary, Corpus(new_ids[block.ids], block.offsets))
        bags = extractor(tokens, lambda positions: [texts.words[i] for i in block.ids[positions]])
        return embedder(bags)

    blocks = texts.tokens.iterate_blocks(_BLOCK_TOKENS)
    return map_in_threads(embed_block, blocks, resources.thread_count)
