"""Our best label-free vectors on IMDB: PV-DBOW that predicts 1- to 3-grams, as in Li et al. 2016.

    python -m experiments.run --config=configs/imdb_best.py --workdir=runs/imdb_best

It needs about 7 GB. `docs/results.md` has the score and the time.
"""

from ml_collections import ConfigDict

from configs import imdb_defaults


def get_config() -> ConfigDict:
    config = imdb_defaults.get_config()
    config.model.update(dim=500, ngrams=3, epochs=12, learning_rate=0.1, prior=200.0)
    config.model.update(spectral_start=False, subsample=1e-3, inference_steps=4)
    return config
