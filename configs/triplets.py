"""Le and Mikolov 2014, section 3.3: retrieval triplets, on Cranfield; their data is private.

    python -m experiments.run --config=configs/triplets.py --workdir=runs/triplets

`docs/results.md` has the scores and the time.
"""

from ml_collections import ConfigDict

from experiments.config import base_config


def get_config() -> ConfigDict:
    config = base_config("triplets", "cranfield", preset="paper", model="dm+dbow")
    config.baselines = True
    return config
