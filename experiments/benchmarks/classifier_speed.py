"""The times of `DANClassifier()` and of fastText, each run in a new process."""

import operator
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from experiments.benchmarks.classifier_peers import (
    FASTTEXT_SCHEDULES,
    get_fasttext_settings,
    tokenize_lines,
    train_fasttext,
)
from experiments.benchmarks.classifier_tasks import load_data
from experiments.benchmarks.harness import (
    Result,
    compute_medians,
    measure_median_seconds,
    record_seconds,
    run_isolated,
)
from experiments.data.labelled import LabelledData
from experiments.markdown import format_table_header, format_table_row
from paravec_jax import DANClassifier
from paravec_jax.text.tokenizer import Text

_MAX_TEST_TEXTS = 3000
_SINGLE_TEXT_COUNT = 300
_DATA_NAMES = "imdb", "banking77", "rotten_tomatoes"
_COLUMNS = {  # by key: the title, the factor from seconds, and the digits
    "fit": ("Fit, s", 1, 1),
    "first": ("First prediction, ms", 1e3, 1),
    "later": ("Later ones, ms", 1e3, 1),
    "single": ("One text, µs", 1e6, 0),
}


def _time_predictions(predict: Callable[[list[Text]], object], texts: Sequence[Text]) -> Result:
    seconds = []
    for _ in range(4):
        start_time = time.perf_counter()
        predict(list(texts[:_MAX_TEST_TEXTS]))
        seconds.append(time.perf_counter() - start_time)
    single = measure_median_seconds(predict, [[text] for text in texts[:_SINGLE_TEXT_COUNT]])
    return {"first": seconds[0], "later": statistics.median(seconds[1:]), "single": single}


def _time_paravec(data: LabelledData, seed: int) -> Result:
    """From raw texts, with compilation."""
    result = Result()
    with record_seconds(result, "fit"):
        model = DANClassifier(seed=seed).fit(data.train.texts, data.train.labels)
    result |= _time_predictions(model.predict, data.test.texts)
    return result | {"accuracy": model.score(data.test.texts, data.test.labels)}


def _time_fasttext(data: LabelledData, settings: Mapping[str, float]) -> Result:
    """It fits from raw texts, and predicts from texts that are already tokenized."""
    result, lines = Result(), tokenize_lines(data.test.texts)
    with record_seconds(result, "fit"):
        model, classes = train_fasttext(data.train, settings)
    result |= _time_predictions(model.predict, lines)
    predicted = [classes[int(names[0].rpartition("_")[2])] for names in model.predict(lines)[0]]
    return result | {"accuracy": statistics.mean(map(operator.eq, predicted, data.test.labels))}


def benchmark_classifier(data_dir: str | None, repeat_count: int) -> Iterator[str]:
    """The classifier beside fastText, with the same features; predictions of up to 3,000 texts."""
    yield format_table_header("Data", "Accuracy %", *(title for title, _, _ in _COLUMNS.values()))
    for name in _DATA_NAMES:
        data, seeds = load_data(name, data_dir), range(repeat_count)
        settings = get_fasttext_settings(name, *FASTTEXT_SCHEDULES[name])
        ours = compute_medians(run_isolated(_time_paravec, data, seed=seed) for seed in seeds)
        peer = compute_medians(run_isolated(_time_fasttext, data, settings) for _ in seeds)
        cells = (
            f"{factor * ours[key]:.{digits}f} / {factor * peer[key]:.{digits}f} "
            f"({peer[key] / ours[key]:.2f}x)"
            for key, (_, factor, digits) in _COLUMNS.items()
        )
        accuracies = f"{100 * ours['accuracy']:.1f} / {100 * peer['accuracy']:.1f}"
        yield format_table_row(name, accuracies, *cells)
