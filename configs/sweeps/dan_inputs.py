"""Mean against sum, and pretrained against random vectors.

python -m experiments.sweep --config=configs/sweeps/dan_inputs.py --workdir=runs/dan_inputs
"""

from ml_collections import ConfigDict

from configs import dan, dan_ablation
from experiments.config import sweep_config


def get_config() -> ConfigDict:
    axes = ("model.pooling", ("mean", "sum")), ("vectors", {"GloVe": {}, "random": dan.RANDOM_INIT})
    return sweep_config(
        dan_ablation.get_config(), *axes, tuned=(dan_ablation.LEARNING_RATES,), defaults_row=True
    )
