"""Le and Mikolov 2014, section 3.2: IMDB, at the paper's 400 + 400 dimensions.

    python -m experiments.run --config=configs/imdb_pv.py --workdir=runs/imdb

It takes hours on a CPU.
"""

from ml_collections import ConfigDict

from configs import imdb_defaults


def get_config() -> ConfigDict:
    config = imdb_defaults.get_config()
    config.model.update(preset="paper", model="dm+dbow", window=9)
    config.probe = "hidden"
    return config
