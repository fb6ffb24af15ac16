"""Le and Mikolov's IMDB result.

python -m experiments.sweep --config=configs/sweeps/imdb_table.py --workdir=runs/imdb_table
"""

from ml_collections import ConfigDict

from configs import imdb_pv
from experiments.config import sweep_config


def get_config() -> ConfigDict:
    config = sweep_config(imdb_pv.get_config(), ("model.preset", ("paper",)), defaults_row=True)
    config.published = (("paper", "accuracy", 92.58),)
    return config
