"""The options that all estimators have."""

import dataclasses
import numbers
import os
from collections.abc import Mapping
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from paravec_jax.errors import ParavecError
from paravec_jax.options.specs import Options, Requirement, option

RUNTIME_OPTION_NAMES = {
    "n_jobs",
    "devices",
    "distributed",
    "workdir",
    "checkpoint_seconds",
    "verbose",
    "init_model",
    "extra_vocabulary",
}
"""Options that say where, how and from what a model is trained. They are not saved with it."""

NAMED_OPTIMIZER = Requirement(lambda o: isinstance(o.optimizer, str), "a named optimizer")
_MAX_CHAR_NGRAM_LENGTH = 10
_WORKDIR = Requirement(lambda o: o.workdir is not None, "a workdir")

# Those of optax treat each element independently, and so can be given any subset of the rows.
OptimizerName = Literal[
    "adagrad",
    "elementwise_adagrad",
    "sgd",
    "adam",
    "optax.adabelief",
    "optax.adadelta",
    "optax.adagrad",
    "optax.adamax",
    "optax.adamw",
    "optax.amsgrad",
    "optax.lion",
    "optax.nadam",
    "optax.radam",
    "optax.rmsprop",
    "optax.yogi",
]


@runtime_checkable
class Transformation(Protocol):
    """An `optax.GradientTransformation`. Naming that class would import JAX."""

    @property
    def init(self) -> object: ...

    @property
    def update(self) -> object: ...


class FittedModel(Protocol):
    """A fitted estimator, or a `FrozenEstimator` of one."""

    @property
    def options_(self) -> object: ...


def drop_runtime_options(options: Mapping[str, object]) -> dict[str, object]:
    """The options that are saved with a model."""
    return {name: value for name, value in options.items() if name not in RUNTIME_OPTION_NAMES}


def check_transformation(name: str, value: object) -> None:
    """Raises unless the option `name` is unset, a string or an optax transformation."""
    if not isinstance(value, str | Transformation | None):
        raise ParavecError(
            f"{name} must be a name or an optax transformation, such as optax.adam(1e-3); got "
            f"{value!r:.60}."
        )


def _parse_ngram_range(value: object) -> object:
    """A flag or a config field gives it as a string, such as "3,5" or "none"."""
    lengths = value
    if isinstance(value, str):
        if value.lower() in ("auto", "none", ""):
            return "auto" if value.lower() == "auto" else None
        lengths = [int(part) if part.strip().isdecimal() else part for part in value.split(",")]
    if lengths is None:
        return None
    if (
        isinstance(lengths, tuple | list)
        and len(lengths) == 2
        and all(isinstance(length, numbers.Integral) for length in lengths)
        and 1 <= lengths[0] <= lengths[1] <= _MAX_CHAR_NGRAM_LENGTH
    ):
        return tuple(map(int, lengths))
    raise ParavecError(
        "char_ngram_range must be None, 'auto', or two ascending lengths from 1 to "
        f"{_MAX_CHAR_NGRAM_LENGTH}, such as (3, 5); got {value!r:.60}."
    )


class CorpusStatistics(NamedTuple):
    """All that a default may depend on."""

    token_count: int
    text_count: int
    unspaced_fraction: float = 0.0  # of the most frequent words, in scripts without spaces
    class_count: int = 0
    is_on_accelerator: bool = False
    is_multilabel: bool = False

    @property
    def million_tokens(self) -> float:
        return self.token_count / 1e6

    @property
    def default_min_count(self) -> int:
        return min(max(round(self.million_tokens**0.5), 1), 20)


@dataclasses.dataclass(frozen=True, kw_only=True)
class CommonOptions(Options):
    """Options of the text pipeline and the training loop."""

    dim: int = option(
        "Width of the vectors: 100, or that of word_vectors.", minimum=1, maximum=4096
    )
    epochs: int = option("Passes over the corpus; more for a small one.", minimum=1)
    min_count: int = option(
        "Rarer words and n-grams are left out; higher for a large corpus.", minimum=1
    )
    max_vocabulary: int = option(
        "The most words kept, and the most n-grams of each length.",
        1_000_000,
        minimum=1,
        maximum=10**8,
    )
    ngrams: int = option("The longest n-gram; 1 for words alone.", minimum=1, maximum=5)
    char_ngram_range: tuple[int, int] | Literal["auto"] | None = option(
        "The shortest and the longest character n-gram, such as 3,5; none turns them off."
    )
    lowercase: bool = option("Fold letter case.", True)
    word_vectors: str | os.PathLike[str] | None = option(
        "A GloVe, word2vec or fastText vector file to start from."
    )
    optimizer: OptimizerName | Transformation = option(
        "Updates the rows of a batch: adagrad, with one accumulator per row, unless set."
    )
    learning_rate: float | None = option(
        "The first learning rate; its default follows the optimizer.",
        minimum=1e-12,
        requires=NAMED_OPTIMIZER,
    )
    learning_rate_decay: bool | None = option(
        "The learning rate falls linearly to 0: on.", requires=NAMED_OPTIMIZER
    )
    validation_fraction: float = option(
        "Fraction of the texts held out, for a loss after each epoch.", 0.0, minimum=0, maximum=0.9
    )
    seed: int = option("Seed of every random choice.", 0, minimum=0)
    n_jobs: int | None = option(
        "Threads to use: all cores if None or -1.", minimum=-64, maximum=1024
    )
    devices: int | None = option(
        "Devices to train on in each process: as many as the corpus keeps busy.", minimum=1
    )
    distributed: bool = option("Train together with the other processes of a JAX job.", False)
    workdir: str | os.PathLike[str] | None = option(
        "A directory for checkpoints, which training resumes from, and for large token files."
    )
    checkpoint_seconds: float = option(
        "Time between checkpoints.", 600.0, minimum=0, requires=_WORKDIR
    )
    verbose: bool = option("Show the settings and a progress bar on standard error.", False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "char_ngram_range", _parse_ngram_range(self.char_ngram_range))

    def get_char_ngram_range(self) -> tuple[int, int] | None:
        """`char_ngram_range`, with an "auto" that no rule has replaced as off."""
        return None if isinstance(self.char_ngram_range, str) else self.char_ngram_range

    def check_combination(self) -> None:
        for name in ("word_vectors", "workdir"):
            if not isinstance(value := getattr(self, name), str | os.PathLike | None):
                raise ParavecError(
                    f"{name} must be a str or os.PathLike; got {type(value).__name__}."
                )
        check_transformation("optimizer", self.optimizer)
        if isinstance(self.optimizer, Transformation) and (
            self.distributed or (self.devices or 1) > 1
        ):
            raise ParavecError(
                "An optax object as optimizer takes its steps in sequence, on one device. Give a "
                "named optimizer, or leave devices and distributed out."
            )
