"""The base of the DAN's ablations: the paper's DAN on the treebank's polar sentences.

python -m experiments.run --config=configs/dan_ablation.py --workdir=runs/dan_ablation
"""

from ml_collections import ConfigDict

from experiments.config import GLOVE, Axis, base_config

LEARNING_RATES: Axis = "model.learning_rate", (0.001, 0.004, 0.016, 0.064)


def get_config() -> ConfigDict:
    return base_config("dan", "sst_binary", preset="paper", word_vectors=GLOVE, batch_size=64)
