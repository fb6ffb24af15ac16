"""The options of `ParagraphVectors`, and the rules for those that the corpus decides."""

import dataclasses
import os
from typing import TYPE_CHECKING, Literal, Protocol, runtime_checkable

from paravec_jax.errors import ParavecError
from paravec_jax.options.common import (
    CommonOptions,
    CorpusStatistics,
    FittedModel,
    Transformation,
    check_transformation,
)
from paravec_jax.options.presets import PARAGRAPH_PRESETS
from paravec_jax.options.specs import Requirement, make_keyword_class, option

_LEARNING_RATES = {
    "adagrad": 0.2,
    "elementwise_adagrad": 0.2,
    "optax.adagrad": 0.2,
    "sgd": 0.025,
}  # and 0.01 for the others
_SMALL_CORPUS = 3  # million tokens
_SHORT_TEXT = 100  # tokens


@runtime_checkable
class ModelObject(Protocol):
    """What the options read of a `functional.Model`. Naming that class would import JAX."""

    @property
    def dim(self) -> int: ...

    @property
    def is_bag(self) -> bool: ...

    @property
    def paragraph_coefficient(self) -> float | None: ...


@runtime_checkable
class ObjectiveObject(Protocol):
    """What the options read of a `functional.Objective`."""

    @property
    def is_spherical(self) -> bool: ...


def _require_model(*names: str) -> Requirement:
    return Requirement(lambda o: o.model in names, f"model {' or '.join(map(repr, names))}")


def _require_objective(*names: str) -> Requirement:
    return Requirement(lambda o: o.objective in names, f"objective {' or '.join(map(repr, names))}")


