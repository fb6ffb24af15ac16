"""`ParagraphVectors()` on IMDB's 75,000 training and unlabelled reviews, with logistic regression.

    python -m experiments.run --config=configs/imdb_defaults.py --workdir=runs/imdb_defaults

`docs/results.md` has the score and the time.
"""

from ml_collections import ConfigDict

from experiments.config import base_config


def get_config() -> ConfigDict:
    config = base_config("paragraph_vectors", "imdb")
    config.data.unlabelled = True
    return config
