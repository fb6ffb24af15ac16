"""Nothing is lost, disclosed or corrupted under the defaults. Only public interfaces are used."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import paravec_jax
from paravec_jax import ParagraphVectors, ParavecError, load, write_vectors

IDS = ["007", "=1+1", "two words", "Köln", "x\ty"]
VECTORS = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)


@pytest.mark.parametrize("name", ["run [a-c]", "a\\b"])
def test_model_is_replaced_in_a_directory_with_special_characters(
    name, paragraph_vectors, tmp_path
):
    for _ in range(2):
        paragraph_vectors.save(tmp_path / name / "model")
    np.testing.assert_array_equal(
        load(tmp_path / name / "model").vectors_, paragraph_vectors.vectors_
    )


def test_saved_model_discloses_no_directory_name(topics, tmp_path):
    (directory := tmp_path / "private_name").mkdir()
    (directory / "glove.txt").write_text("".join(f"c{i}{' 0.5' * 16}\n" for i in range(3)))
    model = ParagraphVectors(word_vectors=str(directory / "glove.txt"), epochs=10).fit(topics[0])
    model.save(directory / "model")
    paths = [path for path in (directory / "model").rglob("*") if path.is_file()]
    assert [path.name for path in paths if b"private_name" in path.read_bytes()] == []
    assert load(directory / "model").word_vectors == "glove.txt"


def test_replaced_file_keeps_its_mode_and_its_symlink(tmp_path):
    (tmp_path / "target.csv").touch(0o600)
    (tmp_path / "link.csv").symlink_to("target.csv")
    write_vectors(tmp_path / "link.csv", VECTORS)
    assert (tmp_path / "link.csv").is_symlink()
    assert (tmp_path / "target.csv").read_text().startswith("id,v0")
    assert stat.S_IMODE((tmp_path / "target.csv").stat().st_mode) == 0o600


def test_word2vec_files_have_the_exact_layout_of_the_c_tools(tmp_path):
    keys = [key.encode() for key in ("007", "=1+1", "two%20words", "Köln", "x%09y")]
    for name in ("v.vec", "v.bin"):
        write_vectors(tmp_path / name, VECTORS, IDS)
    rows = (b"%s %s\n" % (key, row.tobytes()) for key, row in zip(keys, VECTORS, strict=True))
    assert (tmp_path / "v.bin").read_bytes() == b"5 3\n" + b"".join(rows)
    header, *lines = (line.split(b" ") for line in (tmp_path / "v.vec").read_bytes().splitlines())
    assert (header, [line[0] for line in lines]) == ([b"5", b"3"], keys)
    np.testing.assert_array_equal(np.float32([line[1:] for line in lines]), VECTORS)
    with pytest.raises(ParavecError, match="empty id"):
        write_vectors(tmp_path / "v.bin", VECTORS[:1], [""])


@pytest.mark.parametrize("content", [b"id,text\r\n1,a\r\n2,b\r\n", b"id\r\nmine\r\n", b"\xff"])
@pytest.mark.parametrize("has_array", [False, True])
def test_ids_file_of_the_user_is_not_replaced(content, has_array, tmp_path):
    (tmp_path / "v.ids.csv").write_bytes(content)
    if has_array:
        np.save(tmp_path / "v.npy", VECTORS[:2])
    previous = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ParavecError, match=r"would replace .*v\.ids\.csv"):
        write_vectors(tmp_path / "v.npy", VECTORS)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == previous


def run_with_closed_pipe(*arguments):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with open(write_descriptor, "wb") as pipe:
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(
            command, cwd=Path(paravec_jax.__file__).parents[1], stdout=pipe, stderr=pipe
        ).returncode


def test_train_saves_its_model_when_its_pipe_is_closed(topics, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "texts.txt").write_text("\n".join(topics[0]))
    flags = "--data", tmp_path / "texts.txt", "--out", tmp_path / "model", "--dim=16"
    assert run_with_closed_pipe("-m", "paravec_jax", "train", *flags) == 0
    assert len(load(tmp_path / "model").ids_) == len(topics[0])


def test_command_that_prints_before_it_saves_finishes(tmp_path):
    code = """
import pathlib, sys, types
from paravec_jax.cli import main

def run(_):
    print("progress", flush=True)
    pathlib.Path(output_path).touch()

output_path, sys.argv[1:] = sys.argv[1], ["demo"]
sys.modules["paravec_jax.cli.demo"] = types.SimpleNamespace(define=id, run=run)
main.main()
"""
    assert run_with_closed_pipe("-c", code, tmp_path / "model") == 0
    assert (tmp_path / "model").exists()


def test_exit_status_is_kept_when_the_pipe_is_closed(tmp_path):
    model_directory = Path(__file__).parent / "fixtures" / "format1" / "dbow"
    assert run_with_closed_pipe("-m", "paravec_jax", "info", model_directory) == 0
    assert run_with_closed_pipe("-m", "paravec_jax", "info", tmp_path) == 1
