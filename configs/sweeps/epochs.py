"""Validation accuracy against epochs, for each model of the ablations.

python -m experiments.sweep --config=configs/sweeps/epochs.py --workdir=runs/epochs
"""

from ml_collections import ConfigDict

from configs import ablation
from experiments.config import sweep_config


def get_config() -> ConfigDict:
    base = ablation.get_config()
    base.data.split = "validation"
    models = {"PV-DM, concat": {}, "PV-DM, mean": {"model.combine": "mean"}}
    models["PV-DBOW"] = {"model.model": "dbow"}
    return sweep_config(base, ("model.epochs", (20, 40, 80, 160)), ("model", models))
