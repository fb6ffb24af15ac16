"""Word vectors from `train_words` beside those of gensim's `dbow_words`, at the same window.

    python -m experiments.benchmarks.words

The score is Spearman's correlation with human ratings, over the pairs that both sides know.
"""

import numpy as np
from absl import app, flags
from scipy import stats

from experiments.benchmarks.gensim_environment import call_gensim
from experiments.benchmarks.harness import Result, record_seconds, run_isolated
from experiments.data.labelled import load_labelled
from experiments.machine import describe_hardware
from experiments.markdown import format_table_header, format_table_row
from paravec_jax.search.cosine import Vectors
from paravec_jax.text.tokenizer import Text

_DATA = flags.DEFINE_string("data", "imdb", "The data set whose training texts are used.")
_DATA_DIR = flags.DEFINE_string("data_dir", None, "The data directory, if not PARAVEC_DATA.")
_RATING_FILES = {"WordSim-353": "wordsim353.tsv", "SimLex-999": "simlex999.txt"}
_MIN_COUNT = 5


def _score_vectors(vectors: dict[str, Vectors]) -> Result:
    def compute_correlation(content: bytes) -> float:
        lines = content.decode().lower().splitlines()
        rows = (line.split("\t") for line in lines if not line.startswith("#"))
        known_pairs = [
            (vectors[a], vectors[b], float(r)) for a, b, r in rows if {a, b} <= vectors.keys()
        ]
        cosines = [a @ b / np.linalg.norm(a) / np.linalg.norm(b) for a, b, _ in known_pairs]
        return float(stats.spearmanr(cosines, [rating for *_, rating in known_pairs]).statistic)

    contents = call_gensim("read_data_files", *_RATING_FILES.values())
    return dict(zip(_RATING_FILES, map(compute_correlation, contents), strict=True))


def _measure_paravec(texts: list[Text]) -> Result:
    from paravec_jax import ParagraphVectors

    result: Result = {}
    with record_seconds(result, "fit"):
        model = ParagraphVectors(train_words=True, min_count=_MIN_COUNT).fit(texts)
    return result | _score_vectors(dict(zip(*model.words_and_vectors(), strict=True)))


def _measure_gensim(texts: list[Text], **settings: float) -> Result:
    settings |= {"dm": 0, "dbow_words": 1, "min_count": _MIN_COUNT}
    result, vectors = call_gensim("train_word_vectors", texts, **settings)
    return result | _score_vectors(vectors)


def main(_: list[str]) -> None:
    texts = load_labelled(_DATA.value, _DATA_DIR.value).train.texts
    results = {
        "paravec": run_isolated(_measure_paravec, texts),
        "gensim, tuned": _measure_gensim(texts, sample=1e-4, alpha=0.05, epochs=10),
    }
    print(f"On {describe_hardware()}, with {len(texts):,} texts.\n")
    print(format_table_header("", *_RATING_FILES, "Fit, s"))
    for name, result in results.items():
        print(
            format_table_row(
                name, *(f"{result[key]:.3f}" for key in _RATING_FILES), f"{result['fit']:.1f}"
            )
        )


if __name__ == "__main__":
    app.run(main)
