"""The steps of `fit` that the estimators share: options, resources and the vocabulary."""

import contextlib
import dataclasses
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from paravec_jax.data.inputs import TableTexts, Text, iterate_text_blocks
from paravec_jax.data.read_options import ColumnChoices
from paravec_jax.data.tables import is_tabular
from paravec_jax.data.word_vectors import VectorFile
from paravec_jax.errors import DivergenceError, ParavecError
from paravec_jax.estimators import job
from paravec_jax.estimators.base import BLOCK_CHARACTERS, TextEstimator, observe_blocks
from paravec_jax.options.common import (
    CommonOptions,
    CorpusStatistics,
    drop_runtime_options,
)
from paravec_jax.options.specs import validate_options
from paravec_jax.runtime import devices, forks
from paravec_jax.runtime.resources import Resources
from paravec_jax.storage import values
from paravec_jax.storage.files import PathLike
from paravec_jax.storage.manifest import JsonObject
from paravec_jax.text.corpus import Corpus
from paravec_jax.text.tokenizer import Tokenizer, is_unspaced
from paravec_jax.text.vocabulary import Vocabulary
from paravec_jax.training.initialization import Rows
from paravec_jax.training.vocabulary import add_ngrams, read_tokens


class TokenizedTexts(NamedTuple):
    """Every word, and this process's shard of the texts."""

    vocabulary: Vocabulary
    tokens: Corpus
    statistics: CorpusStatistics
    columns: ColumnChoices | None


def select_pretrained_rows(
    words: list[str], vectors: Mapping[str, NDArray[np.float32]]
) -> Rows | None:
    """The rows of those `words` that have one of `vectors`."""
    indices = [i for i, word in enumerate(words) if word in vectors]
    return (
        Rows(np.array(indices, np.int32), np.stack([vectors[words[i]] for i in indices]))
        if indices
        else None
    )


class FittingMixin(TextEstimator):
    """A subclass defines `_fit_trials`."""

    def validate_options(self) -> CommonOptions:
        """The options with the preset applied.

        Raises every error that does not depend on the texts.
        """
        return self._validate_params(self.get_params(deep=False))

    def _validate_params(self, params: JsonObject) -> CommonOptions:
        options = validate_options(self._options_type, params)
        widths = {"model": getattr(params.get("model"), "dim", None)}
        widths["word_vectors"] = options.word_vectors and VectorFile(options.word_vectors).width
        dim = params["dim"]
        for name, width in widths.items():
            if width and dim not in (None, width):
                raise ParavecError(
                    f"{name} has width {width}, but dim={dim}. Set dim={width}, or leave it out."
                )
            dim = width or dim
        return dataclasses.replace(options, dim=int(dim)) if dim else options

    def _fit_trials(
        self, trials: Sequence[Self], texts: object, y: object, **fit_params: object
    ) -> list[DivergenceError | None]:
        """Fits `trials`, of which this is the first. `fit` is the case of one trial."""
        raise NotImplementedError

    @contextlib.contextmanager
    def _acquire_resources(self, options: CommonOptions, trial_count: int) -> Iterator[Resources]:
        forks.check_not_forked()
        if trial_count > 1:
            options = dataclasses.replace(options, workdir=None, devices=1)
        with job.acquire_resources(options, self._thread_count) as resources:
            has_one_worker = resources.has_one_worker or trial_count > 1
            yield dataclasses.replace(resources, has_one_worker=has_one_worker)

    def _tokenize(
        self,
        texts: object,
        tokenizer: Tokenizer,
        resources: Resources,
        stored_texts: list[Text] | None = None,
        observe: Callable[[list[Text]], object] | None = None,
    ) -> TokenizedTexts:
        """Reads the training texts. They are appended to `stored_texts`, and go to `observe`."""
        processes, table = resources.processes, TableTexts(texts) if is_tabular(texts) else None
        blocks = iterate_text_blocks(table or texts, BLOCK_CHARACTERS * processes.count)
        if stored_texts is not None:
            blocks = observe_blocks(blocks, stored_texts.extend)
        if observe:
            blocks = observe_blocks(blocks, observe)
        vocabulary, tokens = read_tokens(blocks, tokenizer, resources)
        text_count = int(processes.all_sum(len(tokens)))
        if text_count < processes.count:
            raise ParavecError(
                f"{processes.count} processes cannot shard {text_count} texts. Use fewer."
            )
        frequent_ids = np.argsort(-vocabulary.counts)[:1000].tolist()
        unspaced_fraction = float(np.mean([is_unspaced(vocabulary.words[i]) for i in frequent_ids]))
        statistics = CorpusStatistics(int(vocabulary.counts.sum()), text_count, unspaced_fraction)
        statistics = statistics._replace(is_on_accelerator=devices.is_accelerator())
        return TokenizedTexts(
            vocabulary, tokens, statistics, table.reader.columns if table else None
        )

    def _add_ngrams(
        self, vocabulary: Vocabulary, tokens: Corpus, options: CommonOptions, resources: Resources
    ) -> Vocabulary:
        limits = {
            "max_length": options.ngrams,
            "min_count": options.min_count,
            "limit": options.max_vocabulary,
        }
        vocabulary = add_ngrams(vocabulary, tokens, resources, **limits)
        text_count, token_count = resources.processes.all_sum([len(tokens), len(tokens.ids)])
        self._log_message(
            f"{text_count:,} texts, {token_count:,} tokens; {len(vocabulary.words):,} words "
            f"and {len(vocabulary.keys):,} n-grams kept; training on {devices.describe_device()}"
        )
        self._log_options(options)
        return vocabulary

    def _log_message(self, message: str) -> None:
        if self.verbose:
            print(message, file=sys.stderr)

    def _log_options(self, options: CommonOptions) -> None:
        shown = values.encode_options(drop_runtime_options(vars(options)))
        shown = values.decode_options(shown)
        self._log_message(" ".join(f"{name}={v}" for name, v in shown.items() if v is not None))

    def _read_word_vectors(
        self, path: PathLike | None, vocabulary: Vocabulary, extra_word_count: int = 0
    ) -> tuple[dict[str, NDArray[np.float32]], dict[str, float] | None]:
        """The vectors by word, and their coverage."""
        if path is None:
            return {}, None
        vectors = VectorFile(path).read(
            vocabulary.tokenizer, set(vocabulary.words), extra_word_count
        )
        is_covered = np.array([word in vectors for word in vocabulary.words])
        if not is_covered.any():
            raise ParavecError(f"{path} has none of the texts' words. Check its language.")
        counts = vocabulary.without_ngrams.counts
        coverage = {
            "words": is_covered.mean().item(),
            "tokens": (counts @ is_covered / counts.sum()).item(),
        }
        self._log_message(
            "Word vectors cover {words:.1%} of words, {tokens:.1%} of tokens".format(**coverage)
        )
        return vectors, coverage
