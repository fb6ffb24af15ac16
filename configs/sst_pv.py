"""Le and Mikolov 2014, section 3.1: the treebank, with its phrases as paragraphs.

    python -m experiments.run --config=configs/sst_pv.py --workdir=runs/sst_fine

Add `--config.data.name=sst_binary` for two classes. Most phrases are neutral, which would mislead
the classifier about sentences. So those of under four words are dropped, and the rest reweighted.
"""

from ml_collections import ConfigDict

from experiments.config import base_config


def get_config() -> ConfigDict:
    config = base_config("paragraph_vectors", "sst_fine", preset="paper", model="dm+dbow")
    config.data.update(phrases=True, shortest=4, reweigh=True)
    config.baselines = True
    return config
