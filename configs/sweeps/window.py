"""The window of PV-DM, at one learning rate. The paper's window 8 is our 7.

python -m experiments.sweep --config=configs/sweeps/window.py --workdir=runs/window
"""

from ml_collections import ConfigDict

from configs import ablation
from experiments.config import sweep_config


def get_config() -> ConfigDict:
    base = ablation.get_config()
    base.model.learning_rate = 0.05  # the best on validation data in `combine.py`
    axes = ("model.window", (1, 4, 7)), ablation.WORD_ORDER
    return sweep_config(base, *axes, defaults_row=True)
