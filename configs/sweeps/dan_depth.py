"""How many hidden layers a DAN needs. Each depth has its own learning rate.

python -m experiments.sweep --config=configs/sweeps/dan_depth.py --workdir=runs/dan_depth
"""

from ml_collections import ConfigDict

from configs import dan_ablation
from experiments.config import sweep_config


def get_config() -> ConfigDict:
    depths = {str(n): {"model.hidden": (300,) * n} for n in (0, 1, 3)}
    return sweep_config(
        dan_ablation.get_config(),
        ("layers", depths),
        tuned=(dan_ablation.LEARNING_RATES,),
        defaults_row=True,
    )
