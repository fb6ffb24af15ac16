"""Every speed figure of `docs/performance.md` on a CPU, as Markdown tables.

    python -m experiments.benchmarks.speed [--data=imdb] [--parts=main,start_up] [--modes=...]

Every job has a new process and all cores, and its times include compilation.
"""

from collections.abc import Iterator

from absl import app, flags

from experiments.benchmarks import commands, profiles, scale, tuning, vectors
from experiments.benchmarks.classifier_speed import benchmark_classifier
from experiments.benchmarks.harness import print_tables
from experiments.benchmarks.jobs import Settings
from experiments.benchmarks.modes import MODES
from experiments.machine import describe_hardware


def _benchmark_classifier(settings: Settings) -> Iterator[str]:
    """The classifier beside fastText, with the same features, on its own three data sets."""
    return benchmark_classifier(settings.data_dir, settings.repeat_count)


def _benchmark_encoder(settings: Settings) -> Iterator[str]:
    """The encoder's texts a second, beside its teacher. It needs the extra `teacher`."""
    from experiments.benchmarks import encoder_quality, encoder_speed

    return encoder_speed.benchmark_transform(encoder_quality.Settings(data_dir=settings.data_dir))


_TIMINGS = {
    "main": vectors.benchmark_main_job,
    "cores": vectors.benchmark_cores,
    "modes": vectors.benchmark_modes,
    "throughput": vectors.benchmark_throughput,
    "small": vectors.benchmark_small_corpora,
    "start_up": commands.benchmark_start_up,
    "commands": commands.benchmark_commands,
    "small_commands": commands.benchmark_small_commands,
    "scale": scale.benchmark_scale,
    "classifier": _benchmark_classifier,
    "encoder": _benchmark_encoder,
    "profiles": profiles.profile_jobs,
}
_TABLES = _TIMINGS | {"tuning": tuning.tune_gensim}

_DATA = flags.DEFINE_string("data", "imdb", "A labelled data set: a name, or a directory.")
_DATA_DIR = flags.DEFINE_string("data_dir", None, "The data directory, if not PARAVEC_DATA.")
_PARTS = flags.DEFINE_list("parts", list(_TIMINGS), f"Any of {', '.join(_TABLES)}.")
_MODES = flags.DEFINE_list("modes", list(MODES), "For the parts that list modes.")
_REPEATS = flags.DEFINE_integer("repeats", 3, "Runs to take the median of.", lower_bound=1)
_PROBE = flags.DEFINE_integer("probe", 8000, "Texts to fit and to test the probe on, in each mode.")


def main(_: list[str]) -> None:
    if unknown := {*_PARTS.value} - _TABLES.keys() | {*_MODES.value} - MODES.keys():
        raise app.UsageError(f"Unknown: {unknown}. Parts are {[*_TABLES]}, and modes {[*MODES]}.")
    settings = Settings(_DATA.value, _DATA_DIR.value, _MODES.value, _REPEATS.value, _PROBE.value)
    print(f"On {describe_hardware()}. A cell has our figure, then the peer's.")
    print_tables((_TABLES[name] for name in _PARTS.value), settings)


if __name__ == "__main__":
    app.run(main)
