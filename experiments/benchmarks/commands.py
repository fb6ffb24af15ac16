"""Whole processes of the command line. `speed` prints these tables."""

import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from experiments.benchmarks.gensim_environment import run_gensim_command
from experiments.benchmarks.harness import Result, compute_medians, record_seconds, use_empty_cache
from experiments.benchmarks.jobs import Settings
from experiments.benchmarks.vectors import format_seconds
from experiments.markdown import format_table_header, format_table_row
from experiments.probes import to_string
from paravec_jax import DANClassifier, ParagraphVectors
from paravec_jax.text.tokenizer import Text

_START_UP_REPEAT_COUNT = 7
# A child's peak memory includes that of its parent, so a small process is the parent.
_PRINT_PEAK_KILOBYTES = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _write_lines(path: Path, texts: Iterable[Text]) -> None:
    path.write_text("".join(" ".join(to_string(text).split()) + "\n" for text in texts), "utf-8")


def _time_python(*arguments: object) -> Result:
    with record_seconds(result := Result(), "seconds"):
        command = [sys.executable, *map(str, arguments)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return result


def _measure_peak_megabytes(*arguments: object) -> float:
    command = [sys.executable, "-c", _PRINT_PEAK_KILOBYTES, sys.executable, *map(str, arguments)]
    return int(subprocess.check_output(command)) / (1e6 if os.uname()[0] == "Darwin" else 1e3)


def benchmark_start_up(settings: Settings) -> Iterator[str]:
    """A new process for one text, with a model of the training texts that has been used before."""
    job = settings.load_job()
    texts = job.corpus[: len(job.labels)]
    yield format_table_header("Command", "Time, s", "As a multiple of `import jax`", "Peak MB")
    with tempfile.TemporaryDirectory() as name, use_empty_cache():
        data, vectors, classifier = (Path(name, n) for n in ("text.txt", "vectors", "classifier"))
        _write_lines(data, job.test.texts[:1])
        ParagraphVectors().fit(texts).save(vectors)
        DANClassifier().fit(texts, job.labels).save(classifier)
        commands: list[list[object]] = [
            ["predict", classifier, "--data", data],
            ["embed", vectors, "--data", data, "--out", data.with_suffix(".npy")],
            ["search", vectors, "a fine western"],
            ["info", vectors],
            ["--help"],
        ]
        runs = {"import jax": ["-c", "import jax"]}
        runs |= {f"paravec {c[0]}": ["-m", "paravec_jax", *map(str, c)] for c in commands}
        for arguments in runs.values():
            _time_python(*arguments)
        times = [
            {label: _time_python(*arguments)["seconds"] for label, arguments in runs.items()}
            for _ in range(_START_UP_REPEAT_COUNT)
        ]
        for label, seconds in (medians := compute_medians(times)).items():
            ratio, peak = seconds / medians["import jax"], _measure_peak_megabytes(*runs[label])
            yield format_table_row(f"`{label}`", f"{seconds:.2f}", f"{ratio:.2f}", f"{peak:.0f}")


def _time_command(command: str, data: Path, model: Path) -> Result:
    flags = (
        [f"--out={model}", "--noverbose"] if command == "train" else [model, f"--out={data}.npy"]
    )
    arguments, result = ["-m", "paravec_jax", command, f"--data={data}", *flags], Result()
    with use_empty_cache():
        for run in ("first", "second"):
            result[run] = _time_python(*arguments)["seconds"]
    with record_seconds(result, "gensim"):
        run_gensim_command(command, data, model.with_name("gensim"))
    return result


def benchmark_commands(settings: Settings, size: int | None = None) -> Iterator[str]:
    """Whole processes beside a gensim script. Our first run compiles, and the second need not."""
    job = settings.load_job()
    yield format_table_header("Command", "Texts", "First run, s", "", "Second run, s", "")
    with tempfile.TemporaryDirectory() as name:
        data, model = Path(name, "texts.txt"), Path(name, "model")
        for command, texts in (("train", job.corpus[:size]), ("embed", job.test.texts[:size])):
            _write_lines(data, texts)
            result = settings.repeat(functools.partial(_time_command, command, data, model))
            first, second = (
                format_seconds(result[r], result["gensim"]) for r in ("first", "second")
            )
            yield format_table_row(f"`paravec {command}`", f"{len(texts):,}", *first, *second)


def benchmark_small_commands(settings: Settings) -> Iterator[str]:
    """The same for 1,000 texts."""
    return benchmark_commands(settings, 1000)
