"""Training that continues from `init_model`."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from test_format1 import EXPECTED, FIXTURES

from paravec_jax import ParagraphVectors, ParavecError, load

WORDS_ALONE = {"char_ngram_range": None, "overlap_weight": 0}


def get_rows(model, name, table, words):
    ids = [model.vocabulary_.words.index(word) for word in words]
    return np.asarray(model.encoders_[name].frozen.params[table])[ids]


def test_new_words_are_learned_and_old_ones_kept(paragraph_vectors, topics, new_topics, tmp_path):
    """The new texts have two new topics in place of topics 0 and 1, and none of topic 2."""
    pairs = [(text, y + 3) for text, y in zip(*topics, strict=True) if y < 2]
    texts = [text.replace("t0w", "x").replace("t1w", "y") for text, _ in pairs]
    estimator = clone(ParagraphVectors(init_model=paragraph_vectors, **WORDS_ALONE))
    assert estimator.init_model is paragraph_vectors
    model = estimator.fit(texts)
    assert len(model.vocabulary_.words) == len(paragraph_vectors.vocabulary_.words) + 40
    queries = new_topics[0] + texts[:20]
    labels = np.array(new_topics[1] + [label for _, label in pairs[:20]])
    rows = model.transform(queries)
    assert rows.shape[1] == 16
    assert np.mean(labels[(rows @ rows.T - 2 * np.eye(80)).argmax(axis=1)] == labels) > 0.95
    old, new = (
        get_rows(m, "dbow", "output0", ["t2w0", "t2w1"]) for m in (paragraph_vectors, model)
    )
    assert np.linalg.norm(new - old) < 0.2 * np.linalg.norm(old)

    paragraph_vectors.save(tmp_path / "old")
    for source in (tmp_path / "old", FrozenEstimator(paragraph_vectors)):
        again = clone(ParagraphVectors(init_model=source, **WORDS_ALONE)).fit(texts)
        np.testing.assert_array_equal(again.vectors_, model.vectors_)
    model.remove_documents([0]).save(tmp_path / "new")
    assert load(tmp_path / "new").vocabulary_.words == model.vocabulary_.words


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dm", "joined", "train_words", "cosine", "gensim"])
def test_every_table_continues_from_a_stored_model(name):
    old = load(FIXTURES / name)
    model = ParagraphVectors(init_model=old, epochs=1, learning_rate=1e-9, min_count=1)
    if name == "gensim" and old.options_.model != "dbow":
        with pytest.raises(ParavecError, match="averaged PV-DM"):
            model.fit(EXPECTED["texts"])
        return
    model.fit([*EXPECTED["texts"][::2], *["novel words"] * 50])
    assert model.vocabulary_.tokenizer == old.vocabulary_.tokenizer
    for own_name, encoder in old.encoders_.items():
        for table in encoder.frozen.params.keys() & {"words", "output0", "output1"}:
            rows = (get_rows(m, own_name, table, old.vocabulary_.words) for m in (model, old))
            np.testing.assert_allclose(*rows, atol=1e-5)


def test_an_unusable_init_model_raises(paragraph_vectors, classifier):
    for options, message in (
        ({"init_model": paragraph_vectors, "dim": 32}, "init_model has dim=16"),
        ({"init_model": paragraph_vectors, "spectral_start": True}, "sets the initial rows"),
        ({"init_model": classifier}, "fitted ParagraphVectors"),
        ({"init_model": ParagraphVectors()}, "fitted ParagraphVectors"),
        ({"init_model": FIXTURES / "concat_hierarchical"}, "hierarchical softmax"),
    ):
        with pytest.raises(ParavecError, match=message):
            ParagraphVectors(**options).fit(["a b"])
