import datetime
import importlib
import json
import os
import re
import shutil
import stat
import subprocess
import sys
import threading
import unicodedata
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from paravec_jax import ParagraphVectors, ParavecError, load
from paravec_jax.storage import arrays, manifest, models, values
from paravec_jax.storage.models import SavedModel, load_model, save_model

ROOT = Path(__file__).parents[1]
FORMAT_1_MODEL = ROOT / "tests" / "fixtures" / "format1" / "single_label"


def make_model(number=0):
    tree = {"table": np.arange(600, dtype=np.float32).reshape(-1, 3) + number}
    tree["nested"] = {"scalar": np.int32(number), "empty": np.zeros((0, 3))}
    return SavedModel({"number": number, "loss": 1 / 0.7}, {"words": ["köln", number]}, tree)


def assert_same_arrays(actual, expected):
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), actual, expected)


def assert_holds_model(directory, number):
    (metadata, lists, tree), expected = load_model(directory), make_model(number)
    assert (metadata["number"], lists) == (number, expected.lists)
    assert_same_arrays(tree, expected.arrays)


def list_files(directory):
    return [path for path in directory.rglob("*") if path.is_file() and path.stat().st_size]


@pytest.fixture
def model_directory(tmp_path):
    save_model(tmp_path / "new" / "model", make_model())
    return tmp_path / "new" / "model"


def test_estimators_load_as_they_were_saved(classifier, topics, new_topics, tmp_path):
    ids = ["007", 700, *map(str, range(148))]
    joined = ParagraphVectors(
        model="dm+dbow", dim=16, epochs=5, window=2, ngrams=2, lowercase=False
    )
    for model in (classifier, joined.fit(topics[0], ids=ids)):
        model.save(tmp_path)
        loaded = load(tmp_path)
        assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
        assert (vars(loaded.options_), loaded.history_) == (vars(model.options_), model.history_)
        texts = [*new_topics[0], "C1 c2"]
        np.testing.assert_array_equal(loaded.transform(texts), model.transform(texts))
    assert loaded.ids_ == ids and loaded.search("c1") == joined.search("c1")
    assert len(list(tmp_path.glob("data-*"))) == 1
    saved_manifest = models.read_manifest(tmp_path)
    assert saved_manifest["version"] == 2
    assert saved_manifest["unicode_version"] == unicodedata.unidata_version


@pytest.mark.parametrize("mapped", [True, False], ids=["model", "checkpoint"])
@settings(max_examples=15)
@given(
    name=st.text(
        st.sampled_from("[]\\*?{}%#:~$'\" .-\nabé猫")
        | st.characters(exclude_characters="/\0", codec="utf-8"),
        min_size=1,
        max_size=12,
    ).filter(lambda name: name not in (".", ".."))
)
@example(name="run [a-c]")
@example(name="a\\b")
@example(name="gs:")
@example(name="x.orbax-checkpoint-tmp")
@example(name=os.fsdecode(b"caf\xe9"))
def test_any_directory_name_saves_and_loads(name, mapped, tmp_path_factory):
    parent = tmp_path_factory.mktemp("names")
    for number in range(2):
        save_model(parent / name / name, make_model(number), mapped)
    assert_holds_model(parent / name / name, 1)
    assert [path.name for path in parent.iterdir()] == [name]


@pytest.mark.parametrize("name", ["run [a-c]", "a\\b"])
def test_format_1_loads_from_any_directory(name, tmp_path):
    shutil.copytree(FORMAT_1_MODEL, tmp_path / name)
    assert_same_arrays(load_model(tmp_path / name).arrays, load_model(FORMAT_1_MODEL).arrays)


def rewrite_manifest(directory, **changes):
    content = json.loads((directory / "model.json").read_text()) | changes
    content["seal"] = manifest._compute_manifest_checksum(content)
    (directory / "model.json").write_text(json.dumps(content))


