"""PV-DM, PV-DBOW and both joined, each with its own learning rate.

python -m experiments.sweep --config=configs/sweeps/models.py --workdir=runs/models
"""

from ml_collections import ConfigDict

from configs import ablation
from experiments.config import sweep_config


def get_config() -> ConfigDict:
    axis, tuned = ("model.model", ("dbow", "dm", "dm+dbow")), (ablation.LEARNING_RATES,)
    return sweep_config(ablation.get_config(), axis, tuned=tuned, defaults_row=True)
