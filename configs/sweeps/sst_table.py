"""Le and Mikolov's treebank results.

python -m experiments.sweep --config=configs/sweeps/sst_table.py --workdir=runs/sst_table
"""

from ml_collections import ConfigDict

from configs import sst_pv
from experiments.config import sweep_config


def get_config() -> ConfigDict:
    config = sweep_config(
        sst_pv.get_config(),
        ("data.name", ("sst_fine", "sst_binary")),
        ("model.preset", ("paper",)),
        metrics=("accuracy", "tfidf_accuracy"),
        composite_axes=("data.name",),
        defaults_row=True,
    )
    figures = {"sst_fine": 48.7, "sst_binary": 87.8}
    config.published = tuple((name, "paper", "accuracy", x) for name, x in figures.items())
    return config
