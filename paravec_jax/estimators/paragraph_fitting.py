"""Trains the models of a `ParagraphVectors` on tokenized texts, and infers texts with them."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from paravec_jax.batching.segments import SegmentedCorpus
from paravec_jax.errors import DivergenceError, ParavecError
from paravec_jax.estimators import job
from paravec_jax.estimators.continuation import InitialModel
from paravec_jax.estimators.paragraph_models import (
    build_inferences,
    get_feature_format,
    get_heuristics,
)
from paravec_jax.inference.encoder import Encoder, Inference
from paravec_jax.losses.paragraph import ParagraphBatch, compute_paragraph_loss, init_trained_params
from paravec_jax.models.base import Model
from paravec_jax.options.paragraph import ParagraphOptions
from paravec_jax.runtime.random import make_key
from paravec_jax.runtime.resources import Resources
from paravec_jax.runtime.spool import concatenate_blocks
from paravec_jax.runtime.threads import map_in_threads
from paravec_jax.search.cosine import Vectors
from paravec_jax.sparse.products import Params
from paravec_jax.text.corpus import Corpus
from paravec_jax.text.vocabulary import Vocabulary
from paravec_jax.training.initialization import Rows
from paravec_jax.training.loop import TrainingResult
from paravec_jax.training.paragraph import (
    ParagraphData,
    ParagraphLoss,
    ParagraphRunBuilder,
    get_param_shapes,
)
from paravec_jax.training.run import History

type Encoders = dict[str, Encoder]

MAX_SOFTMAX_WORDS = 100_000


def _select_vocabulary(vocabulary: Vocabulary, model: Model) -> Vocabulary:
    return vocabulary if model.is_bag else vocabulary.without_ngrams


def _describe_loss(inference: Inference) -> str:
    """So that a checkpoint is not resumed after a user's model or objective has been edited."""
    model, objective, counts = inference.model, inference.objective, np.ones(4)
    corpus = Corpus(np.arange(4, dtype=np.int32), np.array([0, 4]))
    segmented = SegmentedCorpus(corpus, 4, np.ones(4, np.float32), model.context_sizes)
    segments = segmented.gather_segments(np.arange(1))

    def compute_loss() -> object:
        params = init_trained_params(make_key(0), model, objective, jnp.asarray(counts), 1)
        params |= objective.make_constants(counts, counts / 4)
        return compute_paragraph_loss(
            model, objective, params, ParagraphBatch(segments, jnp.arange(256) % 4)
        )

    return job.describe_computation(compute_loss)


def check_param_shapes(inference: Inference, stored: Params, vocabulary_size: int) -> None:
    """Raises unless a user's model and objective have the parameters that were `stored`."""
    trained, _constants = get_param_shapes(inference.model, inference.objective, vocabulary_size)
    for name, shapes in trained.items():
        expected, actual = (jax.tree.map(np.shape, tree) for tree in (shapes, stored.get(name)))
        if name != "paragraphs" and expected != actual:
            raise ParavecError(
                f"The stored parameter {name!r} has the shape {actual}, but the model and "
                f"objective that were passed need {expected}. Pass the objects that the model "
                "was fitted with."
            )


def _sum_histories(histories: list[History]) -> History:
    """The models' losses together. One with fewer epochs keeps its last."""
    return [
        {key: sum(own[: epoch + 1][-1][key] for own in histories) for key in histories[0][0]}
        for epoch in range(max(map(len, histories)))
    ]


def _join_results(
    names: Sequence[str], results: Sequence[TrainingResult[Encoder] | DivergenceError]
) -> TrainingResult[Encoders] | DivergenceError:
    trained = []
    for result in results:
        if isinstance(result, DivergenceError):
            return result
        trained.append(result)
    encoders, histories, seconds = zip(*trained, strict=True)
    return TrainingResult(
        dict(zip(names, encoders, strict=True)), _sum_histories(list(histories)), sum(seconds)
    )


