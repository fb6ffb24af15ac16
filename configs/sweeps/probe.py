"""Logistic regression against the paper's hidden layer of 50 units, on joined vectors.

python -m experiments.sweep --config=configs/sweeps/probe.py --workdir=runs/probe
"""

from ml_collections import ConfigDict

from configs import ablation
from experiments.config import sweep_config


def get_config() -> ConfigDict:
    base = ablation.get_config()
    base.model.model = "dm+dbow"
    axes = ("probe", ("logistic", "hidden")), ("model.preset", ("paper",))
    return sweep_config(base, *axes, defaults_row=True)
