"""Time and memory on a corpus and on ten copies of it. `speed` prints this table."""

import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import paravec_jax
from experiments.benchmarks.harness import Result, get_peak_megabytes, record_seconds, run_isolated
from experiments.benchmarks.jobs import Settings
from experiments.markdown import format_table_header, format_table_row
from paravec_jax.errors import UnknownTextWarning

_QUERY_COUNT = 1000
_DESCRIPTIONS = {
    "fit": "`ParagraphVectors.fit`, all training texts",
    "transform": "`transform`, the test texts",
    "search": f"`search_many`, {_QUERY_COUNT:,} test texts as queries",
    "fit_classifier": "`DANClassifier.fit`, the labelled texts",
    "predict": "`predict`, the test texts",
}


def _measure_operation(settings: Settings, directory: Path, name: str, copies: int) -> Result:
    """A copy adds no word to the vocabulary, as `min_count` grows with the copies."""
    warnings.simplefilter("ignore", UnknownTextWarning)
    job, min_count = settings.load_job(), 5 * copies
    path = directory / ("classifier" if name in ("fit_classifier", "predict") else "vectors")
    vectors, classifier = paravec_jax.ParagraphVectors, paravec_jax.DANClassifier
    labelled = job.corpus[: len(job.labels)] * copies, job.labels * copies
    operations = {
        "fit": lambda: vectors(min_count=min_count).fit(job.corpus * copies),
        "transform": lambda: paravec_jax.load(path).transform(job.test.texts * copies),
        "search": lambda: paravec_jax.load(path).search_many(job.test.texts[:_QUERY_COUNT]),
        "fit_classifier": lambda: classifier(min_count=min_count).fit(*labelled),
        "predict": lambda: paravec_jax.load(path).predict(job.test.texts * copies),
    }
    with record_seconds(result := Result(), "seconds"):
        output = operations[name]()
    result["memory"] = get_peak_megabytes()
    if name.startswith("fit"):
        output.save(path)
    return result


def benchmark_scale(settings: Settings) -> Iterator[str]:
    """One run each, on the data set and on ten copies of it. Loading the model counts."""
    yield format_table_header("Job", "Time, s", "Times ten, s", "Peak MB", "Times ten, MB")
    with tempfile.TemporaryDirectory() as directory:
        for name, description in _DESCRIPTIONS.items():
            results = [
                run_isolated(_measure_operation, settings, Path(directory, str(n)), name, n)
                for n in (1, 10)
            ]
            seconds = (f"{result['seconds']:.1f}" for result in results)
            yield format_table_row(description, *seconds, *(f"{r['memory']:,.0f}" for r in results))