def train_encoders(
    trials: Sequence[ParagraphOptions],
    vocabulary: Vocabulary,
    tokens: Corpus,
    pretrained: Rows | None,
    resources: Resources,
    initial: InitialModel | None = None,
) -> list[TrainingResult[Encoders] | DivergenceError]:
    """The models of each trial, by name. The trials differ only in seed and learning rate."""
    options, inferences = trials[0], build_inferences(trials[0])
    if options.objective == "softmax" and len(vocabulary) > MAX_SOFTMAX_WORDS:
        raise ParavecError(
            f'objective="softmax" takes up to {MAX_SOFTMAX_WORDS:,} words; got '
            f"{len(vocabulary):,}. "
            "Choose another objective, or set max_vocabulary."
        )
    data: list[object] = [tokens.ids, tokens.offsets]
    data += [pretrained.indices.tolist(), *pretrained.values] if pretrained else [[]]
    initial_rows = {
        name: initial.select_rows(name, _select_vocabulary(vocabulary, inference.model))
        for name, inference in inferences.items()
        if initial
    }
    data += [
        a.ravel() for tables in initial_rows.values() for rows in tables.values() for a in rows
    ]
    if resources.directory and not (
        isinstance(options.model, str) and isinstance(options.objective, str)
    ):
        data += map(_describe_loss, inferences.values())
    stores, results = job.open_checkpoints(inferences, options, resources, data), []
    for name, inference in inferences.items():
        model, own_vocabulary = inference.model, _select_vocabulary(vocabulary, inference.model)
        skip_gram_window = (options.window or 0) * (model.is_bag and options.train_words)
        feature_format = get_feature_format(model, options)
        # A bag has a word's repeats in one step, which only a normalized step tolerates.
        is_normalized = isinstance(options.optimizer, str) and options.optimizer != "sgd"
        if skip_gram_window or (feature_format == "bag" and not is_normalized):
            feature_format = "sequence"
        corpus = own_vocabulary.extract_all_features(
            tokens, feature_format, resources.thread_count, resources.directory
        )
        epochs = (name == "dm" and options.dm_epochs) or options.epochs
        builder = ParagraphRunBuilder(
            ParagraphLoss(model, inference.objective, skip_gram_window),
            inference,
            get_heuristics(options),
            ParagraphData(
                corpus,
                own_vocabulary.counts,
                own_vocabulary.words,
                pretrained,
                initial_rows.get(name),
            ),
            dataclasses.replace(job.make_schedule(options, options.batch_size), epochs=epochs),
            resources,
            job.get_resumed_parallel_config(stores[name]),
        )
        results.append(job.train_trials(builder.build, trials, resources, stores[name]))
        del corpus, builder
    return [_join_results(list(inferences), by_model) for by_model in zip(*results, strict=True)]


def extract_features(
    vocabulary: Vocabulary, encoder: Encoder, options: ParagraphOptions, tokens: Corpus
) -> Corpus:
    """Encoded texts as `encoder` reads them."""
    model = encoder.inference.model
    return _select_vocabulary(vocabulary, model).extract_features(
        tokens, get_feature_format(model, options)
    )


def infer_offsets(
    vocabulary: Vocabulary, encoders: Encoders, options: ParagraphOptions, tokens: Corpus
) -> Vectors:
    """Each text's offset from each model's prior mean, as [text, model, dim]."""
    return np.stack(
        [e(extract_features(vocabulary, e, options, tokens)) for e in encoders.values()], 1
    )


def infer_shards(
    vocabulary: Vocabulary,
    encoders: Encoders,
    options: ParagraphOptions,
    tokens: Corpus,
    resources: Resources,
    block_tokens: int,
) -> Vectors:
    """`infer_offsets` of every process's shard, in the corpus's order.

    Only process 0 keeps them.
    """
    infer = functools.partial(infer_offsets, vocabulary, encoders, options)
    processes, shape = resources.processes, (-1, len(encoders), options.dim)
    blocks = map_in_threads(infer, tokens.iterate_blocks(block_tokens), resources.thread_count)
    offsets = concatenate_blocks(blocks, resources.directory).reshape(shape)
    if processes.count == 1:
        return offsets
    kept = (block for block in processes.gather_shards(offsets) if processes.index == 0)
    return concatenate_blocks(kept, resources.directory).reshape(shape)
