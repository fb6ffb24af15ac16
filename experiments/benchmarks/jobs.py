"""One job of training and inference, measured for paravec and for gensim."""

import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import paravec_jax
from experiments.benchmarks.gensim_environment import call_gensim
from experiments.benchmarks.harness import (
    Result,
    compute_medians,
    get_peak_megabytes,
    log_result,
    measure_median_seconds,
    record_seconds,
    use_one_core,
)
from experiments.data.labelled import EMPTY_SPLIT, Label, Split, load_labelled
from experiments.probes import fit_probe
from paravec_jax.errors import UnknownTextWarning
from paravec_jax.search.cosine import Vectors
from paravec_jax.text.tokenizer import Text


class Job(NamedTuple):
    """The texts to train on, the labels of the first of them, and unseen texts to infer."""

    corpus: list[Text]
    labels: list[Label]
    test: Split
    validation: Split = EMPTY_SPLIT

    @property
    def unseen_texts(self) -> list[Text]:
        return self.test.texts + self.validation.texts

    def compute_accuracies(self, labelled_vectors: Vectors, unseen_vectors: Vectors) -> Result:
        """Of logistic regression: "accuracy" on the test texts, and "validation"."""
        probe, count = fit_probe(labelled_vectors, self.labels), len(self.test)
        parts = {
            "accuracy": (unseen_vectors[:count], self.test.labels),
            "validation": (unseen_vectors[count:], self.validation.labels),
        }
        return {name: float(probe.score(*part)) for name, part in parts.items() if part[1]}


class Settings(NamedTuple):
    """The flags of `speed`."""

    data: str
    data_dir: str | None
    modes: list[str]
    repeat_count: int
    probe_size: int

    def load_job(self, size: int | None = None, probe_size: int | None = None) -> Job:
        """Without a validation split, the last tenth of the training texts is one."""
        train, validation, test, unlabelled = load_labelled(
            self.data, self.data_dir, phrases=self.data.startswith("sst")
        )
        if not validation:
            train, validation = train[: -len(train) // 10], train[-len(train) // 10 :]
        texts, held_out = train.texts + unlabelled.texts, set(validation.texts)
        train = train.exclude_texts(validation)
        corpus = [text for text in texts if text not in held_out][:size]
        return Job(corpus, train.labels[:size][:probe_size], test[:probe_size], validation)

    def repeat(self, measure: Callable[[], Result], first: Result | None = None) -> Result:
        """The medians of `repeat_count` runs, of which `first` is one."""
        others = [measure() for _ in range(1, self.repeat_count)]
        return compute_medians([first or measure(), *others])


def measure_paravec(job: Job, has_one_core: bool = False, **options: object) -> Result:
    """Call it in a new process. `fit` includes inferring the vectors of the whole corpus."""
    warnings.simplefilter("ignore", UnknownTextWarning)
    if has_one_core:
        use_one_core()
    model, result = paravec_jax.ParagraphVectors().set_params(**options), Result()
    with (
        record_seconds(result, "fit"),
        record_seconds(result, "processor", time.process_time),
        record_seconds(result, "calling_thread", time.thread_time),
    ):
        model.fit(job.corpus)
    result |= model.seconds_ | {"memory": get_peak_megabytes(), "epochs": model.options_.epochs}
    result["loop"] = model.loop_seconds_
    token_count = sum(len(model.vocabulary_.tokenizer.scan([text]).keys) for text in job.corpus)
    result["words"] = token_count * model.options_.epochs
    with record_seconds(result, "inference"):
        unseen_vectors = model.transform(job.unseen_texts)
    result["query"] = measure_median_seconds(model.transform, [[t] for t in job.test.texts[:50]])
    labelled_vectors = model.vectors_[: len(job.labels)]
    return result | job.compute_accuracies(labelled_vectors, unseen_vectors)


def measure_gensim(job: Job, **settings: object) -> Result:
    """The probe is fitted on the trained or the inferred vectors, whichever validate better."""
    result, candidates, unseen_vectors = call_gensim(
        "measure_job", job.corpus, len(job.labels), job.unseen_texts, **settings
    )
    accuracies = (job.compute_accuracies(vectors, unseen_vectors) for vectors in candidates)
    result |= max(accuracies, key=lambda scores: scores["validation"])
    return log_result("measure_gensim", settings, result)
