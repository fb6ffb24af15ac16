import importlib
import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import make_topics
from experiment_helpers import (
    ROOT,
    make_command,
    make_dan_config,
    read_csv,
    write_rows,
)
from sklearn.metrics import f1_score

from experiments import confounds, grid, identity, launch, probes, runs
from experiments.predictions import score_classes
from experiments.tasks.base import Prediction
from experiments.tasks.retrieval import compute_margin_terms
from paravec_jax import ParavecError, load
from paravec_jax.runtime.devices import is_accelerator

SWEEPS = sorted(path.stem for path in ROOT.glob("configs/sweeps/[a-z]*.py"))
CONFIGS = sorted(path.stem for path in ROOT.glob("configs/[a-z]*.py"))


@pytest.fixture(scope="module")
def synthetic_data_directory(tmp_path_factory):
    """Synthetic data, in the layout of each real set."""
    root = tmp_path_factory.mktemp("data")

    def make_path(name):
        (root / name).parent.mkdir(exist_ok=True)
        return root / name

    for seed, split in enumerate(["train", "test", "unsupervised"]):
        texts, labels = make_topics(90, seed, length=12)
        pq.write_table(
            pa.table({"text": texts, "label": labels}), make_path(f"imdb/{split}.parquet")
        )
        for name in ("ag_news", "rotten_tomatoes"):
            make_path(f"{name}/{split}.parquet").symlink_to(root / f"imdb/{split}.parquet")
        answers = [["Joseph_II,_Emperor", "Francis_I,_Emperor", "Ur"][y] for y in labels]
        questions = {"text": texts, "sentences": [[t, "c1 c2"] for t in texts], "answer": answers}
        name = split.replace("unsupervised", "wikipedia")
        pq.write_table(pa.table(questions), make_path(f"quizbowl_history/{name}.parquet"))
        leaves = (" ".join(f"(2 {word})" for word in text.split()) for text in texts)
        trees = (f"({[0, 1, 4][y]} {words})\n" for y, words in zip(labels, leaves, strict=True))
        make_path(f"sst/{split.replace('unsupervised', 'dev')}.txt").write_text("".join(trees))
    for name, rows in (("corpus", texts), ("queries", ["t0w1", "t1w1", "t2w1"])):
        lines = (json.dumps({"_id": str(i), "text": text}) for i, text in enumerate(rows))
        make_path(f"cranfield/{name}.jsonl").write_text("\n".join(lines))
    judgements = (f"{topic}\t{i}\t1" for i, topic in enumerate(labels))
    make_path("cranfield/qrels.tsv").write_text(
        "\n".join(["query-id\tcorpus-id\tscore", *judgements])
    )
    vectors = np.random.default_rng(0).normal(size=(3, 16))
    rows = [f"t{t}w{i} {' '.join(map(str, vectors[t]))}" for t in range(3) for i in range(20)]
    np.savetxt(make_path("glove/glove.300d.txt.gz"), rows, fmt="%s")
    return str(root)


@pytest.mark.slow
@pytest.mark.parametrize("name", CONFIGS)
def test_every_config_learns(name, synthetic_data_directory, tmp_path):
    config = importlib.import_module(f"configs.{name}").get_config()
    config.model.update(dim=16, epochs=40, min_count=1)
    if config.task in ("dan", "quizbowl"):
        config.model.update(batch_size=8, hidden=(16,), learning_rate=0.05)
    config.probe = "logistic"  # 90 texts give the hidden layer too few steps
    result = runs.run_experiment(config, tmp_path, synthetic_data_directory)
    score = result.get("accuracy") or result.get("whole_question") or 100 - result["error"]
    assert score > 70  # chance is 33, or 50 for triplets and two classes


