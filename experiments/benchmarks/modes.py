"""The modes that are compared, with the best settings that we found for each side."""

from typing import NamedTuple

type Keywords = dict[str, object]


class Mode(NamedTuple):
    """`paravec` and `gensim` define the model. The other fields are the tuned training settings."""

    paravec: Keywords
    gensim: Keywords
    gensim_tuned: Keywords
    paravec_tuned: Keywords


# For each word of a mode's name, our keywords and gensim's.
_KEYWORDS: dict[str, tuple[Keywords, Keywords]] = {
    "dbow": ({"model": "dbow"}, {"dm": 0}),
    "mean": ({"model": "dm"}, {"dm": 1}),
    # Doc2Vec ignores its `dm_mean`, and uses `cbow_mean`.
    "sum": ({"model": "dm", "combine": "sum"}, {"dm": 1, "cbow_mean": 0}),
    "concat": (
        {"model": "dm", "combine": "concat", "context": "both", "window": 4},
        {"dm": 1, "dm_concat": 1, "window": 4},
    ),
    "words": ({"model": "words"}, {"words": True}),
    "negative": ({}, {}),
    "hierarchical": ({"objective": "hierarchical"}, {"hs": 1, "negative": 0}),
    "400d": ({"dim": 400}, {"vector_size": 400}),
}
_SUBSAMPLED: Keywords = {"subsample": 1e-4, "idf": 0.0}
_THINNED = _SUBSAMPLED | {"thinning": True}
_SUM_RATES: Keywords = {"context_rate": 0.02, "learning_rate": 0.15}

# gensim's alpha, sample and epochs, and then our settings.
_TUNED: dict[str, tuple[float, float, int, Keywords]] = {
    "dbow negative": (0.11, 1e-4, 5, {"learning_rate": 0.12, "prior": 3000}),
    "dbow hierarchical": (0.05, 1e-4, 5, _SUBSAMPLED),
    "dbow hierarchical 400d": (0.033, 3e-4, 5, _SUBSAMPLED),
    "mean negative": (0.15, 1e-4, 12, {}),
    "mean hierarchical": (0.075, 1e-4, 13, {}),
    "sum negative": (0.067, 1e-4, 13, _SUM_RATES),
    "sum hierarchical": (0.075, 1e-4, 5, _SUM_RATES | _SUBSAMPLED),
    "concat negative": (0.057, 3.3e-5, 34, _THINNED),
    "concat hierarchical": (0.038, 1e-4, 13, _THINNED),
    "concat hierarchical 400d": (0.038, 1e-4, 8, _THINNED | {"subsample": 1e-5}),
    "words negative": (0.11, 1e-4, 5, {"subsample": 1e-4}),
    "words hierarchical": (0.05, 3.3e-5, 5, {"subsample": 1e-4}),
}


def _make_mode(name: str) -> Mode:
    alpha, sample, epochs, paravec_tuned = _TUNED[name]
    mode = Mode({}, {}, {"alpha": alpha, "sample": sample, "epochs": epochs}, paravec_tuned)
    for word in name.split():
        mode.paravec.update(_KEYWORDS[word][0])
        mode.gensim.update(_KEYWORDS[word][1])
    return mode


MAIN_MODE = "dbow negative"
MODES = {name: _make_mode(name) for name in _TUNED}
