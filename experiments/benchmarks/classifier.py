"""`DANClassifier()` beside a linear SVM, balanced logistic regression and fastText.

    python -m experiments.benchmarks.classifier
    python -m experiments.benchmarks.classifier --parts tuning   # fastText's settings

fastText has our tokens and bigrams and, except on imdb and cooking, character 2- to 4-grams.
"""

import collections
import functools
import itertools
import statistics
import warnings
from collections.abc import Callable, Container, Iterator

from absl import app, flags

from experiments.benchmarks import classifier_peers as peers
from experiments.benchmarks.classifier_tasks import TASKS, Task, load_data
from experiments.benchmarks.harness import log_result
from experiments.data.labelled import LabelledData, Split
from experiments.machine import describe_hardware
from experiments.markdown import format_table_header, format_table_row
from paravec_jax.errors import UnknownTextWarning

_PARTS = flags.DEFINE_list("parts", "quality", "quality, tuning, or both.")
_TASKS = flags.DEFINE_list("tasks", list(TASKS), "The tasks to run.")
_DATA_DIR = flags.DEFINE_string("data_dir", None, "The data directory, if not PARAVEC_DATA.")
_SEEDS = flags.DEFINE_integer("seeds", 3, "Runs of each task.", lower_bound=1)
flags.register_validator("parts", {"quality", "tuning"}.issuperset, "has an unknown part")
flags.register_validator("tasks", set(TASKS).issuperset, f"must be among {list(TASKS)}")

_METHODS = "paravec", "SVM", "fastText", "Balanced logistic regression"
_PENALTIES = 1, 10, 100, 1000


def _compute_tuning_score(task: Task, fitted: peers.Fitted, validation: Split) -> float:
    return next(iter(task.metrics[0](fitted, validation).values()))


def _resample(task: Task, data: LabelledData, seed: int) -> Split:
    return task.resample(data.train, seed) if task.resample else data.train


def _print_tuning(name: str) -> None:
    """The scores around the present settings, on validation data."""
    task, (epochs, rate) = TASKS[name], peers.FASTTEXT_SCHEDULES[name]
    data = load_data(task.data_name, _DATA_DIR.value).make_tuning_splits()
    for schedule in itertools.product(
        (epochs // 2, epochs, 2 * epochs), (rate / 2, rate, 2 * rate)
    ):
        settings = peers.get_fasttext_settings(name, *schedule)
        fitted = peers.fit_fasttext(_resample(task, data, 0), settings)
        score = _compute_tuning_score(task, fitted, data.test)
        print(format_table_row(name, *schedule, f"{score:.3f}"), flush=True)


@functools.cache
def _tune_penalty(name: str) -> float:
    task = TASKS[name]
    data = load_data(task.data_name, _DATA_DIR.value).make_tuning_splits()
    fit = functools.partial(peers.fit_logistic_regression, _resample(task, data, 0))
    return max(_PENALTIES, key=lambda penalty: _compute_tuning_score(task, fit(penalty), data.test))


def _iterate_fitted(name: str, train: Split, seed: int) -> Iterator[tuple[str, peers.Fitted]]:
    """A peer runs once for each draw of the training texts."""
    task = TASKS[name]
    yield _METHODS[0], peers.fit_paravec(train, seed, task.is_balanced)
    if task.resample or seed == 0:
        yield _METHODS[1], peers.fit_svm(train, task.is_balanced)
        if schedule := peers.FASTTEXT_SCHEDULES.get(name):
            yield (
                _METHODS[2],
                peers.fit_fasttext(train, peers.get_fasttext_settings(name, *schedule)),
            )
        if task.is_balanced:
            yield _METHODS[3], peers.fit_logistic_regression(train, _tune_penalty(name))


def _print_quality(name: str) -> None:
    task, figures = TASKS[name], dict[str, dict[str, list[float]]]()
    data = load_data(task.data_name, _DATA_DIR.value)
    for seed in range(_SEEDS.value):
        for method, fitted in _iterate_fitted(name, _resample(task, data, seed), seed):
            result = {k: v for metric in task.metrics for k, v in metric(fitted, data.test).items()}
            for figure, value in log_result(name, (method, seed), result).items():
                figures.setdefault(figure, collections.defaultdict(list))[method].append(value)
    for figure, by_method in figures.items():
        digits = 1 if figure.endswith("%") else 3
        means = (by_method[m] and f"{statistics.mean(by_method[m]):.{digits}f}" for m in _METHODS)
        print(format_table_row(name, figure, *(mean or "" for mean in means)), flush=True)


def _print_table(print_rows: Callable[[str], None], names: Container[str], *columns: str) -> None:
    print(f"\n{format_table_header(*columns)}")
    for name in _TASKS.value:
        if name in names:
            print_rows(name)


def main(_: list[str]) -> None:
    warnings.simplefilter("ignore", UnknownTextWarning)
    print(f"On {describe_hardware()}.")
    if "tuning" in _PARTS.value:
        _print_table(_print_tuning, peers.FASTTEXT_SCHEDULES, "Task", "Epochs", "Rate", "Score")
    if "quality" in _PARTS.value:
        _print_table(_print_quality, TASKS, "Task", "Figure", *_METHODS)


if __name__ == "__main__":
    app.run(main)