_CONTEXT = _require_model("dm", "dm+dbow", "words")
_WINDOW = Requirement(
    lambda o: _CONTEXT.predicate(o) or o.train_words, f"train_words, or {_CONTEXT.description}"
)
_SEQUENCES = Requirement(lambda o: "dbow" not in o.model_names, "model 'dm' or 'words'")
_DBOW = Requirement(lambda o: "dbow" in o.model_names, "model 'dbow' or 'dm+dbow'")
_BAGS = Requirement(
    lambda o: _DBOW.predicate(o) and not o.train_words, "PV-DBOW without train_words"
)
_PARAGRAPHS = Requirement(lambda o: o.model_names != ["words"], "a model with paragraph vectors")
_ZERO_OUTPUTS = Requirement(
    lambda o: _PARAGRAPHS.predicate(o) and o.is_linear and not o.word_vectors,
    "a model that is linear in its paragraph vectors, a convex objective, and no word_vectors",
)
_CONTEXT_RATE = Requirement(
    lambda o: o.model in ("dm", "dm+dbow") and isinstance(o.optimizer, str),
    "model 'dm' or 'dm+dbow', and a named optimizer",
)
_GRADIENT = Requirement(lambda o: o.inference == "gradient", "inference='gradient'")
_INFERENCE_SGD = Requirement(lambda o: o.inference_optimizer == "sgd", "inference_optimizer='sgd'")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ParagraphOptions(CommonOptions):
    """Options of the paragraph models.

    The defaults that the help texts name are not the paper's.
    """

    presets = PARAGRAPH_PRESETS

    model: Literal["dbow", "dm", "dm+dbow", "words"] | ModelObject = option(
        "PV-DBOW unless set, PV-DM, both joined, or PV-DM without the paragraph vector."
    )
    objective: Literal["negative", "hierarchical", "softmax", "cosine"] | ObjectiveObject = option(
        "How a target word is scored: negative sampling, unless set."
    )
    hierarchical_implementation: Literal["vectorized", "scan"] | None = option(
        "Score a path's nodes in one product, unless set, or scan along it.",
        requires=_require_objective("hierarchical"),
    )
    train_words: bool = option(
        "PV-DBOW also learns word vectors, in the documents' space.", False, requires=_DBOW
    )
    negatives: int | None = option(
        "Noise words per target: 5.",
        minimum=1,
        maximum=100,
        requires=_require_objective("negative", "cosine"),
    )
    frequency_bias: bool | None = option(
        "Each word's score has a bias from its frequency: on.",
        requires=_require_objective("negative", "softmax"),
    )
    subsample: float = option(
        "Words more frequent than this weigh less: 0.001, or 0 (off) for PV-DBOW alone.",
        minimum=0,
        maximum=1,
    )
    thinning: bool | None = option(
        "Drop tokens at random by their weight before forming windows, as word2vec does: on "
        "for words.",
        requires=_SEQUENCES,
    )
    idf: float = option(
        "Power of the inverse document frequency in a word's weight: up to 1.", minimum=0, maximum=2
    )
    damping: bool | None = option(
        "A word that a text has n times counts 1 + log(n): on.", requires=_BAGS
    )
    count_shrinkage: bool | None = option(
        "Rare words weigh less in a text's mean: on.", requires=_require_model("words")
    )
    spectral_start: bool | None = option(
        "Initialize the targets' rows from singular vectors: mostly on.", requires=_ZERO_OUTPUTS
    )
    small_init: bool | None = option(
        "Random rows start at a norm of 0.01, and not between -1 / dim and 1 / dim: on.",
        requires=_require_objective("negative", "hierarchical", "softmax"),
    )
    combine: Literal["concat", "mean", "sum"] | None = option(
        "How the paragraph and its context words are joined: mean.", requires=_CONTEXT
    )
    context: Literal["left", "both"] | None = option(
        "The sides that context is on: left with concat, else both.", requires=_CONTEXT
    )
    window: int | None = option(
        "Context words on a side: 5.", minimum=1, maximum=100, requires=_WINDOW
    )
    context_rate: float | None = option(
        "How fast context words learn, relative to the paragraph: 0.1.",
        minimum=1e-6,
        requires=_CONTEXT_RATE,
    )
    dm_epochs: int | None = option(
        "Passes of the slower PV-DM half, if not as many as epochs.",
        minimum=1,
        requires=_require_model("dm+dbow"),
    )
    batch_size: int | None = option(
        "Target words in a step; it follows the model and the device.", minimum=1, maximum=2**22
    )
    inference: Literal["solver", "gradient"] | None = option(
        "How a text's vector is found: solver where the loss is convex, else gradient.",
        requires=_PARAGRAPHS,
    )
    inference_optimizer: Literal["adam", "sgd"] | Transformation | None = option(
        "The optimizer of gradient inference: adam.", requires=_GRADIENT
    )
    inference_learning_rate: float | None = option(
        "Its first rate, which falls linearly to 0: 0.025.", minimum=1e-12, requires=_INFERENCE_SGD
    )
    inference_steps: int | None = option(
        "Inference steps per text: 2 with the solver, 30 with gradient descent.",
        minimum=1,
        requires=_PARAGRAPHS,
    )
    prior: float | None = option(
        "How many words the prior on a vector is worth: 1000, or 0 for none.",
        minimum=0,
        requires=_PARAGRAPHS,
    )
    normalize: bool = option("Centre the vectors on the corpus, and give them length 1: on.")
    char_ngram_range: tuple[int, int] | Literal["auto"] | None = option(
        "The shortest and the longest character n-gram, such as 3,5; none turns them off, and auto "
        "is 3,4 for PV-DBOW on short texts.",
        "auto",
    )
    overlap_weight: float = option(
        "Weight of a random projection that keeps exact overlap of words and character n-grams: up "
        "to 1.2 for PV-DBOW on short texts.",
        minimum=0,
        maximum=100,
    )
    init_model: str | os.PathLike[str] | FittedModel | None = option(
        "A fitted model to continue from, with its architecture, its words and the new ones."
    )
    store_texts: bool = option("Keep the documents' texts, so that results can show them.", False)

    @property
    def model_names(self) -> list[str]:
        """Of the models that are trained. A user's model has the name of the one most like it."""
        if isinstance(self.model, str):
            return self.model.split("+")
        return [
            "words"
            if self.model.paragraph_coefficient == 0
            else "dbow"
            if self.model.is_bag
            else "dm"
        ]

    @property
    def is_linear(self) -> bool:
        """Whether the logits are affine in the paragraph vector, and the loss is convex in them."""
        is_linear_model = (
            isinstance(self.model, str) or self.model.paragraph_coefficient is not None
        )
        if isinstance(self.objective, str):
            return is_linear_model and self.objective != "cosine"
        return (
            is_linear_model
            and hasattr(self.objective, "compute_logits")
            and not self.objective.is_spherical
        )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, protocol in (("model", ModelObject), ("objective", ObjectiveObject)):
            value = getattr(self, name)
            if not isinstance(value, (str, protocol, type(None))) or isinstance(value, type):
                raise ParavecError(
                    f"{name} must be a name, or an instance of a frozen dataclass that derives "
                    f"from functional.{name.title()}; got {value!r:.60}."
                )

    def get_implied_defaults(self) -> dict[str, object]:
        is_solvable = self.is_linear and self.inference_optimizer is None
        return {"inference": "solver" if is_solvable else "gradient"}

    def check_combination(self) -> None:
        super().check_combination()
        check_transformation("inference_optimizer", self.inference_optimizer)
        if self.init_model is not None and (self.word_vectors or self.spectral_start):
            raise ParavecError(
                "init_model sets the initial rows. Leave word_vectors and spectral_start out."
            )
        if (self.ngrams or 1) > 1 and "dbow" not in self.model_names:
            raise ParavecError(
                'Only PV-DBOW predicts n-grams. Set model="dbow", or leave ngrams out.'
            )
        if self.inference == "solver" and not self.is_linear:
            raise ParavecError(
                'inference="solver" requires a convex objective and a model that is linear in its '
                f"paragraph vector; got model={self.model!r:.60}, "
                f"objective={self.objective!r:.60}. "
                'Set inference="gradient" or None.'
            )


