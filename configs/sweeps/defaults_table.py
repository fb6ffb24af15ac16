"""The defaults on IMDB.

python -m experiments.sweep --config=configs/sweeps/defaults_table.py --workdir=runs/defaults_table
"""

from ml_collections import ConfigDict

from configs import imdb_defaults
from experiments.config import sweep_config


def get_config() -> ConfigDict:
    return sweep_config(imdb_defaults.get_config(), ("data.name", ("imdb",)))
