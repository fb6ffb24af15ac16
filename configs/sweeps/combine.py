"""Concatenation, mean and sum in PV-DM, each with its own learning rate.

python -m experiments.sweep --config=configs/sweeps/combine.py --workdir=runs/combine
"""

from ml_collections import ConfigDict

from configs import ablation
from experiments.config import sweep_config


def get_config() -> ConfigDict:
    axes = ("model.combine", ("concat", "mean", "sum")), ablation.WORD_ORDER
    tuned = (ablation.LEARNING_RATES,)
    return sweep_config(ablation.get_config(), *axes, tuned=tuned, defaults_row=True)
