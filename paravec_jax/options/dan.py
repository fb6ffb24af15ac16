"""The options of `DANClassifier`, and the rules for those that the corpus decides."""

import dataclasses
import os
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Literal

from paravec_jax.errors import ParavecError
from paravec_jax.options.common import CommonOptions, CorpusStatistics, FittedModel
from paravec_jax.options.presets import DAN_PRESETS
from paravec_jax.options.specs import Requirement, make_keyword_class, option

_PRETRAINED = Requirement(lambda o: o.word_vectors is not None, "word_vectors")
_TRAINED_BY_ROW = Requirement(
    lambda o: not o.freeze_embeddings and isinstance(o.optimizer, str),
    "freeze_embeddings=False and a named optimizer",
)
_VALIDATED = Requirement(lambda o: o.validation_fraction > 0, "a validation_fraction")
_SOFTMAX = Requirement(lambda o: o.head == "softmax", "head='softmax'")
_RELATIVE_LEARNING_RATES = {
    "adagrad": 1,
    "elementwise_adagrad": 1,
    "optax.adagrad": 10,
    "sgd": 5,
}  # and 0.2 for the others
_ACCELERATOR_MIN_STEPS = 400  # in a run; a step takes as long there for 128 texts as for 32
_MAX_SHORT_TEXT_LENGTH = 100  # tokens, on average
_MAX_SMALL_CORPUS_TEXTS = 10_000  # of that length
_MIN_AUTOTUNE_TEXTS = 200
_MIN_EPOCHS = 2


@dataclasses.dataclass(frozen=True, kw_only=True)
class DANOptions(CommonOptions):
    """Options of the Deep Averaging Network. The defaults in the help texts are not the paper's."""

    presets = DAN_PRESETS

    char_ngram_range: tuple[int, int] | Literal["auto"] | None = option(
        "The shortest and the longest character n-gram: 2,4 for short texts; none turns them off.",
        "auto",
    )
    hidden: tuple[int, ...] = option(
        "Widths of the hidden layers: none (NBOW).", minimum=1, maximum=16384
    )
    pooling: Literal["mean", "sum", "sqrt"] = option(
        "Divide a text's sum by its words' weight, by 1 or, unless set, by that weight's L2 norm."
    )
    weighting: Literal["relevance", "count"] = option(
        "Weigh a word by how well it separates the classes, unless set, or each token as 1."
    )
    head: Literal["softmax", "ranking"] = option(
        "Classification, or answer vectors with a margin ranking loss.", "softmax"
    )
    frequency_bias: bool | None = option(
        "Initialize the scores to the classes' frequencies: on.", requires=_SOFTMAX
    )
    init_range: float = option(
        "Draw every parameter uniformly between minus and plus this: 0, which selects our rules.",
        minimum=0,
    )
    word_dropout: float = option(
        "Probability that a feature is left out in training: 0.7 or 0.5, by the corpus.",
        minimum=0,
        maximum=0.99,
    )
    l2: float = option(
        "Penalty on the layers and on the embeddings that a text uses: 0.", minimum=0
    )
    batch_size: int = option(
        "Texts in a step: 32, or more in a large corpus or on an accelerator.",
        minimum=1,
        maximum=2**16,
    )
    class_weight: str | Mapping[Hashable, float] | None = option(
        '"balanced", or a weight by class.'
    )
    embedding_rate: float = option(
        "How fast the embeddings learn, relative to the layers.",
        1.0,
        minimum=1e-6,
        requires=_TRAINED_BY_ROW,
    )
    freeze_embeddings: bool = option("Train the layers alone.", False, requires=_PRETRAINED)
    extra_words: int | None = option(
        "How many of the vector file's other words to keep, frozen: 50,000.",
        minimum=0,
        requires=_PRETRAINED,
    )
    patience: int | None = option(
        "Stop after this many epochs with no better held-out loss: 2.",
        minimum=1,
        requires=_VALIDATED,
    )
    autotune: bool = option(
        "Choose the epochs, the calibration and the threshold on held-out texts: from 200 texts."
    )
    init_model: str | os.PathLike[str] | FittedModel | None = option(
        "A fitted classifier or encoder to start from. New words and classes are added."
    )
    store_texts: bool = option("Keep the texts of added documents, for search results.", False)

    @property
    def feature_format(self) -> Literal["sequence", "sublinear bag"]:
        """How the features of a text are listed."""
        return "sequence" if self.weighting == "count" else "sublinear bag"

    def check_combination(self) -> None:
        super().check_combination()
        if self.init_model is not None and self.word_vectors:
            raise ParavecError("init_model sets the initial rows. Leave word_vectors out.")


if TYPE_CHECKING:
    DANKeywords = DANOptions
else:
    DANKeywords = make_keyword_class(DANOptions)


def resolve_dan_options(options: DANOptions, corpus: CorpusStatistics) -> DANOptions:
    """Fills in what the preset leaves to the corpus.

    No rule reads an option that is a heuristic.
    """
    texts, class_pairs = corpus.text_count, corpus.class_count / 2
    batch_size = options.batch_size or min(max(texts // 1000, min(32, max(2, texts // 32))), 256)
    # Subwords make training several times slower, and add little to many long texts.
    is_long = corpus.token_count > _MAX_SHORT_TEXT_LENGTH * max(texts, _MAX_SMALL_CORPUS_TEXTS)
    has_subwords = not (is_long or corpus.unspaced_fraction > 0.5 or options.word_vectors)
    # Many classes need larger scores, and each of them gets fewer of the steps.
    epochs = min(max(round(1000 * class_pairs**0.4 * batch_size / texts), _MIN_EPOCHS), 50)
    learning_rate = min(0.01 * class_pairs**0.5 / (2 if options.hidden else 1), 0.1)
    learning_rate *= _RELATIVE_LEARNING_RATES.get(str(options.optimizer), 0.2)
    if corpus.is_on_accelerator and options.optimizer == "adagrad":  # whose step is normalized
        step_count = (options.epochs or epochs) * texts // batch_size
        batch_size *= min(max(step_count // _ACCELERATOR_MIN_STEPS, 1), 4)
    # A large corpus with a few plain classes leaves nothing to tune that is worth a second run.
    is_plain = corpus.class_count <= 10 and not (corpus.is_multilabel or options.class_weight)
    autotune = texts >= _MIN_AUTOTUNE_TEXTS and not (is_plain and epochs == _MIN_EPOCHS)
    return options.apply_defaults(
        {
            "dim": 100,
            "char_ngram_range": (2, 4) if has_subwords else None,
            "word_dropout": 0.7 if has_subwords else 0.5,
            "autotune": autotune,
            "batch_size": batch_size,
            "epochs": epochs,
            "min_count": corpus.default_min_count,
            "learning_rate": float(f"{learning_rate:.2g}"),
        }
    )
