"""The options of `DANEncoder`, and the rules for those that the corpus decides."""

import dataclasses
import os
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Literal

from paravec_jax.errors import ParavecError
from paravec_jax.options.common import CommonOptions
from paravec_jax.options.presets import ENCODER_PRESETS
from paravec_jax.options.specs import make_keyword_class, option

_EXAMPLE_TEACHER = "sentence-transformers/all-MiniLM-L6-v2"
_UNSUPPORTED_VALUES: dict[str, Callable[[object], bool]] = {
    "preset": lambda value: value != "default",
    "word_vectors": bool,
    "distributed": bool,
    "devices": lambda value: value not in (None, 1),
}
_MAX_DEFAULT_DIM = 256
_TRAINING_EXAMPLE_COUNT = 60_000  # in a run, over all its epochs


@dataclasses.dataclass(frozen=True, kw_only=True)
class EncoderOptions(CommonOptions):
    """Options of the Deep Averaging Network that is distilled from a teacher."""

    presets = ENCODER_PRESETS

    teacher_model: str | os.PathLike[str] | Callable[[list[str]], object] | None = option(
        f"The name or directory of a sentence-transformers model, such as {_EXAMPLE_TEACHER}."
    )
    dim: int = option(
        f"Width of the vectors: {_MAX_DEFAULT_DIM}, or that of a narrower teacher.",
        minimum=1,
        maximum=4096,
    )
    max_vocabulary: int = option(
        "The most words of the corpus that are kept, and the most n-grams of each length: 50,000.",
        50_000,
        minimum=1,
        maximum=10**8,
    )
    char_ngram_range: tuple[int, int] | Literal["auto"] | None = option(
        "The character n-grams that match an unknown word to known ones: 3,4; none drops it.",
        "auto",
    )
    max_teacher_texts: int = option(
        "The most texts, or spans of long ones, that the teacher embeds.", 10_000, minimum=1
    )
    max_span_characters: int = option("A longer text is cut into spans.", 1500, minimum=10)
    document_prompt: str | None = option("Precedes a document for the teacher: its own, if any.")
    query_prompt: str | None = option("Precedes a query for the teacher: its own, if any.")
    extra_words: int = option(
        "The most words of the teacher's tokenizer that are added to the corpus's: 20,000.",
        20_000,
        minimum=0,
    )
    extra_vocabulary: str | os.PathLike[str] | Collection[str] | None = option(
        "A UTF-8 file of more words to add, such as those of past queries."
    )
    whitening: float = option(
        "Evens out the variances of the teacher's principal components: 0 is off, 1 is full.",
        0.5,
        minimum=0,
        maximum=1,
    )
    kept_features: int = option(
        "In training, word dropout leaves this many words and n-grams of a longer text; 0 is off.",
        60,
        minimum=0,
    )
    batch_size: int = option("Texts in a step.", 32, minimum=1, maximum=2**16)
    store_texts: bool = option("Keep the documents' texts, so that results can show them.", False)

    def check_combination(self) -> None:
        super().check_combination()
        for name, is_unsupported in _UNSUPPORTED_VALUES.items():
            if is_unsupported(value := getattr(self, name)):
                raise ParavecError(f"DANEncoder does not support {name}={value!r}. Leave it out.")
        teacher = self.teacher_model
        if not (callable(teacher) or (isinstance(teacher, str | os.PathLike) and teacher)):
            raise ParavecError(
                f"teacher_model must be a model's name, such as {_EXAMPLE_TEACHER!r}, its "
                f"directory, or a function from a list of strings to an array; got {teacher!r:.60}."
            )
        if teacher == "custom":
            raise ParavecError(
                "This model was fitted with a function as teacher_model, which is not saved. Pass "
                "it again with set_params(teacher_model=...)."
            )
        words = self.extra_vocabulary
        if not isinstance(words, str | os.PathLike | None) and not (
            isinstance(words, Collection) and all(isinstance(word, str) for word in words)
        ):
            raise ParavecError(
                f"extra_vocabulary must be a path or a list of strings; got {words!r:.60}."
            )

    def check_teacher_width(self, width: int) -> None:
        """Raises if the teacher has fewer dimensions than `dim`."""
        if (self.dim or 0) > width:
            raise ParavecError(f"dim={self.dim} exceeds the teacher's width of {width}. Lower it.")


if TYPE_CHECKING:
    EncoderKeywords = EncoderOptions
else:
    EncoderKeywords = make_keyword_class(EncoderOptions)


def resolve_encoder_options(
    options: EncoderOptions, span_count: int, teacher_width: int
) -> EncoderOptions:
    """Fills in what depends on the teacher's width, and on the number of spans that it embeds."""
    dim = options.dim or min(teacher_width, _MAX_DEFAULT_DIM)
    # Gradients are proportional to 1 / dim, and far below optax's initial accumulator.
    learning_rates = {"sgd": 0.4 * dim, "optax.adagrad": 0.04 * dim}
    learning_rates |= {"adagrad": 0.2, "elementwise_adagrad": 0.2}
    return options.apply_defaults(
        {
            "dim": dim,
            "epochs": min(max(round(_TRAINING_EXAMPLE_COUNT / span_count), 3), 50),
            "learning_rate": learning_rates.get(str(options.optimizer), 0.04),
        }
    )
