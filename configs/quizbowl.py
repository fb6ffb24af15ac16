"""Iyyer et al. 2015, section 4.2: quiz bowl, with answer vectors and a ranking loss.

    python -m experiments.run --config=configs/quizbowl.py --workdir=runs/quizbowl

Add `--config.data.wikipedia` for the out-of-domain sentences. `quizbowl.py:adapted` has one hidden
layer and Adam, which did far better on validation data with two questions for each answer.
"""

from ml_collections import ConfigDict

from configs import dan
from experiments.config import base_config


def get_config(settings: str = "paper") -> ConfigDict:
    config = base_config("quizbowl", "quizbowl_history", preset="paper", head="ranking", epochs=20)
    if dan.is_adapted(settings):
        config.model.update(
            learning_rate_decay=True, hidden=(300,), optimizer="adam", batch_size=64
        )
        config.model.update(l2=0.0, word_dropout=0.2, init_range=0.0)
    config.baselines = True
    return config
