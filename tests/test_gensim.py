"""Conversion of files that gensim 4.4 saved, with gensim absent."""

import json
import os
import pickle
import shutil
import types
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paravec_jax import ParavecError, from_gensim, load
from paravec_jax.cli.main import run
from paravec_jax.conversion.doc2vec import read_doc2vec
from paravec_jax.conversion.gensim_pickle import restore_array, unpickle_records

FIXTURES = Path(__file__).parent / "fixtures" / "gensim"
EXPECTED = json.loads((FIXTURES / "expected.json").read_bytes())


@pytest.fixture
def copied_fixtures(tmp_path):
    return shutil.copytree(FIXTURES, tmp_path / "gensim")


def make_loaded_model(**overrides):
    """An object with the attributes of the `Doc2Vec` in gaps.model."""

    def to_namespace(record, **extra):
        attributes = {name: restore_array(value) for name, value in record.state.items()}
        return types.SimpleNamespace(**attributes | extra)

    with (FIXTURES / "gaps.model").open("rb") as file:
        record = unpickle_records(file)
    wv, dv = to_namespace(record.state["wv"]), to_namespace(record.state["dv"])
    wv.expandos = {name: restore_array(value) for name, value in wv.expandos.items()}
    return to_namespace(record, wv=wv, dv=dv, **overrides)


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_converted_model_keeps_its_vectors_and_finds_its_documents(name, tmp_path):
    run(["convert", str(FIXTURES / name), f"--out={tmp_path}"])
    model, expected = load(tmp_path), EXPECTED["models"][name]
    assert list(model.ids_) == expected["tags"]  # in gaps.model, without the unused integers
    np.testing.assert_array_equal(model.vectors_, np.float32(expected["vectors"]))
    nearest = [found[0][0] for found in model.search_many(EXPECTED["texts"], k=1)]
    hit_count = sum(found == tag for found, tag in zip(nearest, expected["tags"], strict=True))
    assert hit_count >= expected["hit_count"] > 6


def test_loaded_object_converts_like_its_file():
    from_object, from_file = from_gensim(make_loaded_model()), from_gensim(FIXTURES / "gaps.model")
    assert from_object.ids_ == from_file.ids_
    texts = EXPECTED["texts"]
    np.testing.assert_array_equal(from_object.transform(texts), from_file.transform(texts))


def test_untrained_row_of_an_empty_text_becomes_zero():
    model = read_doc2vec(FIXTURES / "empty_text.model")
    assert model.tags == [0, 1, 2]
    assert model.tag_vectors.any(axis=1).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"train_count": 0}, "not been trained"),
        ({"sg": 0, "dm_concat": 1, "dm_tag_count": 2}, "dm_tag_count=2"),
        ({"syn1neg": np.zeros((3, 16))}, r"syn1neg must have the shape \(36, 16\)"),
    ],
)
def test_unconvertible_model_raises(overrides, message):
    with pytest.raises(ParavecError, match=message):
        from_gensim(make_loaded_model(**overrides))


def test_global_outside_the_allow_list_is_not_called(tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    (tmp_path / "model").write_bytes(pickle.dumps(DirectoryCreator()))
    with pytest.raises(ParavecError, match=r"mkdir.*was not run"):
        from_gensim(tmp_path / "model")
    assert not (tmp_path / "created").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"__builtin__\nhash\n", b"zlib\nadler32\n", "zlib.adler32.*custom hashfxn"),
        (b"\nKeyedVectors\n", b"\nWord2VecKeyedVectors\n", "gensim 3"),
        (b"doc2vec\nDoc2Vec\n", b"word2vec\nWord2Vec\n", "Word2Vec.*not a Doc2Vec"),
        (b"doc2vec\nDoc2Vec\n", b"keyedvectors\nKeyedVectors\n", "not a Doc2Vec"),
    ],
)
def test_unsupported_file_raises(old, new, message, tmp_path):
    (tmp_path / "model").write_bytes((FIXTURES / "gaps.model").read_bytes().replace(old, new))
    with pytest.raises(ParavecError, match=message):
        from_gensim(tmp_path / "model")


@pytest.mark.parametrize("name", ["mean.model.syn1neg.npy", "concat.model.gz.wv.vectors.npz"])
def test_truncated_or_missing_array_file_raises(name, copied_fixtures):
    path = copied_fixtures / name
    model_path = copied_fixtures / ("mean.model" if "mean" in name else "concat.model.gz")
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ParavecError, match="Cannot read"):
        from_gensim(model_path)
    path.unlink()
    with pytest.raises(ParavecError, match=f"{name} is missing"):
        from_gensim(model_path)


@given(name=st.sampled_from(["gaps.model", "concat.model.gz"]), fraction=st.floats(0, 0.99))
def test_truncated_model_file_raises(name, fraction, tmp_path_factory):
    content, path = (FIXTURES / name).read_bytes(), tmp_path_factory.getbasetemp() / name
    path.write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(ParavecError, match="Cannot"):
        read_doc2vec(path)


@pytest.mark.parametrize("source", [FIXTURES / "expected.json", FIXTURES / "absent", FIXTURES, 7])
def test_source_that_is_not_a_model_raises(source):
    with pytest.raises(ParavecError, match="Doc2Vec of gensim 4"):
        from_gensim(source)