def test_format_1_that_was_saved_under_brackets_is_recovered(tmp_path):
    """There, release 0.1.0 wrote no top-level OCDBT store."""
    directory = shutil.copytree(FORMAT_1_MODEL, tmp_path / "model")
    (orbax_directory,) = directory.glob("data-*/arrays")
    (orbax_directory / "manifest.ocdbt").unlink()
    shutil.rmtree(orbax_directory / "d")
    checksums = models.read_manifest(FORMAT_1_MODEL)["checksums"]
    remaining = {k: v for k, v in checksums.items() if (orbax_directory.parent / k).exists()}
    rewrite_manifest(directory, checksums=remaining)
    assert_same_arrays(load_model(directory).arrays, load_model(FORMAT_1_MODEL).arrays)


@pytest.mark.parametrize("mapped", [True, False], ids=["model", "checkpoint"])
def test_any_tree_of_arrays_round_trips(mapped, tmp_path):
    tree = {
        "a.b": np.ones(2, jax.numpy.bfloat16),
        "a": {"b": np.array([True]), "../c": [np.eye(2, 3).T, None, np.uint8(3)]},
    }
    save_model(tmp_path, SavedModel({}, {}, tree), mapped)
    assert_same_arrays(load_model(tmp_path).arrays, tree)


@pytest.mark.parametrize("node", [{1: np.ones(1)}, np.array([object()]), "text"])
def test_tree_that_cannot_round_trip_raises(node, tmp_path):
    with pytest.raises(ParavecError, match="numeric arrays"):
        save_model(tmp_path, SavedModel({}, {}, {"params": node}))


def test_large_arrays_load_memory_mapped(model_directory, monkeypatch):
    monkeypatch.setattr(arrays, "MIN_MAPPED_BYTES", 1000)
    assert isinstance(load_model(model_directory).arrays["table"].base, np.memmap)


@pytest.mark.parametrize("mapped", [True, False], ids=["model", "checkpoint"])
def test_no_absolute_path_is_stored(mapped, tmp_path):
    directory = tmp_path / "private_name"
    for path in (directory / "glove.txt", str(directory / "glove.txt")):
        options = values.encode_options({"word_vectors": path})
        assert options == {"word_vectors": "glove.txt"}
    save_model(directory, make_model()._replace(metadata={"options": options}), mapped)
    assert [path for path in list_files(directory) if b"private_name" in path.read_bytes()] == []


def test_replaced_model_keeps_its_permissions(model_directory):
    for path in model_directory.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
    save_model(model_directory, make_model(1))
    paths = [*list_files(model_directory), *model_directory.glob("data-*")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600, 0o700}


def test_save_through_a_symlink_writes_to_its_target(model_directory, tmp_path):
    (tmp_path / "link").symlink_to(model_directory)
    save_model(tmp_path / "link", make_model(1))
    assert_holds_model(model_directory, 1)


@pytest.mark.parametrize("name", ["notes.txt", "model.json"])
def test_directory_with_other_files_is_refused(name, tmp_path):
    (tmp_path / name).write_text("{}")
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(ParavecError, match="Choose a"):
            save_model(target, make_model())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


def test_saving_over_a_model_keeps_other_files(model_directory):
    (model_directory / "data-notes").write_text("mine")
    save_model(model_directory, make_model(1))
    assert (model_directory / "data-notes").read_text() == "mine"
    assert_holds_model(model_directory, 1)


def raise_disk_full(*_):
    raise OSError("No space left on device")


@pytest.mark.parametrize(
    ("module", "name", "replacement", "message"),
    [
        (models, "sync_to_disk", raise_disk_full, "No space left"),
        (shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(1, 1, 0), "0 MB are free"),
        (np, "save", lambda *_, **__: None, "Could not save"),
        (
            np,
            "save",
            lambda f, a, save=np.save, **_: save(f, a + 1),
            "differs when it is read back",
        ),
    ],
    ids=["write fails", "disk is full", "nothing is written", "wrong values are written"],
)
def test_failed_save_changes_nothing(
    module, name, replacement, message, model_directory, monkeypatch, tmp_path
):
    monkeypatch.setattr(module, name, replacement)
    for directory in (model_directory, tmp_path / "other"):
        with pytest.raises(ParavecError, match=message):
            save_model(directory, make_model(1))
    assert_holds_model(model_directory, 0)
    assert len(list(model_directory.glob("data-*"))) == 1 and not (tmp_path / "other").exists()


