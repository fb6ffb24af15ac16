"""The base of the ablations: the paper's PV-DM, small enough to train to a plateau on one core.

    python -m experiments.run --config=configs/ablation.py --workdir=runs/ablation

It has 2,000 AG News items and 32 dimensions. `sweeps/epochs.py` shows the plateau.
"""

from ml_collections import ConfigDict

from experiments.config import Axis, base_config

LEARNING_RATES: Axis = "model.learning_rate", (0.0125, 0.025, 0.05, 0.1)
WORD_ORDER: Axis = "words", {"in order": {}, "shuffled": {"data.shuffle_words": True}}


def get_config() -> ConfigDict:
    model = {"preset": "paper", "dim": 32, "min_count": 5, "epochs": 80}
    config = base_config("paragraph_vectors", "ag_news", **model)
    config.data.limit = 2000
    return config
