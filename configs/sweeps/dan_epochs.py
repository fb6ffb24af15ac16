"""Validation accuracy against epochs, for the DAN of the ablations.

python -m experiments.sweep --config=configs/sweeps/dan_epochs.py --workdir=runs/dan_epochs
"""

from ml_collections import ConfigDict

from configs import dan_ablation
from experiments.config import sweep_config


def get_config() -> ConfigDict:
    base = dan_ablation.get_config()
    base.data.split = "validation"
    return sweep_config(base, ("model.epochs", (2, 5, 10)))
