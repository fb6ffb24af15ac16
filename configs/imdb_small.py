"""The paper's PV-DM on IMDB's 25,000 labelled reviews, at 100d.

    python -m experiments.run --config=configs/imdb_small.py --workdir=runs/imdb_small

It is tested on 5,000 reviews.
"""

from ml_collections import ConfigDict

from experiments.config import base_config


def get_config() -> ConfigDict:
    config = base_config("paragraph_vectors", "imdb", preset="paper", dim=100)
    config.data.test_limit = 5000
    return config
