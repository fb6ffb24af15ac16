"""Quiz bowl by sentence position, with and without Wikipedia, beside TF-IDF with an SVM.

python -m experiments.sweep --config=configs/sweeps/quizbowl_table.py --workdir=runs/quizbowl_table
"""

from ml_collections import ConfigDict

from configs import quizbowl
from experiments.config import sweep_config


def get_config(settings: str = "paper") -> ConfigDict:
    positions = ("first_sentence", "two_sentences", "whole_question")
    metrics = (*positions, *(f"tfidf_{position}" for position in positions))
    config = sweep_config(
        quizbowl.get_config(settings), ("data.wikipedia", (False, True)), metrics=metrics
    )
    figures = {"False": (46.4, 70.8, 71.8), "True": (54.8, 75.5, 77.1)}
    config.published = tuple(
        (label, *pair)
        for label, row in figures.items()
        for pair in zip(positions, row, strict=True)
    )
    return config
