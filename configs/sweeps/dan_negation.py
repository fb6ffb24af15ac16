"""The hidden layers alone, on the sentences that have a negation or "but".

python -m experiments.sweep --config=configs/sweeps/dan_negation.py --workdir=runs/dan_negation
"""

from ml_collections import ConfigDict

from configs import dan_ablation
from experiments.config import sweep_config


def get_config() -> ConfigDict:
    models = "model", {"NBOW": {"model.hidden": ()}, "DAN": {}}
    metrics = "accuracy", "accuracy_with_negation_or_but"
    return sweep_config(
        dan_ablation.get_config(),
        models,
        metrics=metrics,
        tuned=(dan_ablation.LEARNING_RATES,),
        defaults_row=True,
    )
