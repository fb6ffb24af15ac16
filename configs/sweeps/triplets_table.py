"""Le and Mikolov's retrieval errors, whose published figures are on other data.

python -m experiments.sweep --config=configs/sweeps/triplets_table.py --workdir=runs/triplets_table
"""

from ml_collections import ConfigDict

from configs import triplets
from experiments.config import sweep_config


def get_config() -> ConfigDict:
    published = {"word_mean_error": 10.25, "tfidf_words_error": 8.1, "tfidf_bigrams_error": 7.28}
    published |= {"weighted_bigrams_error": 5.67, "error": 3.82}
    base, axis = triplets.get_config(), ("model.preset", ("paper",))
    config = sweep_config(base, axis, metrics=tuple(published), defaults_row=True)
    config.published = tuple(("paper", *item) for item in published.items())
    return config
