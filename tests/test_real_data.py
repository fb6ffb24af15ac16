"""Quality on public data. These run where PARAVEC_DATA is set."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from experiments.benchmarks import quality_tasks
from experiments.data.beir import load_collection
from experiments.data.labelled import load_labelled
from experiments.probes import fit_probe
from paravec_jax import DANClassifier, ParagraphVectors
from paravec_jax.runtime import devices

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::paravec_jax.errors.UnknownTextWarning"),
]
MODELS = [{"model": name} for name in ("dbow", "dm", "dm+dbow", "words")]
MODELS += [{"model": "dm", "combine": combine} for combine in ("concat", "sum")]


@pytest.mark.parametrize("objective", ["negative", "hierarchical"])
@pytest.mark.parametrize("options", MODELS, ids=str)
def test_every_model_learns_news_topics(options, objective, data_dir):
    train, _, test, _ = load_labelled("ag_news", data_dir)
    model = ParagraphVectors(objective=objective, **options)
    probe = LogisticRegression().fit(model.fit_transform(train.texts), train.labels)
    accuracy = probe.score(model.transform(test.texts), test.labels)
    print(options, objective, accuracy)
    assert accuracy >= 0.65


def test_fitted_documents_find_themselves(data_dir):
    texts = load_labelled("ag_news", data_dir).train.texts
    model = ParagraphVectors().fit(texts)
    assert np.mean([model.search(text, k=1)[0][0] == i for i, text in enumerate(texts)]) >= 0.97


def test_the_defaults_search_a_small_collection(data_dir):
    task = quality_tasks.make_search_task(load_collection("cranfield", data_dir))
    model = ParagraphVectors()
    assert task.score(model.fit_transform(task.corpus), model.transform(task.queries)) >= 33


@pytest.mark.parametrize("accelerator", [False, True])
def test_the_main_job_on_imdb(accelerator, data_dir, monkeypatch):
    if accelerator:
        monkeypatch.setattr(devices, "is_accelerator", lambda: True)
    train, _, test, unlabelled = load_labelled("imdb", data_dir)
    model = ParagraphVectors().fit(train.texts + unlabelled.texts)
    probe = fit_probe(model.vectors_[: len(train)], train.labels)
    accuracy = probe.score(model.transform(test.texts), test.labels)
    print(accelerator, accuracy)
    assert accuracy >= (0.882 if accelerator else 0.885)


def test_the_classifiers_defaults_reach_tuned_fasttexts_mean(data_dir):
    sets = [
        load_labelled(n, data_dir) for n in ("imdb", "rotten_tomatoes", "sst_fine", "sst_binary")
    ]
    models = (DANClassifier().fit(data.train.texts, data.train.labels) for data in sets)
    scores = [m.score(d.test.texts, d.test.labels) for m, d in zip(models, sets, strict=True)]
    print(scores)
    assert np.mean(scores) >= np.mean([0.897, 0.787, 0.413, 0.809])
