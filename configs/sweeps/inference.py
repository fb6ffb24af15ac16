"""The paper's gradient descent against the solver, with 20 steps each, in PV-DBOW.

python -m experiments.sweep --config=configs/sweeps/inference.py --workdir=runs/inference
"""

from ml_collections import ConfigDict

from configs import ablation
from experiments.config import sweep_config


def get_config() -> ConfigDict:
    base, axis = ablation.get_config(), ("model.inference", ("gradient", "solver"))
    base.model.model = "dbow"
    return sweep_config(base, axis, metrics=("accuracy", "inference_seconds"), defaults_row=True)
