"""The time and memory of `DANEncoder`. A fit that is timed starts with an empty cache."""

import operator
import re
import tempfile
from collections.abc import Iterator, Sequence

from experiments.benchmarks import quality_tasks
from experiments.benchmarks.encoder_quality import Settings, load_sentence_transformer
from experiments.benchmarks.harness import (
    Result,
    get_peak_megabytes,
    measure_median_seconds,
    run_isolated,
)
from experiments.data.labelled import load_labelled
from experiments.markdown import format_table_header, format_table_row
from paravec_jax import DANEncoder, load
from paravec_jax.text.tokenizer import Text

_TEACHER_SAMPLE_SIZE = 600
_TEACHER_TEXT_COUNTS = 300, 1000, 3000, 10_000
_CORPUS_SIZES = 10_000, 100_000
_SHORT_SENTENCE = re.compile(r"(?<=[.!?] )[A-Z][^.!?<]{20,70}[.!?]")


def benchmark_transform(settings: Settings) -> Iterator[str]:
    """Texts a second, on test texts that no model has seen. The teacher gets a sample of them."""
    teacher, model2vec = load_sentence_transformer(settings.teacher), settings.distill_model2vec()
    names = "Teacher", "model2vec", "DANEncoder", "To the teacher", "To model2vec"
    yield format_table_header("Texts", "Call", *names)
    for name, task in {
        "banking77": quality_tasks.make_neighbour_task("banking77", settings.data_dir),
        "STS": quality_tasks.make_similarity_task("en", settings.data_dir),
    }.items():
        texts, sample = task.queries, task.queries[:: len(task.queries) // _TEACHER_SAMPLE_SIZE]
        teacher_rate = len(sample) / measure_median_seconds(teacher.encode, [sample] * 3)
        peer_rate = len(texts) / measure_median_seconds(model2vec.encode, [texts] * 3)
        with tempfile.TemporaryDirectory() as directory:
            settings._replace(seed_count=1).fit_encoders(task.corpus)[0].save(directory)
            encoders = [load(directory) for _ in range(3)]
            for call in ("first after `load`", "later"):
                transform = operator.methodcaller("transform", texts)
                rate = len(texts) / measure_median_seconds(transform, encoders)
                rates = (f"{own:,.0f}" for own in (teacher_rate, peer_rate, rate))
                ratios = f"{rate / teacher_rate:.0f}x", f"{rate / peer_rate:.1f}x"
                yield format_table_row(f"{name}, {len(texts):,}", call, *rates, *ratios)


def benchmark_teacher_texts(settings: Settings) -> Iterator[str]:
    """The samples are nested, so each fit's teacher time adds to that of the fits before it."""
    task = quality_tasks.make_neighbour_task("banking77", settings.data_dir)
    yield format_table_header("`max_teacher_texts`", "Teacher, s", "The rest, s", "banking77")
    teacher, teacher_seconds = load_sentence_transformer(settings.teacher), 0.0
    with tempfile.TemporaryDirectory() as workdir:
        for count in _TEACHER_TEXT_COUNTS:
            encoder = DANEncoder(teacher_model=teacher, max_teacher_texts=count, workdir=workdir)
            seconds = dict(encoder.fit(task.corpus).seconds_)
            teacher_seconds += seconds.pop("teacher")
            score = task.score(encoder.vectors_, encoder.transform(task.queries))
            cells = f"{teacher_seconds:.0f}", f"{sum(seconds.values()):.1f}", f"{score:.1f}"
            yield format_table_row(f"{count:,}", *cells)


def _measure_fit(teacher: str, texts: Sequence[Text]) -> Result:
    encoder = DANEncoder(teacher_model=teacher).fit(texts)
    sizes = {"words": len(encoder.vocabulary_.words), "megabytes": get_peak_megabytes()}
    return encoder.seconds_ | sizes


def benchmark_corpus_size(settings: Settings) -> Iterator[str]:
    """On short sentences of IMDB's reviews, each fit in a new process that loads the teacher."""
    splits = load_labelled("imdb", settings.data_dir)
    reviews = (str(text) for split in (splits.train, splits.unlabelled) for text in split.texts)
    sentences = list(
        dict.fromkeys(s for review in reviews for s in _SHORT_SENTENCE.findall(review))
    )
    stages = "teacher", "reading", "training", "inference"
    yield format_table_header("Texts", "Words", *(f"{s.title()}, s" for s in stages), "Peak MB")
    for size in _CORPUS_SIZES:
        result = run_isolated(_measure_fit, settings.teacher, texts := sentences[:size])
        cells = f"{result['words']:,}", *(f"{result[stage]:.1f}" for stage in stages)
        yield format_table_row(f"{len(texts):,}", *cells, f"{result['megabytes']:,.0f}")
