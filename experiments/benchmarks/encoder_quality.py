"""The quality of `DANEncoder`, of its teacher, and of model2vec's distillation."""

import functools
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from model2vec import StaticModel
from model2vec.distill import distill
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from experiments.benchmarks import quality_tasks
from experiments.benchmarks.classifier_tasks import sample_per_class
from experiments.benchmarks.quality_tasks import Task
from experiments.data.beir import load_collection
from experiments.data.labelled import Split, load_labelled
from experiments.markdown import format_table_header, format_table_row
from experiments.probes import fit_pipeline
from paravec_jax import DANClassifier, DANEncoder, load
from paravec_jax.estimators.teachers import TeacherRunner, load_teacher
from paravec_jax.options.encoder import EncoderOptions
from paravec_jax.search.cosine import Vectors, normalize_rows
from paravec_jax.text.tokenizer import Text

_OTHER_TEACHERS = {
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "de",
    "sentence-transformers/all-distilroberta-v1": "en",
}
_PROMPTED_TEACHER = "intfloat/e5-small-v2"
_PROMPTS = {"document_prompt": "passage: ", "query_prompt": "query: "}  # from its model card
_EXAMPLES_PER_CLASS = 10
_PROBE_PENALTIES = 0.0001, 0.001, 0.01, 0.1, 1

type Embed = Callable[[Sequence[Text]], Vectors]

load_sentence_transformer = functools.lru_cache(maxsize=1)(SentenceTransformer)


class Settings(NamedTuple):
    """The benchmark's flags."""

    teacher: str = "sentence-transformers/all-MiniLM-L6-v2"
    cache_directory: Path = Path("runs/teachers")
    data_dir: str | None = None
    seed_count: int = 3

    def get_workdir(self) -> Path:
        """The teacher's own directory of the cache."""
        directory = self.cache_directory / Path(self.teacher).name
        directory.mkdir(parents=True, exist_ok=True)
        return directory

    def fit_encoders(self, texts: Sequence[Text], **options: str) -> list[DANEncoder]:
        """One for each seed."""
        model, workdir = load_sentence_transformer(self.teacher), self.get_workdir()
        return [
            DANEncoder(teacher_model=model, workdir=workdir, seed=seed)
            .set_params(**options)
            .fit(texts)
            for seed in range(self.seed_count)
        ]

    def embed_with_teacher(self, texts: Sequence[Text], prompt: str = "") -> Vectors:
        """The teacher's own vectors, through the cache."""
        model = load_sentence_transformer(self.teacher)
        teacher = load_teacher(EncoderOptions(teacher_model=model, document_prompt=prompt))
        return TeacherRunner(teacher, self.get_workdir()).embed(cast(Sequence[str], texts))

    def distill_model2vec(self) -> StaticModel:
        """With its defaults, which include 256 dimensions."""
        if not (directory := self.get_workdir() / "model2vec").exists():
            distill(self.teacher).save_pretrained(directory)
        return StaticModel.from_pretrained(directory)


def _score_embedding(task: Task, embed: Embed) -> float:
    return task.score(embed(task.corpus), embed(task.queries))


def _score_encoders(task: Task, encoders: Sequence[DANEncoder]) -> float:
    scores = [task.score(e.vectors_, e.transform_queries(task.queries)) for e in encoders]
    return float(np.mean(scores))


def _score_hybrid_search(task: Task, encoders: Sequence[DANEncoder]) -> float:
    assert task.score_ranking
    scores = np.full((len(encoders), len(task.queries), len(task.corpus)), -np.inf)
    for matrix, encoder in zip(scores, encoders, strict=True):
        for row, results in zip(matrix, encoder.search_many(task.queries), strict=True):
            for index, score in results:
                row[index] = score
    return float(np.mean(list(map(task.score_ranking, scores))))


def _reload_as_int8(encoder: DANEncoder) -> DANEncoder:
    with tempfile.TemporaryDirectory() as directory:
        encoder.save(directory, precision="int8")
        return cast(DANEncoder, load(directory))


def _format_scores(*scores: float) -> list[str]:
    return [f"{score:.1f}" for score in scores]


