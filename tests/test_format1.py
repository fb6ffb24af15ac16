"""Models that release 0.1.0 saved on Python 3.13 still load, and give the same results."""

import json
from pathlib import Path

import numpy as np
import pytest
from fixtures.make_format1 import hash_tokenization

from paravec_jax import load
from paravec_jax.storage.models import load_model

FIXTURES = Path(__file__).parent / "fixtures" / "format1"
EXPECTED = json.loads((FIXTURES / "expected.json").read_bytes())
with np.load(FIXTURES / "expected.npz") as archive:
    EXPECTED_ARRAYS = dict(archive)


def assert_close(actual, name):
    np.testing.assert_allclose(actual, EXPECTED_ARRAYS[name], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_model_gives_the_results_it_gave_when_saved(name, tmp_path):
    expected, queries, model = EXPECTED["models"][name], EXPECTED["queries"], load(FIXTURES / name)
    assert list(map(model.vocabulary_.tokenizer, queries)) == expected["tokens"]
    assert_close(model.transform(queries), f"{name}.transform")
    if "ids" in expected:
        assert list(model.ids_) == expected["ids"]
        np.testing.assert_array_equal(model.vectors_, EXPECTED_ARRAYS[f"{name}.vectors"])
        assert model.search(queries[0], k=1)[0][0] == expected["nearest"]
    else:
        assert_close(model.predict_proba(queries), f"{name}.predict_proba")
        assert repr(model.predict(queries).tolist()) == expected["predictions"]
    model.save(tmp_path)
    assert_close(load(tmp_path).transform(queries), f"{name}.transform")


@pytest.mark.parametrize(("name", "case"), [("dbow", "lowercase"), ("joined", "cased")])
def test_every_character_is_tokenized_as_it_was_when_saved(name, case):
    tokenizer, expected = load(FIXTURES / name).vocabulary_.tokenizer, EXPECTED["unicode"]
    assert hash_tokenization(tokenizer, expected["assigned_ranges"]) == expected[case]


def test_checkpoint_loads_completely():
    metadata, _, arrays = load_model(*FIXTURES.glob("workdir/checkpoint-*"))
    assert metadata.items() >= EXPECTED["checkpoint"].items()
    names = {name for name in EXPECTED_ARRAYS if name.startswith("checkpoint.")}
    assert {f"checkpoint.{name}" for name in arrays} == names
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, EXPECTED_ARRAYS[f"checkpoint.{name}"], strict=True)
