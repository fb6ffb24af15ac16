"""Iyyer et al. 2015, section 4.1: sentiment. After the colon come a variant and a data set.

    python -m experiments.run --config=configs/dan.py:NBOW-RAND,imdb --workdir=runs/nbow

A third word, as in `dan.py:DAN,imdb,adapted`, selects our optimizer and regularization.
"""

from typing import NamedTuple

from ml_collections import ConfigDict

from experiments.config import GLOVE, base_config
from paravec_jax.errors import ParavecError

ADAPTED_OPTIONS: dict[str, object] = {
    "optimizer": "adagrad",
    "learning_rate_decay": True,
    "frequency_bias": True,
    "init_range": 0.0,
}
RANDOM_INIT: dict[str, object] = {"model.word_vectors": None}
_DAN: dict[str, object] = {"model.word_vectors": GLOVE}
_NBOW = _DAN | {"model.hidden": (), "model.word_dropout": 0.0}
VARIANTS: dict[str, dict[str, object]] = {
    "DAN": _DAN,
    "DAN-ROOT": _DAN,
    "DAN-RAND": _DAN | RANDOM_INIT,
    "NBOW": _NBOW,
    "NBOW-RAND": _NBOW | RANDOM_INIT,
}
DATA = "rotten_tomatoes", "sst_fine", "sst_binary", "imdb"


class _TunedSettings(NamedTuple):
    """Chosen on validation data, with `ADAPTED_OPTIONS`. `shortest` also applies without them."""

    learning_rate: float
    epochs: int
    shortest: int | None = None  # words in a phrase; None for complete texts only
    embedding_rate: float = 1.0
    word_dropout: float = 0.3
    l2: float = 1e-5


_TUNED = {
    ("DAN", "rotten_tomatoes"): _TunedSettings(0.005, 5),
    ("DAN", "sst_fine"): _TunedSettings(0.02, 3, 2, embedding_rate=0.4),
    ("DAN", "sst_binary"): _TunedSettings(
        0.01, 7, 1, embedding_rate=0.7, word_dropout=0.55, l2=3e-4
    ),
    ("DAN", "imdb"): _TunedSettings(0.01, 4),
    ("DAN-ROOT", "sst_fine"): _TunedSettings(0.003, 12),
    ("DAN-ROOT", "sst_binary"): _TunedSettings(
        0.008, 16, embedding_rate=0.5, word_dropout=0.5, l2=1e-3
    ),
    ("DAN-RAND", "rotten_tomatoes"): _TunedSettings(0.03, 3),
    ("DAN-RAND", "sst_fine"): _TunedSettings(0.005, 5, 1, embedding_rate=2.0, word_dropout=0.45),
    ("DAN-RAND", "sst_binary"): _TunedSettings(0.01, 2, 1),
    ("DAN-RAND", "imdb"): _TunedSettings(0.005, 2),
    ("NBOW", "rotten_tomatoes"): _TunedSettings(0.03, 4),
    ("NBOW", "sst_fine"): _TunedSettings(0.1, 3, 4, embedding_rate=0.2),
    ("NBOW", "sst_binary"): _TunedSettings(0.05, 3, 3),
    ("NBOW", "imdb"): _TunedSettings(0.1, 4),
    ("NBOW-RAND", "rotten_tomatoes"): _TunedSettings(0.1, 6),
    ("NBOW-RAND", "sst_fine"): _TunedSettings(0.03, 3, 4),
    ("NBOW-RAND", "sst_binary"): _TunedSettings(0.05, 3, 3),
    ("NBOW-RAND", "imdb"): _TunedSettings(0.1, 4),
}

# Under the preset, from validation data: the constant rate, the epochs, and any other batch size.
_PAPER_SCHEDULES: dict[tuple[str, str], tuple[float, ...]] = {
    ("DAN", "rotten_tomatoes"): (0.002, 6),
    ("DAN", "sst_fine"): (0.01, 3),
    ("DAN", "sst_binary"): (0.004, 3),
    ("DAN", "imdb"): (0.005, 5),
    ("DAN-ROOT", "sst_fine"): (0.002, 11),
    ("DAN-ROOT", "sst_binary"): (0.005, 5),
    ("DAN-RAND", "rotten_tomatoes"): (0.015, 2),
    ("DAN-RAND", "sst_fine"): (0.005, 6, 512),
    ("DAN-RAND", "sst_binary"): (0.003, 2),
    ("DAN-RAND", "imdb"): (0.004, 2),
    ("NBOW", "rotten_tomatoes"): (0.015, 4),
    ("NBOW", "sst_fine"): (0.012, 4),
    ("NBOW", "sst_binary"): (0.01, 3),
    ("NBOW", "imdb"): (0.04, 4),
    ("NBOW-RAND", "rotten_tomatoes"): (0.05, 1),
    ("NBOW-RAND", "sst_fine"): (0.015, 2),
    ("NBOW-RAND", "sst_binary"): (0.01, 1),
    ("NBOW-RAND", "imdb"): (0.04, 2),
}


def is_adapted(settings: str) -> bool:
    """Parses a config's argument, which is "paper" or "adapted"."""
    if settings not in ("paper", "adapted"):
        raise ParavecError(f"The settings must be paper or adapted; got {settings!r}.")
    return settings == "adapted"


def get_data_overrides(data: str) -> dict[str, object]:
    """The data set, with the paper's cross-validation where it has that."""
    return {"data.name": data, "data.folds": 10 if data == "rotten_tomatoes" else None}


def get_overrides(variant: str, data: str, settings: str = "paper") -> dict[str, object]:
    """The fields in which a variant on a data set differs from the preset."""
    if (variant, data) not in _TUNED:
        raise ParavecError(
            f"Write a variant of {[*VARIANTS]}, a comma, and a set of {[*DATA]}. "
            "DAN-ROOT applies only to the treebank."
        )
    tuned = _TUNED[variant, data]
    options = tuned._asdict() | ADAPTED_OPTIONS
    shortest = options.pop("shortest")
    if not is_adapted(settings):
        names = "learning_rate", "epochs", "batch_size"
        options = dict(zip(names, _PAPER_SCHEDULES[variant, data], strict=False))
    overrides = get_data_overrides(data) | {
        "data.phrases": bool(shortest),
        "data.shortest": shortest,
        # Most phrases are neutral, and only hidden layers can distinguish a phrase from a sentence.
        "data.reweigh": "NBOW" in variant and data == "sst_fine",
        "model.batch_size": 128 if shortest else 64,
    }
    return (
        overrides | {f"model.{name}": value for name, value in options.items()} | VARIANTS[variant]
    )


def get_config(choice: str = "DAN,sst_fine") -> ConfigDict:
    variant, data, settings = [*choice.split(",", 2), "", ""][:3]
    config = base_config("dan", data, preset="paper")
    config.update_from_flattened_dict(get_overrides(variant, data, settings or "paper"))
    return config
