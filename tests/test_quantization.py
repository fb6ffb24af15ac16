import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paravec_jax import ParavecError, load
from paravec_jax.cli.main import run
from paravec_jax.search.cosine import normalize_rows
from paravec_jax.storage.models import SavedModel, load_model, read_precision, save_model
from paravec_jax.storage.quantization import dequantize_tree, quantize_tree


def count_data_bytes(directory):
    return sum(path.stat().st_size for path in directory.glob("data-*/*"))


@given(seed=st.integers(0, 2**32), exponent=st.integers(-30, 30))
def test_error_is_half_a_step_of_each_row_and_does_not_accumulate(seed, exponent):
    rng = np.random.default_rng(seed)
    matrix = np.float32(rng.normal(size=(64, 20)) * 10.0 ** rng.uniform(-4, 4, (64, 1)))
    matrix *= np.float32(10.0**exponent)
    matrix[3] = 0
    quantized = quantize_tree({"table": matrix})
    restored = dequantize_tree(quantized)
    bounds = np.abs(matrix).max(axis=1, keepdims=True) / 253
    assert restored["table"].dtype == np.float32
    assert (np.abs(restored["table"] - matrix) <= bounds).all()
    np.testing.assert_array_equal(
        quantize_tree(restored)["table"]["int8_codes"], quantized["table"]["int8_codes"]
    )


def test_only_large_finite_float32_matrices_are_rounded(tmp_path):
    table = np.random.default_rng(0).normal(size=(9000, 64)).astype(np.float32)
    exact = {
        "small": table[:3],
        "vector": table.ravel()[:2000],
        "integers": np.arange(2000).reshape(-1, 2),
        "infinite": np.where(table[:50] > 2, np.inf, table[:50]),
        "scalar": np.int32(3),
    }
    save_model(tmp_path, SavedModel({}, {"words": ["köln"]}, exact | {"a": [table]}), True, "int8")
    _, lists, arrays = load_model(tmp_path)
    assert lists == {"words": ["köln"]} and count_data_bytes(tmp_path) < table.nbytes / 3.6
    assert 0 < np.abs(arrays["a"][0] - table).max() < 0.025
    for name, expected in exact.items():
        np.testing.assert_array_equal(arrays[name], expected, strict=True)


@pytest.mark.parametrize("name", ["paragraph_vectors", "classifier"])
def test_int8_estimators_are_smaller_and_give_nearly_the_same(name, request, new_topics, tmp_path):
    model, texts = request.getfixturevalue(name), new_topics[0]
    model.save(tmp_path / "float32")
    run(f"export {tmp_path}/float32 --format model --precision int8 --out {tmp_path}/int8".split())
    assert count_data_bytes(tmp_path / "int8") < count_data_bytes(tmp_path / "float32") / 2
    actual, expected = load(tmp_path / "int8").transform(texts), model.transform(texts)
    assert (normalize_rows(actual) * normalize_rows(expected)).sum(axis=1).min() > 0.999


def test_commands_that_edit_a_model_keep_its_precision(paragraph_vectors, tmp_path):
    paragraph_vectors.save(tmp_path, precision="int8")
    expected = load(tmp_path).vectors_[1:]
    run(["remove", str(tmp_path), "0"])
    assert read_precision(tmp_path) == "int8"
    np.testing.assert_allclose(load(tmp_path).vectors_, expected, rtol=1e-6)


def test_unknown_precision_raises_before_anything_is_written(paragraph_vectors, tmp_path):
    with pytest.raises(ParavecError, match=r"precision='int4' is unknown. Did you mean 'int8'"):
        paragraph_vectors.save(tmp_path / "model", precision="int4")
    assert not (tmp_path / "model").exists()
