"""What a new process imports, and what it finds compiled."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest
from conftest import make_topics
from experiment_helpers import write_rows

from paravec_jax.runtime import cache
from paravec_jax.runtime.compilation import Program

VALUES = np.arange(1000, dtype=np.float32)


def run_command(*arguments):
    """The standard output, the imported modules, and whether anything was traced."""
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "paravec_jax", *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[1],
        env=os.environ | {"JAX_LOG_COMPILES": "1"},
    )
    assert result.returncode == 0, result.stderr[-3000:]
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    return result.stdout, modules, "Finished tracing" in result.stderr


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "paravec"


def scale_values(factor):
    """With a new `Program`, as in a new process."""
    return np.asarray(Program(lambda x: factor * x, donate=False)(VALUES))


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports")
def test_help_and_info_import_no_jax(classifier, tmp_path):
    classifier.save(tmp_path / "model")
    for arguments in (["--help"], ["train", "--help"], ["info", tmp_path / "model"]):
        output, modules, _ = run_command(*arguments)
        assert output and "absl.flags" in modules and not {"jax", "numba", "sklearn"} & modules


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports")
def test_second_prediction_traces_nothing(classifier, new_topics, tmp_path, cache_directory):
    classifier.save(tmp_path / "model")
    (tmp_path / "texts.txt").write_text(new_topics[0][0])
    arguments = "predict", tmp_path / "model", "--data", tmp_path / "texts.txt"
    (first, _, first_traces), (second, modules, traces) = (run_command(*arguments) for _ in "12")
    assert first == second and first.split()[1] == str(new_topics[1][0])
    assert first_traces and not traces
    unused = {"orbax", "datasets", "numba.np.linalg", "scipy.sparse", "paravec_jax.training"}
    assert not unused & modules


@pytest.mark.slow
def test_commands_compile_their_kernels_after_a_new_installation(topics, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "numba"))
    data, vectors, classifier = (tmp_path / name for name in ("texts.txt", "vectors", "classifier"))
    data.write_text("".join(f"__label__{y} {text}\n" for text, y in zip(*topics, strict=True)))
    run_command("train", "--data", data, "--out", vectors)
    run_command("train", "--data", data, "--out", classifier, "--model=dan")
    assert topics[1][int(run_command("search", vectors, "t2w1 t2w2 t2w3")[0].split()[0])] == 2
    assert "2" in run_command("predict", classifier, "t2w1 t2w2 t2w3")[0].split()


@pytest.mark.slow
def test_every_command_works_with_lazy_imports(tmp_path):
    """Only a process of its own has them, so the other tests of the commands do not."""
    data, model, classifier = (tmp_path / name for name in ("texts.csv", "model", "classifier"))
    write_rows(data, [("text", "label"), *zip(*make_topics(300, seed=0), strict=True)])
    for flags in (
        ["--model=dm+dbow", "--objective=hierarchical", "--optimizer=adam", "--combine=concat"],
        ["--preset=paper", "--epochs=1", "--checkpoint_seconds=0"],
        ["--objective=cosine", "--validation_fraction=0.1"],
        ["--precision=int8"],
    ):
        run_command("train", "--data", data, "--out", model, "--dim=16", *flags)
    run_command("train", "--data", data, "--out", classifier, "--model=dan", "--hidden=8")
    for suffix in ("html", "parquet", "npy", "csv"):
        run_command("embed", model, "--data", data, "--out", out := tmp_path / f"out.{suffix}")
        assert out.stat().st_size > 300 * 16
    run_command("export", classifier, "--format=model", "--precision=int8", "--out", tmp_path / "a")
    run_command("add", model, "--data", data)
    run_command("remove", model, 0)
    assert "599 documents" in run_command("info", model)[0]
    assert len(run_command("duplicates", model, "--threshold=0.9999")[0].splitlines()) >= 299
    assert "t2w1" in run_command("predict", classifier, "t2w1 c1", "--explain")[0]
    assert "loss" in run_command("evaluate", model, "--data", data)[0]
    assert "accuracy" in run_command("evaluate", classifier, "--data", data)[0]
    run_command("convert", Path(__file__).parent / "fixtures/gensim/mean.model", "--out", model)


def test_stored_program_is_not_compiled_again(cache_directory, caplog):
    with jax.log_compiles():
        scale_values(2.0)
        caplog.clear()
        np.testing.assert_array_equal(scale_values(2.0), 2 * VALUES)
        assert "XLA compilation" not in caplog.text
        np.testing.assert_array_equal(scale_values(3.0), 3 * VALUES)
    assert "XLA compilation" in caplog.text


def test_program_follows_its_constants_and_callbacks(cache_directory):
    for factors in (VALUES, -VALUES):
        np.testing.assert_array_equal(scale_values(factors), factors * VALUES)
    for function in (np.sin, np.cos):
        program = Program(lambda x, f=function: jax.pure_callback(f, x, x), donate=False)
        np.testing.assert_allclose(program(VALUES), function(VALUES))


def test_damaged_program_is_replaced(cache_directory):
    scale_values(2.0)
    (path,) = cache_directory.iterdir()
    path.write_bytes(damaged := path.read_bytes()[:-9])
    np.testing.assert_array_equal(scale_values(2.0), 2 * VALUES)
    assert path.read_bytes() != damaged


def test_concurrent_writers_leave_one_whole_program(cache_directory):
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(scale_values, [2.0] * 8)), [2 * VALUES] * 8)
    (path,) = cache_directory.iterdir()
    assert cache.load_program(path.stem, jax.local_devices()[0])


def test_unwritable_cache_is_skipped(cache_directory):
    cache_directory.touch()  # root can write to a read-only directory, but not into a file
    np.testing.assert_array_equal(scale_values(2.0), 2 * VALUES)


def test_oldest_programs_are_removed(cache_directory, monkeypatch):
    scale_values(2.0)
    (oldest,) = cache_directory.iterdir()
    monkeypatch.setattr(cache, "_MAX_BYTES", 1.5 * oldest.stat().st_size)
    scale_values(3.0)
    assert len(list(cache_directory.iterdir())) == 1 and not oldest.exists()
