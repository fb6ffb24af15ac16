import numpy as np
import pytest

from paravec_jax import DANClassifier, ParagraphVectors, ParavecError

WORDS = ["good", "bad", "Good", "a_b/c", "great", "awful", "über"]
VECTORS = np.random.default_rng(0).normal(size=(7, 16)).astype("<f4")
VECTORS[4:6] = VECTORS[:2]
ROWS = [
    f"{w} {' '.join(map(repr, v.tolist()))}".encode() for w, v in zip(WORDS, VECTORS, strict=True)
]


def write_vector_file(directory):
    (directory / "glove.txt").write_bytes(b"\n".join(ROWS))
    return directory / "glove.txt"


@pytest.mark.parametrize("frozen", [False, True])
def test_a_word_outside_the_training_texts_still_counts(frozen, tmp_path):
    model = DANClassifier(word_vectors=write_vector_file(tmp_path), freeze_embeddings=frozen)
    model.fit(["good film", "bad film", "good", "bad"] * 10, [1, 0] * 20).save(tmp_path / "model")
    assert model.predict(["great", "awful"]).tolist() == [1, 0]
    assert model.coverage_ == pytest.approx({"words": 2 / 3, "tokens": 2 / 3})
    rows = dict(zip(model.vocabulary_.words, model.predictor_.params["embeddings"], strict=False))
    assert np.array_equal(rows["great"], VECTORS[4])
    assert np.array_equal(rows["good"], VECTORS[0]) == frozen


@pytest.mark.parametrize(("name", "table"), [("dm", "words"), ("dbow", "output0")])
def test_paragraph_models_start_from_the_vectors(name, table, tmp_path):
    options = {"word_vectors": write_vector_file(tmp_path), "learning_rate": 1e-9, "epochs": 1}
    model = ParagraphVectors(model=name, **options).fit(["good good good bad bad", "great"])
    good, bad, great = np.asarray(model.encoders_[name].frozen.params[table])[:3]
    np.testing.assert_allclose(good, great, atol=1e-6)
    assert np.corrcoef(good - bad, VECTORS[0] - VECTORS[1])[0, 1] > 0.999


def test_the_hierarchical_softmax_starts_from_the_vectors(tmp_path):
    options = {"word_vectors": write_vector_file(tmp_path), "learning_rate": 1e-9, "epochs": 1}
    model = ParagraphVectors(objective="hierarchical", **options).fit(["good good", "bad"])
    (root,) = np.asarray(model.encoders_["dbow"].frozen.params["output0"])
    # The more frequent word has bit 1, whose logit is +root . h.
    assert model.encoders_["dbow"].frozen.params["paths"][0, 0] == 1
    assert np.corrcoef(root, VECTORS[0] - VECTORS[1])[0, 1] > 0.999


def test_embeddings_move_at_their_own_rate(tmp_path):
    def measure_update(rate):
        model = DANClassifier(word_vectors=write_vector_file(tmp_path), embedding_rate=rate)
        model.set_params(epochs=1, batch_size=2, learning_rate=0.1).fit(["good", "bad"], [1, 0])
        return np.linalg.norm(model.predictor_.params["embeddings"][0] - VECTORS[0])

    assert (
        measure_update(0.25) == pytest.approx(measure_update(1.0) / 4, rel=1e-3)
        and measure_update(1.0) > 0.01
    )


def test_another_width_is_refused(tmp_path):
    with pytest.raises(ParavecError, match="width 16, but dim=8"):
        DANClassifier(dim=8, word_vectors=write_vector_file(tmp_path)).fit(["a", "b"], [0, 1])
