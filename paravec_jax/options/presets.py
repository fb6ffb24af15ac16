"""The values of the options that a user does not give. An explicit option overrides them.

What a preset leaves out comes from "default", or else from the rules of `resolve_*_options`. None
switches an option off.
"""

PARAGRAPH_PRESETS: dict[str, dict[str, object]] = {
    "default": {
        "model": "dbow",
        "objective": "negative",
        "hierarchical_implementation": "vectorized",
        "optimizer": "adagrad",
        "learning_rate_decay": True,
        "negatives": 5,
        "frequency_bias": True,
        "damping": True,
        "small_init": True,
        "count_shrinkage": True,
        "combine": "mean",
        "window": 5,
        "context_rate": 0.1,
        "inference_optimizer": "adam",
        "inference_learning_rate": 0.025,
        "prior": 1000.0,
        "normalize": True,
    },
    # Le and Mikolov 2014. The paper gives no rate or epoch count: those are word2vec's and 20.
    "paper": {
        "model": "dm",
        "dim": 400,
        "combine": "concat",
        "context": "left",
        "window": 7,
        "objective": "hierarchical",
        "optimizer": "sgd",
        "learning_rate": 0.025,
        "epochs": 20,
        "inference": "gradient",
        "inference_optimizer": "sgd",
        "inference_steps": 20,
        "ngrams": 1,
        "char_ngram_range": None,
        "overlap_weight": 0.0,
        "spectral_start": False,
        "small_init": False,
        "frequency_bias": False,
        "subsample": 0.0,
        "thinning": False,
        "idf": 0.0,
        "damping": False,
        "count_shrinkage": False,
        "context_rate": None,
        "prior": 0.0,
        "normalize": False,
    },
}

ENCODER_PRESETS: dict[str, dict[str, object]] = {
    "default": {
        "optimizer": "adagrad",
        "learning_rate_decay": True,
        "min_count": 1,
        "ngrams": 2,
        "char_ngram_range": (3, 4),
    },
    "paper": {},  # it has no paper, and refuses this
}

DAN_PRESETS: dict[str, dict[str, object]] = {
    "default": {
        "optimizer": "adagrad",
        "learning_rate_decay": True,
        "ngrams": 2,
        "pooling": "sqrt",
        "weighting": "relevance",
        "hidden": (),
        "l2": 0.0,
        "init_range": 0.0,
        "frequency_bias": True,
        "extra_words": 50_000,
        "patience": 2,
    },
    # Iyyer et al. 2015. The initialization, rate, batch size and epochs are the authors' code's.
    "paper": {
        "dim": 300,
        "hidden": (300, 300, 300),
        "pooling": "mean",
        "word_dropout": 0.3,
        "init_range": 0.08,
        "l2": 1e-5,
        "optimizer": "elementwise_adagrad",
        "learning_rate": 0.005,
        "learning_rate_decay": False,
        "batch_size": 15,
        "epochs": 5,
        "min_count": 1,
        "ngrams": 1,
        "char_ngram_range": None,
        "weighting": "count",
        "autotune": False,
        "frequency_bias": False,
    },
}
