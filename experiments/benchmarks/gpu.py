"""Every GPU figure of `docs/performance.md`, as one Markdown table.

    python -m experiments.benchmarks.gpu [--data=imdb] [--jobs=dbow,classifier]

Each job has a new process and an empty cache of XLA programs. Its first fit is "cold": it includes
starting the device, but not importing the libraries or numba's compilation, which is kept on disk.
"""

import warnings
from collections.abc import Callable

import numpy as np
from absl import app, flags

from experiments.benchmarks.harness import Result, record_seconds, run_isolated
from experiments.data.labelled import LabelledData, load_labelled
from experiments.machine import describe_hardware
from experiments.markdown import format_table_header, format_table_row
from experiments.probes import fit_probe
from paravec_jax import DANClassifier, ParagraphVectors
from paravec_jax.errors import UnknownTextWarning
from paravec_jax.estimators.trials import fit_together
from paravec_jax.runtime.devices import describe_device

_LEARNING_RATES = 0.02, 0.03, 0.04, 0.06, 0.08, 0.11, 0.16, 0.22
_CONCAT = {"model": "dm", "combine": "concat", "objective": "hierarchical"}


def _measure_paragraph_vectors(data: LabelledData, refit: bool, **options: object) -> Result:
    texts, result = data.train.texts + data.unlabelled.texts, Result()
    with record_seconds(result, "cold"):
        model = ParagraphVectors().set_params(**options).fit(texts)
    word_count = sum(len(model.vocabulary_.tokenizer.scan([text]).keys) for text in texts)
    million_words = word_count * model.options_.epochs / 1e6
    result |= model.seconds_ | {"loop_rate": million_words / model.loop_seconds_}
    result["stage_rate"] = million_words / model.seconds_["training"]
    with record_seconds(result, "transform"):
        test_vectors = model.transform(data.test.texts)
    probe = fit_probe(model.vectors_[: len(data.train)], data.train.labels)
    result["accuracy"] = 100 * probe.score(test_vectors, data.test.labels)
    if refit:
        with record_seconds(result, "warm"):
            second = ParagraphVectors().set_params(**options).fit(texts)
        result["difference"] = float(np.abs(second.vectors_ - model.vectors_).max())
    return result


def _measure_classifier(data: LabelledData) -> Result:
    result, probabilities = Result(), []
    for name in ("cold", "warm"):
        with record_seconds(result, name):
            model = DANClassifier().fit(data.train.texts, data.train.labels)
        with record_seconds(result, f"{name}_prediction"):
            probabilities.append(model.predict_proba(data.test.texts))
    result["difference"] = float(np.ptp(probabilities, axis=0).max())
    return result | {"accuracy": 100 * model.score(data.test.texts, data.test.labels)}


def _measure_trials(data: LabelledData) -> Result:
    texts, result = data.train.texts + data.unlabelled.texts, Result()
    for name in ("cold", "warm"):
        with record_seconds(result, name):
            fit_together([ParagraphVectors(learning_rate=r) for r in _LEARNING_RATES], texts)
    return result


def _run_quietly(measure: Callable[..., Result], *args: object, **kwargs: object) -> Result:
    warnings.simplefilter("ignore", UnknownTextWarning)
    return measure(*args, **kwargs)


def _compile_numba_functions(data: LabelledData) -> Result:
    print(f"On {describe_device()}, with {describe_hardware()}.\n", flush=True)
    texts, labels = data.train.texts[:200], data.train.labels[:200]
    ParagraphVectors(objective="hierarchical").fit(texts).transform(texts)
    return {"accuracy": DANClassifier().fit(texts, labels).score(texts, labels)}


_DIFFERENCE = "largest difference between two fits", "{difference:g}"
_ACCURACY = "accuracy", "{accuracy:.1f}%"
_STAGE_RATE = "training stage, cold", "{stage_rate:.1f}M words/s"
_FIT = "fit from raw text, cold / warm", "{cold:.1f} s / {warm:.1f} s"
_LOOP_RATE = "training loop", "{loop_rate:.0f}M words/s"

# By name: the function, its keywords, and the rows that its result fills.
_JOBS: dict[str, tuple[Callable[..., Result], dict[str, object], list[tuple[str, str]]]] = {
    "dbow": (
        _measure_paragraph_vectors,
        {"refit": True},
        [_FIT, _LOOP_RATE, _ACCURACY, _DIFFERENCE],
    ),
    "dbow_8_rates": (_measure_trials, {}, [_FIT]),
    "concat_100d": (
        _measure_paragraph_vectors,
        _CONCAT | {"refit": True},
        [_STAGE_RATE, _ACCURACY, _DIFFERENCE],
    ),
    "concat_400d": (
        _measure_paragraph_vectors,
        _CONCAT | {"refit": False, "dim": 400},
        [_STAGE_RATE, ("vectors for the test texts, warm", "{transform:.2f} s"), _ACCURACY],
    ),
    "classifier": (
        _measure_classifier,
        {},
        [_FIT, ("first prediction", "{cold_prediction:.2f} s"), _ACCURACY, _DIFFERENCE],
    ),
}


def main(_: list[str]) -> None:
    if unknown := set(flags.FLAGS.jobs) - _JOBS.keys():
        raise app.UsageError(f"--jobs takes any of {[*_JOBS]}; got {sorted(unknown)}.")
    data, results = load_labelled(flags.FLAGS.data, flags.FLAGS.data_dir), {}
    run_isolated(_run_quietly, _compile_numba_functions, data)
    print(format_table_header("Job", "Measure", "Result"))
    for name in flags.FLAGS.jobs:
        measure, options, rows = _JOBS[name]
        results[name] = run_isolated(_run_quietly, measure, data, **options)
        for description, template in rows:
            print(format_table_row(name, description, template.format(**results[name])), flush=True)
        if name == "dbow_8_rates" and "dbow" in results:
            ratios = (
                f"{results[name][key] / results['dbow'][key]:.1f}" for key in ("cold", "warm")
            )
            print(format_table_row(name, "multiple of one trial's time", " / ".join(ratios)))


if __name__ == "__main__":
    flags.DEFINE_string("data", "imdb", "A labelled data set: a name, or a directory of splits.")
    flags.DEFINE_string("data_dir", None, "The data directory, if not PARAVEC_DATA.")
    flags.DEFINE_list("jobs", list(_JOBS), "What to run.")
    app.run(main)
