"""Word dropout, at one learning rate.

python -m experiments.sweep --config=configs/sweeps/dan_dropout.py --workdir=runs/dan_dropout
"""

from ml_collections import ConfigDict

from configs import dan_ablation
from experiments.config import sweep_config


def get_config() -> ConfigDict:
    axis = "model.word_dropout", (0.0, 0.3, 0.6)
    return sweep_config(dan_ablation.get_config(), axis, defaults_row=True)
