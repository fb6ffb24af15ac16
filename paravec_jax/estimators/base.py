"""The scikit-learn base of the estimators, which maps a function over blocks of encoded texts."""

import copy
import dataclasses
import functools
import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import ClassVar, Literal, Self, overload

import joblib
import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags, metadata_routing
from sklearn.utils.validation import check_is_fitted

from paravec_jax.data.inputs import TableTexts, Text, iterate_text_blocks
from paravec_jax.data.read_options import ColumnChoices
from paravec_jax.data.tables import is_tabular
from paravec_jax.errors import ParavecError, UnknownTextWarning
from paravec_jax.estimators.punctuation import compute_coverage, drop_punctuation_only_texts
from paravec_jax.options.common import CommonOptions
from paravec_jax.options.specs import check_option_names
from paravec_jax.runtime import forks
from paravec_jax.runtime.threads import map_in_threads
from paravec_jax.search.cosine import Vectors
from paravec_jax.text.corpus import Corpus
from paravec_jax.text.spelled import SpelledTokens
from paravec_jax.text.tokenizer import Tokens
from paravec_jax.text.vocabulary import Vocabulary
from paravec_jax.training.run import History

BLOCK_CHARACTERS = 400_000  # that a thread takes at a time


_count_cores = functools.cache(joblib.cpu_count)


@dataclasses.dataclass(frozen=True, eq=False)
class EncodedTexts:
    """A block of texts: their ids in a model's vocabulary, and the scan that those came from."""

    tokens: Corpus
    scanned: Tokens

    @functools.cached_property
    def _spelled_tokens(self) -> SpelledTokens:
        return SpelledTokens.from_scan(self.scanned)

    def get_spelled_tokens(self) -> SpelledTokens:
        return self._spelled_tokens


def observe_blocks(
    blocks: Iterable[list[Text]], observe: Callable[[list[Text]], object]
) -> Iterator[list[Text]]:
    """Streams `blocks`, and first passes each to `observe`."""
    for block in blocks:
        observe(block)
        yield block


def stack_blocks(blocks: Iterable[NDArray[np.float32]], width: int) -> NDArray[np.float32]:
    """The rows of `blocks`. Unlike `np.concatenate`, it never holds them all twice."""
    buffer = bytearray()
    for block in blocks:
        buffer += np.ascontiguousarray(block, np.float32).data
    return np.frombuffer(buffer, np.float32).reshape(-1, width)