@pytest.mark.parametrize(
    "name",
    [
        *SWEEPS,
        "heuristics:dm",
        "heuristics:words",
        "heuristics:dan",
        "dan_table:tuned",
        "dan_table:adapted",
        "quizbowl_table:adapted",
    ],
)
def test_every_sweep_changes_only_its_axes(name, synthetic_data_directory):
    module_name, *arguments = name.split(":")
    sweep = importlib.import_module(f"configs.sweeps.{module_name}").get_config(*arguments)
    sweep.base.model.dim = 16  # the width of the synthetic word vectors
    arms = grid.list_arms(sweep)
    confounds.check_arms(sweep, arms, confounds.OptionResolver(synthetic_data_directory, False))
    assert len({arm.config.to_json() for arm in arms}) == len(arms)
    assert len(grid.list_trials(arms, sweep.seeds, Path("unused"))) > 0
    assert {tuple(key) for *key, _, _ in sweep.published} <= {arm.labels for arm in arms}


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    """A third of the labels are random, so that some predictions are wrong."""
    directory, (texts, labels) = tmp_path_factory.mktemp("run"), make_topics(150, seed=0)
    labels[::3] = np.random.default_rng(0).integers(3, size=50).tolist()
    rows = [("review", "stars"), *zip(texts, labels, strict=True)]
    config = make_dan_config(write_rows(directory / "reviews.csv", rows))
    config.data.label_column, config.save_model = "stars", True
    return config, directory / "run", runs.run_experiment(config, directory / "run")


def test_run_stores_its_scores_predictions_and_model(finished_run):
    config, directory, result = finished_run
    assert json.loads((directory / "result.json").read_text()) == result
    rows = read_csv(directory / "predictions.csv")
    labels, predicted = ([row[key] for row in rows] for key in ("label", "predicted"))
    assert 50 < result["accuracy"] == 100 * np.mean(np.equal(labels, predicted)) < 100
    assert result["macro_f1"] == pytest.approx(100 * f1_score(labels, predicted, average="macro"))
    class_f1 = [float(row["f1"]) / 100 for row in read_csv(directory / "classes.csv")]
    np.testing.assert_allclose(class_f1, f1_score(labels, predicted, average=None))
    short_rows = [row for row in rows if len(row["text"]) < 200]
    reloaded = load(directory / "model").predict([row["text"] for row in short_rows])
    assert reloaded.tolist() == [row["predicted"] for row in short_rows] != []
    assert len((directory / "metrics.jsonl").read_text().splitlines()) == config.model.epochs + 1
    assert any(directory.glob("events.out.tfevents*")) and (directory / "versions.json").exists()


def test_options_are_resolved_as_in_a_fit(finished_run):
    config, directory, _ = finished_run
    resolved = vars(confounds.OptionResolver(None, is_accelerator()).resolve_options(config))
    stored = json.loads((directory / "options.json").read_text())
    assert json.loads(json.dumps(resolved)) | {"workdir": stored["workdir"]} == stored


def test_stored_result_is_returned_only_for_the_same_config_data_and_code(
    finished_run, monkeypatch
):
    config, directory, result = finished_run
    assert (
        runs.run_experiment(grid.apply_overrides(config, {"model.n_jobs": 1}), directory) == result
    )
    with pytest.raises(ParavecError, match=r"model\.seed: was 0, is 9"):
        runs.run_experiment(grid.apply_overrides(config, {"model.seed": 9}), directory)

    content = (path := Path(config.data.name)).read_bytes()
    for index in (-3, -6):  # the last row's label, and then its text
        changed = bytearray(content)
        changed[index] ^= 1
        path.write_bytes(changed)
        with pytest.raises(ParavecError, match=r"other data or code \(data: was"):
            runs.run_experiment(config, directory)
    path.write_bytes(content)
    assert runs.run_experiment(config, directory) == result

    stored = json.loads((directory / "config.json").read_text())
    del stored["model"]["lowercase"]  # as if a later version had added this option
    (directory / "config.json").write_text(json.dumps(stored))
    with pytest.raises(ParavecError, match="lowercase: was True, is False"):
        runs.run_experiment(grid.apply_overrides(config, {"model.lowercase": False}), directory)
    monkeypatch.setattr(identity, "describe_code_version", lambda: "9.9")
    with pytest.raises(ParavecError, match=r"code: was .*, is 9\.9"):
        runs.run_experiment(config, directory)
    assert runs.load_result(config, directory, None, ignore_code_changes=True) == result


