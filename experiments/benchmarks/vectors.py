"""Paragraph vectors beside gensim: speed, quality and peak memory. `speed` prints these tables."""

import functools
from collections.abc import Iterator

from experiments.benchmarks.harness import Result, compute_medians, run_isolated
from experiments.benchmarks.jobs import Job, Settings, measure_gensim, measure_paravec
from experiments.benchmarks.modes import MAIN_MODE, MODES
from experiments.machine import CORE_COUNT
from experiments.markdown import format_table_header, format_table_row

REDUCED_TEXT_COUNT = 25_000
_ACCURACY_TOLERANCE = 0.002


def _run_paravec(job: Job, mode: str = MAIN_MODE, **options: object) -> Result:
    return run_isolated(measure_paravec, job, **MODES[mode].paravec | options)


def _run_fastest_paravec(job: Job, mode: str, **options: object) -> Result:
    return _run_paravec(
        job, mode, **options | ({} if mode.startswith("words") else {"inference_steps": 1})
    )


def run_gensim(job: Job, mode: str = MAIN_MODE, **settings: object) -> Result:
    """With the mode's tuned settings, unless `settings` has others."""
    return measure_gensim(job, **MODES[mode].gensim | MODES[mode].gensim_tuned | settings)


def _is_as_accurate(ours: Result, peer: Result) -> bool:
    return ours["validation"] >= peer["validation"] - _ACCURACY_TOLERANCE


def _run_to_peer_accuracy(settings: Settings, job: Job, mode: str, peer: Result) -> Result:
    """Our runs with the fewest epochs that reach the peer's validation accuracy."""
    for epochs in (1, 2, 3, 5, 8):
        options = MODES[mode].paravec_tuned | {"epochs": epochs}
        run = functools.partial(_run_fastest_paravec, job, mode, **options)
        if _is_as_accurate(ours := run(), peer):
            break
    return settings.repeat(run, ours)


def format_seconds(ours: float, peer: float, digits: int = 1) -> list[str]:
    """Both times, and our speed as a multiple of the peer's."""
    return [f"{ours:.{digits}f} / {peer:.{digits}f}", f"**{peer / ours:.1f}x**"]


def _format_rates(count: float, ours: float, peer: float) -> list[str]:
    return [f"{count / ours:,.0f} / {count / peer:,.0f}", f"**{peer / ours:.1f}x**"]


def _format_quality(ours: Result, peer: Result) -> list[str]:
    accuracy = f"{100 * ours['accuracy']:.1f} / {100 * peer['accuracy']:.1f}"
    return [accuracy, f"{ours['memory']:,.0f} / {peer['memory']:,.0f}"]


def _format_row(name: str, job: Job, ours: Result, peer: Result, stage: str = "training") -> str:
    seconds = format_seconds(ours[stage], peer[stage])
    inference = _format_rates(len(job.unseen_texts), ours["inference"], peer["inference"])
    if not _is_as_accurate(ours, peer):
        seconds[1] = inference[1] = "less accurate"
    cells = *seconds, *inference, *_format_quality(ours, peer)
    return format_table_row(name, int(ours["epochs"]), *cells)


def _format_header(first_column: str, stage: str = "Training, s") -> str:
    return format_table_header(
        first_column, "Our epochs", stage, "", "Inference, texts/s", "", "Accuracy %", "Peak MB"
    )


def benchmark_main_job(settings: Settings) -> Iterator[str]:
    """PV-DBOW with negative sampling, on the whole corpus."""
    job = settings.load_job()
    runs = [  # in turn, since a machine's speed drifts
        (run_gensim(job, alpha=0.075), _run_paravec(job))  # its best rate on the whole corpus
        for _ in range(settings.repeat_count)
    ]
    peer, default = map(compute_medians, zip(*runs, strict=True))
    fastest = _run_to_peer_accuracy(settings, job, MAIN_MODE, peer)
    yield _format_header("Job", "Time, s")
    yield _format_row("training, to gensim's accuracy", job, fastest, peer)
    yield _format_row("training, our defaults", job, default, peer)
    yield _format_row("raw text to a fitted model, our defaults", job, default, peer, "fit")
    milliseconds = format_seconds(1e3 * default["query"], 1e3 * peer["query"], 2)
    yield "\nOne warm text takes {} ms: {}.".format(*milliseconds)


def benchmark_cores(settings: Settings) -> Iterator[str]:
    """The default fit on one core, on all, and split as it would be for 16."""
    job, thread_counts = settings.load_job(), sorted({1, CORE_COUNT, 16})
    runs = [
        [_run_paravec(job, has_one_core=count == 1, n_jobs=count) for count in thread_counts]
        for _ in range(settings.repeat_count)
    ]
    columns = {
        "fit": "Fit, s",
        "loop": "Training loop, s",
        "processor": "Processor time, s",
        "calling_thread": "Of the calling thread, s",
    }
    yield format_table_header("`n_jobs`", *columns.values(), "Accuracy %", "Peak MB")
    for count, own_runs in zip(thread_counts, zip(*runs, strict=True), strict=True):
        result = compute_medians(own_runs)
        seconds = (f"{result[key]:.1f}" for key in columns)
        accuracy = f"{100 * result['accuracy']:.1f}"
        yield format_table_row(count, *seconds, accuracy, f"{result['memory']:,.0f}")


def benchmark_modes(settings: Settings) -> Iterator[str]:
    """Training time to gensim's accuracy, on up to 25,000 texts."""
    job = settings.load_job(REDUCED_TEXT_COUNT, settings.probe_size)
    yield _format_header("Mode")
    for mode in settings.modes:
        peer = settings.repeat(functools.partial(run_gensim, job, mode))
        yield _format_row(mode, job, _run_to_peer_accuracy(settings, job, mode, peer), peer)


def benchmark_throughput(settings: Settings) -> Iterator[str]:
    """Words per second with no subsampling, on up to 25,000 texts."""
    job = settings.load_job(REDUCED_TEXT_COUNT, settings.probe_size // 8)
    job = job._replace(validation=job.validation[: len(job.test)])
    yield format_table_header("Mode", "Epochs", "Thousand words/s", "", "Accuracy %", "Peak MB")
    for mode in settings.modes:
        if mode.startswith(("dbow", "mean", "concat")):  # the others cost what the mean does
            epochs = 1 if mode.startswith("concat") and "400d" in mode else 3
            peer = settings.repeat(
                functools.partial(run_gensim, job, mode, sample=0, alpha=0.025, epochs=epochs)
            )
            options = {"subsample": 0, "epochs": epochs, "min_count": 5}
            ours = settings.repeat(functools.partial(_run_fastest_paravec, job, mode, **options))
            seconds_per_word = (side["training"] / side["words"] for side in (ours, peer))
            rates = _format_rates(1e-3, *seconds_per_word)
            yield format_table_row(mode, epochs, *rates, *_format_quality(ours, peer))


def benchmark_small_corpora(settings: Settings) -> Iterator[str]:
    """A small corpus and short texts, from raw text to a fitted model, with our defaults."""
    yield _format_header("Corpus", "Fit, s")
    jobs = {
        "1,000 texts": settings.load_job(1000, settings.probe_size),
        "SST phrases": settings._replace(data="sst_binary").load_job(probe_size=20_000),
    }
    for name, job in jobs.items():
        ours = settings.repeat(functools.partial(_run_paravec, job))
        peer = settings.repeat(functools.partial(run_gensim, job, epochs=20, sample=1e-3))
        yield _format_row(name, job, ours, peer, "fit")