def benchmark_quality(settings: Settings) -> Iterator[str]:
    """Each method on each task."""
    data_dir = settings.data_dir
    cranfield = load_collection("cranfield", data_dir)
    tasks = {
        "Cranfield": quality_tasks.make_search_task(cranfield),
        "Cranfield, even queries": quality_tasks.make_search_task(cranfield.select_queries("test")),
        "STS": quality_tasks.make_similarity_task("en", data_dir),
        "banking77": quality_tasks.make_neighbour_task("banking77", data_dir),
        "ag_news": quality_tasks.make_neighbour_task("ag_news", data_dir),
    }
    peers: list[Embed] = [
        settings.embed_with_teacher,
        functools.partial(settings.distill_model2vec().encode, max_length=None),
    ]
    methods = "Teacher", "model2vec", "DANEncoder", "as int8"
    yield format_table_header("Data", "Measure", *methods)
    fit_encoders = functools.lru_cache(maxsize=1)(settings.fit_encoders)
    for name, task in tasks.items():
        encoders = fit_encoders(tuple(task.corpus))
        variants = encoders, list(map(_reload_as_int8, encoders))
        scores = [_score_embedding(task, embed) for embed in peers]
        scores += [_score_encoders(task, variant) for variant in variants]
        yield format_table_row(name, task.metric, *_format_scores(*scores))
        if task.score_ranking:
            cells = _format_scores(*(_score_hybrid_search(task, variant) for variant in variants))
            yield format_table_row(name, "hybrid `search`", *[""] * len(peers), *cells)


def _score_probe(embed: Embed, train: Split, test: Split, samples: Sequence[Split]) -> float:
    """Logistic regression on each sample, with its penalty chosen on the other training texts."""
    vector_by_text = dict(zip(train.texts, normalize_rows(embed(train.texts)), strict=True))
    test_vectors, scores = normalize_rows(embed(test.texts)), []
    for sample in samples:
        validation = train.exclude_texts(sample)
        vectors, validation_vectors = (
            np.array([vector_by_text[text] for text in split.texts])
            for split in (sample, validation)
        )
        probes = [
            fit_pipeline(make_pipeline(LogisticRegression(alpha=alpha)), vectors, sample.labels)
            for alpha in _PROBE_PENALTIES
        ]
        best = np.argmax([probe.score(validation_vectors, validation.labels) for probe in probes])
        scores.append(probes[best].score(test_vectors, test.labels))
    return 100 * float(np.mean(scores))


def benchmark_few_shot(settings: Settings) -> Iterator[str]:
    """banking77 with ten labels a class. The encoder is fitted on all its training texts."""
    train, _, test, _ = load_labelled("banking77", settings.data_dir)
    encoders = settings.fit_encoders(train.texts)
    samples = [sample_per_class(train, _EXAMPLES_PER_CLASS, seed) for seed in range(len(encoders))]

    def score_classifiers(init_models: Iterable[DANEncoder | None]) -> float:
        classifiers = (
            DANClassifier(init_model=init_model).fit(sample.texts, sample.labels)
            for init_model, sample in zip(init_models, samples, strict=True)
        )
        return 100 * float(np.mean([model.score(test.texts, test.labels) for model in classifiers]))

    peers = settings.embed_with_teacher, settings.distill_model2vec().encode, encoders[0].transform
    scores = [_score_probe(embed, train, test, samples) for embed in peers]
    scores += [score_classifiers([None] * len(samples)), score_classifiers(encoders)]
    probed = (f"{name} + logistic regression" for name in ("Teacher", "model2vec", "DANEncoder"))
    yield format_table_header(*probed, "`DANClassifier()`", "`DANClassifier(init_model=encoder)`")
    yield format_table_row(*_format_scores(*scores))


def benchmark_other_teachers(settings: Settings) -> Iterator[str]:
    """A multilingual teacher and a wider one, with the default options."""
    yield format_table_header("Teacher", "Width", "Data", "Its score", "DANEncoder")
    for name, language in _OTHER_TEACHERS.items():
        own = settings._replace(teacher=name)
        task = quality_tasks.make_similarity_task(language, own.data_dir)
        vectors = own.embed_with_teacher(task.queries)
        scores = (
            task.score(vectors[:0], vectors),
            _score_encoders(task, own.fit_encoders(task.corpus)),
        )
        cells = Path(name).name, vectors.shape[1], f"STS {language}", *_format_scores(*scores)
        yield format_table_row(*cells)


def benchmark_prompts(settings: Settings) -> Iterator[str]:
    """On Cranfield, a teacher that has a prompt for queries and another for documents."""
    own = settings._replace(teacher=_PROMPTED_TEACHER)
    task = quality_tasks.make_search_task(load_collection("cranfield", own.data_dir))
    encoders = own.fit_encoders(task.corpus, **_PROMPTS)
    scores = [
        task.score(*map(own.embed_with_teacher, (task.corpus, task.queries), _PROMPTS.values())),
        _score_encoders(task, encoders),
        float(np.mean([_score_embedding(task, encoder.transform) for encoder in encoders])),
    ]
    yield format_table_header("Teacher", "Its score", "DANEncoder", "without `query_map_`")
    yield format_table_row(Path(own.teacher).name, *_format_scores(*scores))
