"""Each of our heuristics, switched on alone under the preset.

After a colon comes the model: dbow, dm, words or dan. Each has the heuristics that apply to it.

python -m experiments.sweep --config=configs/sweeps/heuristics.py --workdir=runs/heuristics
"""

from ml_collections import ConfigDict

from configs import ablation, dan_ablation
from experiments.config import Axis, sweep_config
from paravec_jax.errors import ParavecError, format_suggestion

_BASE_OPTIONS = {
    "dbow": {"model": "dbow"},
    "dm": {"combine": "mean", "objective": "negative"},
    "words": {"model": "words", "combine": "mean", "subsample": 1e-3},
}
_HEURISTICS: dict[str, dict[str, object]] = {
    "dbow": {
        "optimizer": "adagrad",
        "spectral_start": True,
        "small_init": True,
        "subsample": 1e-3,
        "idf": 1.0,
        "damping": True,
        "inference": "solver",
        "prior": 1000.0,
        "normalize": True,
        "char_ngram_range": "3,4",
        "overlap_weight": 0.3,
    },
    "dm": {"context_rate": 0.1, "frequency_bias": True},
    "words": {"thinning": True, "count_shrinkage": True},
    "dan": {
        "optimizer": "adagrad",
        "learning_rate_decay": True,
        "ngrams": 2,
        "pooling": "sqrt",
        "weighting": "relevance",
        "frequency_bias": True,
    },
}


def get_config(model: str = "dbow") -> ConfigDict:
    if model not in _HEURISTICS:
        raise ParavecError(
            f"The model {model!r} is unknown. {format_suggestion(model, _HEURISTICS)}"
        )
    if model == "dan":
        base, learning_rates = dan_ablation.get_config(), dan_ablation.LEARNING_RATES
    else:
        base = ablation.get_config()
        base.model.update(_BASE_OPTIONS[model])
        learning_rates = "model.learning_rate", (0.0125, 0.025, 0.05, 0.2, 0.8)
    arms = {f"{name}={v}": {f"model.{name}": v} for name, v in _HEURISTICS[model].items()}
    axis: Axis = "heuristic", {"none": {}} | arms
    return sweep_config(base, axis, tuned=(learning_rates,), defaults_row=True)
