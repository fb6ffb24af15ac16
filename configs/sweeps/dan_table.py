"""Iyyer et al.'s sentiment results: each variant on each data set.

python -m experiments.sweep --config=configs/sweeps/dan_table.py --workdir=runs/dan_table

`dan_table.py:tuned` tunes each cell's learning rate, and `dan_table.py:adapted` has our optimizer.
"""

from ml_collections import ConfigDict

from configs import dan
from experiments.config import base_config, sweep_config

_PUBLISHED = {
    "sst_fine": (47.7, 46.9, 45.4, 43.6, 42.3),
    "sst_binary": (86.3, 85.7, 83.2, 83.6, 81.4),
    "rotten_tomatoes": (80.3, None, 77.3, 79.0, 76.2),
    "imdb": (89.4, None, 88.8, 89.0, 88.9),
}  # in the order of `dan.VARIANTS`
_LEARNING_RATES = 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1


def get_config(settings: str = "paper") -> ConfigDict:
    cells, published = {}, []
    for data, figures in _PUBLISHED.items():
        for variant, figure in zip(dan.VARIANTS, figures, strict=True):
            if figure:
                name = f"{variant} on {data}"
                cells[name] = dan.get_overrides(variant, data, settings.replace("tuned", "paper"))
                published.append((name, "accuracy", figure))
        if settings == "paper":
            defaults = {"model.preset": "default"}
            cells[f"our defaults on {data}"] = dan.get_data_overrides(data) | defaults
    base = base_config("dan", "imdb", preset="paper")
    config = sweep_config(base, ("model", cells), composite_axes=("model",))
    config.published = tuple(published)
    if settings == "tuned":
        config.tuned = (("model.learning_rate", _LEARNING_RATES),)
        for overrides in cells.values():
            del overrides["model.learning_rate"]
    return config
