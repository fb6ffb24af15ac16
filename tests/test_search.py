import copy

import numpy as np
import pytest

from paravec_jax import ParagraphVectors, ParavecError, load


def test_added_documents_are_found_and_stored_vectors_do_not_change(
    paragraph_vectors, new_topics, tmp_path
):
    model = copy.copy(paragraph_vectors).add(iter(new_topics[0]))
    np.testing.assert_array_equal(model.vectors_[:150], paragraph_vectors.vectors_)
    model.add(["t0w1 t0w2"], ids=["new"]).save(tmp_path)
    results = load(tmp_path).search_many([*new_topics[0], "t0w1 t0w2"], k=1)
    assert [result[0][0] for result in results] == [*range(150, 210), "new"]
    for ids, message in (
        (None, "Pass ids"),
        ([3], "Duplicate"),
        (["3"], "Duplicate"),
        (["a", "b"], "1 texts but 2"),
    ):
        with pytest.raises(ParavecError, match=message):
            model.add(["c1"], ids)
    assert len(model.ids_) == len(model.vectors_) == 211


def test_neighbours_are_the_search_of_a_stored_text_without_it(paragraph_vectors, topics):
    searched = paragraph_vectors.search(topics[0][7], k=4, method="dense")
    stored = paragraph_vectors.neighbours(np.int64(7), k=3)
    np.testing.assert_allclose(stored, searched[1:], atol=1e-5)
    with pytest.raises(ParavecError, match="No document has the id '07'"):
        paragraph_vectors.neighbours("07")


def test_an_integer_id_and_its_string_find_the_same_document(paragraph_vectors):
    assert paragraph_vectors.neighbours("7", k=3) == paragraph_vectors.neighbours(7, k=3)
    model = copy.copy(paragraph_vectors).add(["t0w1 t0w2", "t1w1"], ids=["900", 901])
    np.testing.assert_array_equal(
        [model.vector_of(900), model.vector_of("901")], model.vectors_[150:]
    )
    assert "900" not in dict(model.neighbours(900, k=200))


@pytest.mark.parametrize("options", [{"train_words": True}, {"model": "words"}], ids=str)
def test_words_are_near_the_words_and_documents_of_their_topic(options, topics):
    model = ParagraphVectors(dim=16, epochs=5, window=2, **options).fit(topics[0])
    similar = [word for word, _ in model.similar_words("T1w3", k=5)]
    assert "t1w3" not in similar and [word[:2] for word in similar] == ["t1"] * 5
    near = model.words_near(id=7, k=5)
    assert {word[:2] for word, _ in near} == {f"t{topics[1][7]}"}
    assert [word for word, _ in model.words_near(topics[0][7], k=5)] == [word for word, _ in near]
    with pytest.raises(ParavecError, match="not in the model's vocabulary"):
        model.similar_words("zebra")


def test_word_search_raises_without_comparable_word_vectors(paragraph_vectors, topics):
    with pytest.raises(ParavecError, match="train_words=True"):
        paragraph_vectors.similar_words("c1")
    model = ParagraphVectors(model="dm", combine="concat", dim=16, epochs=5, window=2)
    with pytest.raises(ParavecError, match="different spaces"):
        model.fit(topics[0]).words_near("c1")