def test_identity_follows_the_word_vectors_and_the_source(tmp_path, monkeypatch):
    (tmp_path / "experiments").mkdir()
    monkeypatch.setattr(identity, "SOURCE_ROOT", tmp_path)
    monkeypatch.setattr(
        identity, "describe_code_version", identity.describe_code_version.__wrapped__
    )
    identities = []
    for content in ("a 1", "a 12"):
        for name in ("vectors.txt", "experiments/probes.py"):
            (tmp_path / name).write_text(content)
        identities.append(identity.compute_identity("same", tmp_path / "vectors.txt").items())
    assert identities[0] & identities[1] == {("data", "same")}


def test_class_scores_of_label_sets_and_of_a_single_class():
    pairs = [("ab", "a"), ("b", "b"), ("b", "ac")]
    scores = score_classes([Prediction("", *map(frozenset, pair)) for pair in pairs])
    assert [(row.label, round(row.f1), row.support) for row in scores] == [
        ("a", 67, 1),
        ("b", 50, 3),
        ("c", 0, 0),
    ]
    assert score_classes([Prediction("", 1, 1)]) == [("1", 100, 100, 100, 1)]


@pytest.mark.slow
def test_invalid_flag_is_reported_without_a_traceback(tmp_path):
    flags = "--config=configs/sst_pv.py", f"--workdir={tmp_path}", "--config.model.windw=3"
    process = subprocess.run(make_command("run", *flags), cwd=ROOT, capture_output=True, text=True)
    assert process.returncode and "unknown field" in process.stderr and "windw" in process.stderr
    assert "Traceback" not in process.stderr


def test_missing_data_set_names_its_source(tmp_path):
    with pytest.raises(ParavecError, match=r"trainDevTestTrees_PTB\.zip"):
        runs.run_experiment(make_dan_config("sst_fine"), tmp_path, "nowhere")


def test_shipped_config_receives_the_argument_after_the_colon(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = launch._ConfigFileParser().parse("configs/dan.py:NBOW,imdb")
    assert (config.data.name, config.model.hidden, config.is_locked) == ("imdb", (), True)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "does not exist"),
        ("def get_config(): return {}['key']", "(?s)config file failed.*line 1.*KeyError"),
        ("def get_config(): pass", "must return a ConfigDict"),
    ],
)
def test_error_in_a_config_file_is_attributed_to_the_file(source, message, tmp_path):
    if source:
        (tmp_path / "config.py").write_text(source)
    with pytest.raises(ParavecError, match=message):
        launch._ConfigFileParser().parse(str(tmp_path / "config.py"))


@pytest.mark.parametrize("module", ["run", "sweep", "report"])
def test_command_names_the_extra_when_it_is_missing(module, monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_collections", None)
    monkeypatch.delitem(sys.modules, "experiments.extra", raising=False)
    with pytest.raises(SystemExit, match=r"ml_collections.*\.\[experiments\]"):
        runpy.run_path(str(ROOT / "experiments" / f"{module}.py"))


def test_hidden_probe_learns_separable_classes():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=4000)
    vectors = rng.normal(size=(4000, 16)) + labels[:, None]
    probe = probes.fit_pipeline(probes.make_probe("hidden"), vectors[:3000], labels[:3000])
    assert probe.score(vectors[3000:], labels[3000:]) > 0.9


def test_triplet_margins_are_differences_of_cosines():
    parts = compute_margin_terms(
        np.array([[2.0, 0], [3, 4], [0, 7]]), np.array([[0, 1, 2], [1, 0, 2]])
    )
    np.testing.assert_allclose(parts.sum(axis=1), [0.6, -0.2])
