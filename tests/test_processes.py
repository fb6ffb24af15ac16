"""Training on several devices and processes, and in processes that are killed."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import make_topics
from sklearn.linear_model import LogisticRegression

from paravec_jax import load

pytestmark = pytest.mark.slow
TEXTS, LABELS = make_topics(401, seed=3)
TRAIN = ["paravec_jax", "train", "--data=data/train.jsonl", "--dim=16", "--ngrams=2"]


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("processes")
    (directory / "data").mkdir()
    rows = (json.dumps({"text": text, "label": y}) for text, y in zip(TEXTS, LABELS, strict=True))
    (directory / "data/train.jsonl").write_text("\n".join(rows))
    return directory


@pytest.fixture
def start_processes(working_directory):
    """Starts a module's command in `processes` processes, which meet on loopback."""
    started = []

    def start_processes(arguments, processes=1, devices=1):
        with socket.create_server(("127.0.0.1", 0)) as server:
            cluster = [
                f"--coordinator=127.0.0.1:{server.getsockname()[1]}",
                f"--processes={processes}",
            ]
        variables = {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
        variables |= {
            "XDG_CACHE_HOME": str(working_directory),
            "PYTHONPATH": str(Path(__file__).parents[1]),
        }
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        for index in range(processes):
            cluster_flags = [*cluster, f"--process_id={index}"] if processes > 1 else []
            command = [sys.executable, "-m", *arguments, *cluster_flags]
            started.append(
                subprocess.Popen(
                    command, cwd=working_directory, env=os.environ | variables, **pipes
                )
            )
        return started[-processes:]

    yield start_processes
    for process in started:
        process.kill()
        process.communicate()


def wait_for_exit(processes, status=0):
    logs = [process.communicate(timeout=90)[0] for process in processes]
    assert [process.returncode for process in processes] == [status] * len(logs), logs
    assert not any("Traceback" in log for log in logs), logs
    return logs


def wait_for_checkpoints(directory, count):
    deadline = time.monotonic() + 90
    while len(list(directory.glob(".paravec-work/**/checkpoint-*/model.json"))) < count:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def assert_vectors_are_useful(model, new_topics):
    np.testing.assert_allclose(model.transform(TEXTS), model.vectors_, atol=1e-4)
    assert [best for ((best, _),) in model.search_many(TEXTS[:9], 1, method="bm25")] == [*range(9)]
    probe = LogisticRegression().fit(model.vectors_, LABELS)
    assert probe.score(model.transform(new_topics[0]), new_topics[1]) > 0.95


def test_a_model_from_eight_devices_loads_on_one(start_processes, working_directory, new_topics):
    wait_for_exit(
        start_processes(
            [*TRAIN, "--out=eight", "--devices=8", "--nospectral_start", "--epochs=8"], devices=8
        )
    )
    assert_vectors_are_useful(load(working_directory / "eight"), new_topics)


def test_a_lost_process_ends_the_other_and_the_job_resumes(
    start_processes, working_directory, new_topics
):
    wait_for_exit(start_processes([*TRAIN, "--out=whole"], processes=2))
    arguments = [*TRAIN, "--out=lost", "--checkpoint_seconds=0"]
    first, second = start_processes(arguments, processes=2)
    wait_for_checkpoints(working_directory / "lost", 3)
    second.kill()
    assert "Another process of this job was lost" in wait_for_exit([first], status=1)[0]
    assert "Resuming from" in wait_for_exit(start_processes(arguments[:-1], processes=2))[0]
    resumed = load(working_directory / "lost")
    np.testing.assert_array_equal(resumed.vectors_, load(working_directory / "whole").vectors_)
    assert_vectors_are_useful(resumed, new_topics)
    assert sum(resumed.vocabulary_.without_ngrams.counts) == len(" ".join(TEXTS).split())
    assert not (working_directory / "lost/.paravec-work").exists()


def test_an_experiment_trains_a_classifier_on_two_processes_with_two_devices_each(
    start_processes, working_directory
):
    (working_directory / "config.py").write_text(
        "from experiments.config import base_config\n"
        "def get_config():\n"
        "    return base_config('dan', 'data', dim=16, epochs=5, validation_fraction=0.1)\n"
    )
    wait_for_exit(
        start_processes(
            ["experiments.run", "--config=config.py", "--workdir=run"], processes=2, devices=2
        )
    )
    assert json.loads((working_directory / "run/result.json").read_text())["accuracy"] > 95


def test_two_processes_autotune_and_continue_a_classifier(start_processes, working_directory):
    for extra in (["--out=dan"], ["--out=continued", "--init_model=dan"]):
        wait_for_exit(start_processes([*TRAIN, "--model=dan", *extra], processes=2))
    for name in ("dan", "continued"):
        model = load(working_directory / name)
        assert model.options_.autotune and model.calibration_.scale != pytest.approx(0.3**0.5)
        assert model.score(*make_topics(60, seed=4)) == 1


def test_sigterm_and_a_full_disk_lose_nothing(
    start_processes, working_directory, paragraph_vectors
):
    paragraph_vectors.save(working_directory / "kept")
    arguments = [*TRAIN, "--out=kept", "--checkpoint_seconds=0"]
    (process,) = start_processes(arguments)
    wait_for_checkpoints(working_directory / "kept", 1)
    process.terminate()
    wait_for_exit([process], status=128 + signal.SIGTERM)
    (working_directory / "full.py").write_text(
        "import resource, paravec_jax.cli.main\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))\n"
        "paravec_jax.cli.main.main()\n"
    )
    log = start_processes(["full", *arguments[1:]])[0].communicate(timeout=90)[0]
    assert "Resuming from" in log and "Could not save" in log
    np.testing.assert_array_equal(
        load(working_directory / "kept").vectors_, paragraph_vectors.vectors_
    )
    assert "Resuming from" in wait_for_exit(start_processes(arguments[:-1]))[0]
    assert len(load(working_directory / "kept").ids_) == len(TEXTS)
