"""Our best label-free vectors on IMDB, beside the figure of Li et al. 2016.

python -m experiments.sweep --config=configs/sweeps/best_table.py --workdir=runs/best_table
"""

from ml_collections import ConfigDict

from configs import imdb_best
from experiments.config import sweep_config


def get_config() -> ConfigDict:
    config = sweep_config(imdb_best.get_config(), ("data.name", ("imdb",)))
    config.seeds = (0,)
    config.published = (("imdb", "accuracy", 92.14),)
    return config