if TYPE_CHECKING:
    ParagraphKeywords = ParagraphOptions
else:
    ParagraphKeywords = make_keyword_class(ParagraphOptions)


def resolve_paragraph_options(
    options: ParagraphOptions, corpus: CorpusStatistics
) -> ParagraphOptions:
    """Fills in what the preset leaves to the corpus.

    No rule reads an option that is a heuristic.
    """
    millions, names = corpus.million_tokens, options.model_names
    is_dbow_alone = names == ["dbow"] and not options.train_words
    learning_rate = _LEARNING_RATES.get(str(options.optimizer), 0.01)
    epochs = (24 if options.train_words else 16) / millions**0.45  # word vectors need more
    if is_dbow_alone and _ZERO_OUTPUTS.predicate(options):  # large steps would undo the SVD's rows
        epochs = 4
        learning_rate = learning_rate * min(max((_SMALL_CORPUS / millions) ** 0.5, 0.4), 1)
    mean_length = corpus.token_count / corpus.text_count
    is_lexical = is_dbow_alone and mean_length <= _SHORT_TEXT
    return options.apply_defaults(
        {
            "dim": 100,
            "char_ngram_range": (3, 4) if is_lexical else None,
            # The projection's noise is constant, and the overlap of long texts is small beside it.
            "overlap_weight": round(min(14 / mean_length, 1.2), 2) if is_lexical else 0.0,
            "epochs": min(max(round(epochs), 3), 50),
            "min_count": corpus.default_min_count,
            "ngrams": 2 if corpus.unspaced_fraction > 0.25 and "dbow" in names else 1,
            "learning_rate": round(learning_rate, 4),
            "spectral_start": options.init_model is None
            and (not options.train_words or millions < _SMALL_CORPUS),
            "idf": 1.0 if is_dbow_alone else 0.0 if names == ["words"] else 0.5,
            "subsample": 0.0 if is_dbow_alone else 1e-3,
            "thinning": names == ["words"],  # wide windows are its only view of a topic
            "context": "left" if options.combine == "concat" else "both",
            "inference_steps": 30 if options.inference == "gradient" else 2,
        }
    )
