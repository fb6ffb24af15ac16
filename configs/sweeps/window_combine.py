"""Window by combination in PV-DM, on up to 2,000 texts of any labelled file.

python -m experiments.sweep --config=configs/sweeps/window_combine.py:reviews.csv --workdir=runs/own
"""

from ml_collections import ConfigDict

from configs import ablation
from experiments.config import sweep_config


def get_config(data: str = "ag_news") -> ConfigDict:
    base = ablation.get_config()
    base.data.name, base.model.epochs = data, 40
    axes = ("model.window", (2, 4, 7)), ("model.combine", ("concat", "mean"))
    return sweep_config(base, *axes, defaults_row=True)
