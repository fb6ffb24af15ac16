"""The stages of `DANEncoder.fit`: running the teacher, and training."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from paravec_jax.errors import DivergenceError, ParavecError
from paravec_jax.estimators import job
from paravec_jax.estimators.encoder_words import (
    map_to_spellings,
    read_extra_vocabulary,
    select_extra_words,
)
from paravec_jax.estimators.teachers import TeacherRunner, load_teacher
from paravec_jax.inference.embedder import Embedder, FeatureExtractor
from paravec_jax.options.encoder import EncoderOptions, resolve_encoder_options
from paravec_jax.runtime.resources import Resources
from paravec_jax.search.cosine import Vectors
from paravec_jax.text.corpus import Corpus
from paravec_jax.text.spans import iterate_spans
from paravec_jax.text.vocabulary import Vocabulary
from paravec_jax.training import distillation
from paravec_jax.training.loop import TrainingResult
from paravec_jax.training.vocabulary import add_ngrams

_SPANS_PER_QUERY = 4
_QUERY_CHARACTERS = 200


class Examples(NamedTuple):
    """What the teacher has embedded."""

    extractor: FeatureExtractor
    is_extra_word: NDArray[np.bool_]  # whether the model would have it without the corpus
    bags: Corpus
    query_bags: Corpus
    vectors: distillation.Targets  # still in the teacher's space


class Student(NamedTuple):
    """The result of training."""

    embedder: Embedder
    query_map: Vectors | None


class Distiller:
    """Opens the teacher and `extra_vocabulary` first, so that an error in either costs no time."""

    def __init__(self, options: EncoderOptions, resources: Resources) -> None:
        self._options, self._resources = options, resources
        self._extra_strings = read_extra_vocabulary(options)
        self._teacher = load_teacher(options)

    def _extend_vocabulary(
        self, vocabulary: Vocabulary, spans: Sequence[str]
    ) -> tuple[Vocabulary, dict[str, str]]:
        """Adds the extra words and the n-grams of `spans`.

        Also gives the spelling of each word that is known from outside the corpus.
        """
        options, tokenizer = self._options, vocabulary.tokenizer
        teacher_strings = self._teacher.list_words() if options.extra_words else []
        teacher_words = map_to_spellings(teacher_strings, tokenizer)
        user_words = map_to_spellings(self._extra_strings, tokenizer)
        selected = select_extra_words([*teacher_words], vocabulary, options.extra_words)
        vocabulary = vocabulary.append_words([*user_words, *selected])
        vocabulary = add_ngrams(
            vocabulary,
            vocabulary.encode(spans),
            self._resources,
            max_length=options.ngrams,
            min_count=options.min_count,
            limit=options.max_vocabulary,
        )
        return vocabulary, teacher_words | user_words

    def _list_queries(self, spans: Sequence[str]) -> list[str]:
        """The starts of some spans, unless the teacher treats a query as it does a document."""
        if self._teacher.query_prompt == self._teacher.document_prompt:
            return []
        return [next(iterate_spans(span, _QUERY_CHARACTERS)) for span in spans[::_SPANS_PER_QUERY]]

    def collect_examples(self, vocabulary: Vocabulary, spans: Sequence[str]) -> Examples:
        """Extends the corpus's `vocabulary`, and runs the teacher on its words and on `spans`."""
        if not spans:
            raise ParavecError("The texts are all white space. Pass texts that are not empty.")
        options, spans = self._options, self._teacher.truncate(spans)
        vocabulary, extra_spellings = self._extend_vocabulary(vocabulary, spans)
        spellings = extra_spellings | map_to_spellings(spans, vocabulary.tokenizer)
        words = [spellings.get(word, word) for word in vocabulary.words]
        queries = self._list_queries(spans)
        runner = TeacherRunner(self._teacher, self._resources.directory, options.verbose)
        options.check_teacher_width(runner.measure_width(spans[0]))
        vectors = distillation.Targets(
            runner.embed(spans, "texts"),
            runner.embed(words, "words"),
            runner.embed(queries, "queries", is_query=True),
        )
        extractor = FeatureExtractor(vocabulary, options.get_char_ngram_range())
        bags, query_bags = (
            extractor(vocabulary.find_ids(scanned), scanned.get_strings)
            for scanned in map(vocabulary.tokenizer.scan, (spans, queries))
        )
        is_extra_word = np.array([word in extra_spellings for word in vocabulary.words])
        return Examples(extractor, is_extra_word, bags, query_bags, vectors)

    def train(
        self,
        examples: Examples,
        trials: Sequence[EncoderOptions],
        log_options: Callable[[EncoderOptions], None],
    ) -> tuple[list[EncoderOptions], list[TrainingResult[Student] | DivergenceError]]:
        """The resolved options, and the result, of each of `trials`."""
        prompts = self._teacher.document_prompt, self._teacher.query_prompt
        options, *_ = all_options = [
            dataclasses.replace(
                resolve_encoder_options(trial, *examples.vectors.texts.shape),
                document_prompt=prompts[0],
                query_prompt=prompts[1],
            )
            for trial in trials
        ]
        log_options(options)
        bags, feature_count = examples.bags, len(examples.extractor.vocabulary)
        targets = distillation.compute_targets(*examples.vectors, options.dim, options.whitening)
        data = [bags.ids, bags.offsets, bags.counts, targets.texts, targets.words, feature_count]
        anonymous = dataclasses.replace(options, teacher_model=None)  # a function has an address
        (store,) = job.open_checkpoints(["encoder"], anonymous, self._resources, data).values()
        accumulator = distillation.compute_initial_accumulator_value(options.dim)
        schedule = job.make_schedule(options, options.batch_size, None, accumulator)
        builder = distillation.DistillationRunBuilder(
            bags, targets, feature_count, options.kept_features, schedule
        )

        def add_query_map(result: TrainingResult[Embedder]) -> TrainingResult[Student]:
            query_map = None
            if len(targets.queries):
                vectors = result.model(examples.query_bags)
                query_map = distillation.fit_query_map(vectors, targets.queries)
            return TrainingResult(
                Student(result.model, query_map), result.history, result.loop_seconds
            )

        results = job.train_trials(builder.build, all_options, self._resources, store)
        return all_options, [
            r if isinstance(r, DivergenceError) else add_query_map(r) for r in results
        ]