class TextEstimator(TransformerMixin, BaseEstimator):
    """A subclass also derives from the keyword class of its options, which gives it `__init__`."""

    _options_type: ClassVar[type[CommonOptions]]
    __metadata_request__transform: ClassVar = {"return_coverage": metadata_routing.UNUSED}

    options_: CommonOptions
    """The options as they were used, with none left for the preset or the corpus to decide."""
    vocabulary_: Vocabulary
    history_: History
    """For each epoch, `loss` and, with a validation fraction, `held_out_loss`."""
    loop_seconds_: float
    """The time of the training steps, without initialization and compilation."""
    coverage_: dict[str, float] | None
    """The fractions of the `words` and of the `tokens` that `word_vectors` has."""
    columns_: ColumnChoices | None = None
    """The columns that were read, if the model was trained on a table or with the command line."""

    def __new__(cls, *args: object, **options: object) -> Self:
        check_option_names(cls._options_type, options)
        return super().__new__(cls)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False  # as for TfidfVectorizer
        tags.transformer_tags.preserves_dtype = []
        return tags

    def __sklearn_clone__(self) -> Self:
        """`init_model` stays fitted."""
        params = self.get_params(deep=False)
        if params.get("init_model") is None:
            return super().__sklearn_clone__()
        result = clone(copy.copy(self).set_params(init_model=None))
        return result.set_params(init_model=params["init_model"])

    def __getstate__(self) -> dict[str, object]:
        """Omits the vocabulary's cached hash tables, which cannot be mapped read-only."""
        state = dict(super().__getstate__())
        if "vocabulary_" in state:
            state["vocabulary_"] = dataclasses.replace(self.vocabulary_)
        return state

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(state)
        if "options_" in state:  # its arrays have started JAX
            forks.record_jax_process()

    def _check_fitted(self) -> None:
        if not hasattr(self, "options_"):  # scikit-learn's own test would slow a single text
            check_is_fitted(self, "options_")

    @property
    def _thread_count(self) -> int:
        if self.n_jobs == 0:
            raise ParavecError("n_jobs=0 would use no thread. Pass 1 or more, or None for all.")
        jobs = -1 if self.n_jobs is None else self.n_jobs
        return int(jobs if jobs > 0 else max(1, _count_cores() + 1 + jobs))

    def _iterate_blocks(
        self, texts: object, block_characters: int, max_block_texts: float = math.inf
    ) -> Iterator[list[Text]]:
        self._check_fitted()
        texts = TableTexts(texts, self.columns_) if is_tabular(texts) else texts
        return iterate_text_blocks(texts, block_characters, max_block_texts)

    def _observe_texts(
        self, texts: object, observe: Callable[[list[Text]], object]
    ) -> Iterator[Text]:
        """Streams `texts`, and first passes each block of them to `observe`."""
        blocks = observe_blocks(self._iterate_blocks(texts, BLOCK_CHARACTERS), observe)
        return itertools.chain.from_iterable(blocks)

    def compute_coverage(self, texts: object) -> NDArray[np.float64]:
        """For each text, the fraction of its words that are in the model's vocabulary."""
        blocks = self._iterate_blocks(texts, BLOCK_CHARACTERS)
        return np.concatenate([[], *(compute_coverage(self.vocabulary_, b) for b in blocks)])

    def _call_with_coverage[Result](
        self, function: Callable[[object], Result], texts: object
    ) -> tuple[Result, NDArray[np.float64]]:
        """`function(texts)`, and `compute_coverage(texts)`, in one pass over them."""
        blocks = [np.empty(0)]
        observed = self._observe_texts(
            texts, lambda block: blocks.append(compute_coverage(self.vocabulary_, block))
        )
        return function(observed), np.concatenate(blocks)

    def transform_blocks(self, texts: object) -> Iterator[Vectors]:
        """`transform` for a stream of any length: the vectors, a block of rows at a time."""
        raise NotImplementedError

    @overload
    def transform(self, X: object, *, return_coverage: Literal[False] = False) -> Vectors: ...

    @overload
    def transform(
        self, X: object, *, return_coverage: Literal[True]
    ) -> tuple[Vectors, NDArray[np.float64]]: ...

    def transform(
        self, X: object, *, return_coverage: bool = False
    ) -> Vectors | tuple[Vectors, NDArray[np.float64]]:
        """A row for each text, which depends on nothing but the model and that text.

        With `return_coverage`, also the fraction of each text's words that the model knows.
        """

        def stack_vectors(texts: object) -> Vectors:
            return stack_blocks(self.transform_blocks(texts), self._get_width())

        return self._call_with_coverage(stack_vectors, X) if return_coverage else stack_vectors(X)

    def _get_width(self) -> int:
        raise NotImplementedError

    def _map_texts[Result](
        self,
        function: Callable[[EncodedTexts], Result],
        texts: object,
        block_characters: int,
        max_block_texts: float = math.inf,
    ) -> Iterator[Result]:
        """`function` of each block of `texts`, on threads and in order."""
        blocks = self._iterate_blocks(texts, block_characters, max_block_texts)
        forks.check_not_forked()
        vocabulary, thread_count = self.vocabulary_, self._thread_count

        def process_block(block: list[Text]) -> Result:
            scanned = vocabulary.tokenizer.scan(block)
            tokens = drop_punctuation_only_texts(vocabulary, vocabulary.find_ids(scanned))
            return function(EncodedTexts(tokens, scanned))

        # Where all cores are in use, an extra thread works while another waits for the GIL.
        return map_in_threads(
            process_block, blocks, thread_count + (1 < thread_count == _count_cores())
        )

    def _warn_of_unknown(self, unknown_count: int, text_count: int, result: str) -> None:
        if unknown_count:
            message = (
                f"{unknown_count:,} of {text_count:,} texts have no known word, and get {result}."
            )
            warnings.warn(message, UnknownTextWarning, stacklevel=4)