def test_corruption_of_any_file_is_detected(model_directory):
    paths = list_files(model_directory)
    assert len(paths) == 4
    for path in paths:
        content = path.read_bytes()
        # Two decimals that differ in the 17th digit can be the same float, so that is no damage.
        last_digits = {match.end() - 1 for match in re.finditer(rb"\d\.\d{15,}", content)}
        indices = range(0, len(content), 1 if path.name == "model.json" else 50)
        for index in set(indices) - last_digits:
            flipped = content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :]
            for corrupted in (content[:index], flipped):
                path.write_bytes(corrupted)
                with pytest.raises(ParavecError, match=r"is damaged|has format 3"):
                    load_model(model_directory)
        path.write_bytes(content)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 99}, "Upgrade"),
        ({"estimator": "load"}, "got estimator='load'"),
        ({"data": ".."}, "does not match the files"),
        ({"checksums": {"../model.json": 0}}, "is missing or has changed"),
    ],
)
def test_invalid_manifest_with_a_valid_checksum_raises(model_directory, changes, message):
    rewrite_manifest(model_directory, **changes)
    with pytest.raises(ParavecError, match=message):
        load(model_directory)


@pytest.mark.parametrize(
    ("module", "name"), [(manifest, "_compute_file_checksum"), (arrays, "_read_npy")]
)
def test_load_that_a_save_overtakes_returns_the_new_model(
    module, name, model_directory, monkeypatch
):
    def save_first(*arguments):
        monkeypatch.undo()
        save_model(model_directory, make_model(1))
        return getattr(module, name)(*arguments)

    monkeypatch.setattr(module, name, save_first)
    assert_holds_model(model_directory, 1)


def test_loads_beside_continuous_saves_are_consistent(model_directory):
    def save_repeatedly():
        for number in range(1, 31):
            save_model(model_directory, make_model(number))

    (thread := threading.Thread(target=save_repeatedly)).start()
    while thread.is_alive():
        metadata, _, tree = load_model(model_directory)
        assert tree["table"][0, 0] == metadata["number"]
    assert_holds_model(model_directory, 30)


def test_unfinished_first_save_is_not_reported_as_damage(tmp_path, monkeypatch):
    def try_to_load(*_):
        with pytest.raises(ParavecError, match="There is no model") as error:
            load_model(tmp_path)
        errors.append(error)

    errors = []
    monkeypatch.setattr(models, "sync_to_disk", lambda path: path == tmp_path or try_to_load())
    save_model(tmp_path, make_model())
    assert errors


def test_broken_library_is_not_reported_as_damage(monkeypatch):
    def fail_to_import(_):
        raise AttributeError("module 'jax' has no attribute 'Removed'")

    monkeypatch.setattr(importlib, "import_module", fail_to_import)
    with pytest.raises(ImportError, match="no attribute 'Removed'"):
        load(FORMAT_1_MODEL)


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports need Python 3.15")
def test_info_does_not_import_jax():
    code = (
        "import sys, paravec_jax.storage.models; from paravec_jax.cli.main import run\n"
        "run(['info', sys.argv[1]]); sys.exit('jax' in sys.modules)"
    )
    command = [sys.executable, "-c", code, FORMAT_1_MODEL]
    output = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    assert output.startswith("DANClassifier in format 1, written by paravec_jax 0.1.0")


def test_values_keep_their_types_and_objects_are_not_stored():
    labels = [(1, "1"), b"\xff", datetime.date(2020, 1, 2), {2: 0.5}, 2**70]
    assert values.decode(json.loads(json.dumps(values.encode(labels)))) == labels
    options = {"optimizer": (len, len), "model": object(), "objective": "cosine", "hidden": (8,)}
    expected = options | {"optimizer": "custom", "model": "custom"}
    assert values.decode_options(values.encode_options(options)) == expected
    with pytest.raises(ParavecError, match="running code"):
        values.encode([int])
