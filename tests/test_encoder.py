import collections
import csv
import json
import pickle
import sys
import warnings
import zlib

import jax
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from paravec_jax import DANClassifier, DANEncoder, ParavecError, functional, load
from paravec_jax.cli.main import run
from paravec_jax.errors import UnknownTextWarning
from paravec_jax.estimators import encoder_fitting, teachers
from paravec_jax.estimators.encoder_words import map_to_spellings, select_extra_words
from paravec_jax.estimators.teachers import TeacherRunner, load_teacher
from paravec_jax.options.encoder import EncoderOptions
from paravec_jax.search.cosine import normalize_rows
from paravec_jax.text.spans import SpanSampler, iterate_spans
from paravec_jax.text.spelling import SpellingIndex
from paravec_jax.text.tokenizer import Tokenizer

WIDTH = 32
SYNONYMS = {"reimbursement": "t0w1"}


def make_word_vector(word):
    rng = np.random.default_rng(zlib.crc32(SYNONYMS.get(word, word).encode(errors="replace")))
    return rng.normal(size=WIDTH)


def encode_texts(texts):
    """A teacher that all but ignores the common words, which no word's own vector reveals."""

    def encode_text(text):
        counts = collections.Counter(text.lower().split()).items()
        return sum(
            (1 + np.log(n)) * make_word_vector(w) / (50 if w[0] == "c" else 1) for w, n in counts
        )

    return np.array(list(map(encode_text, texts)))


class RecordingTeacher:
    def __init__(self, function=encode_texts, max_call_count=None):
        self.function, self.max_call_count, self.calls = function, max_call_count, []

    def __call__(self, texts):
        if len(self.calls) == self.max_call_count:
            raise KeyboardInterrupt
        self.calls.append(texts)
        return self.function(texts)

    @property
    def inputs(self):
        return [text for call in self.calls for text in call]


def fit_encoder(texts, teacher=encode_texts, **options):
    return DANEncoder(teacher_model=teacher, **{"epochs": 20} | options).fit(texts)


def compute_agreement(vectors, texts):
    """The correlation of the texts' cosines with those of the teacher's centred vectors."""
    expected = normalize_rows(encode_texts(texts))
    expected, pairs = normalize_rows(expected - expected.mean(0)), np.triu_indices(len(texts), 1)
    return np.corrcoef((vectors @ vectors.T)[pairs], (expected @ expected.T)[pairs])[0, 1]


@pytest.fixture(scope="module")
def encoder(topics):
    return fit_encoder(topics[0], whitening=0, extra_vocabulary=[*SYNONYMS], store_texts=True)


def test_a_classifier_starts_from_the_encoders_words(encoder):
    model = DANClassifier(init_model=encoder, char_ngram_range=None)
    model.fit(["t0w1", "t1w1", "t2w1"], ["refund", "b", "c"])
    assert model.predict_proba(["reimbursement"])[0, 2] > 0.6
    assert model.options_.dim == WIDTH and set(encoder.vocabulary_.words) <= {
        *model.vocabulary_.words
    }


def test_training_approaches_the_teacher_on_new_texts(encoder, topics, new_topics):
    texts = new_topics[0]
    untrained = clone(encoder).set_params(learning_rate=1e-9).fit(topics[0])
    assert compute_agreement(untrained.transform(texts), texts) < 0.88
    assert compute_agreement(encoder.transform(texts), texts) > 0.91
    assert encoder.history_[-1]["loss"] < untrained.history_[-1]["loss"] / 4


def test_transform_is_the_pooling_of_the_functional_model(encoder, new_topics):
    texts, embedder = new_topics[0][:5], encoder.embedder_
    bags = encoder.vocabulary_.extract_features(encoder.vocabulary_.encode(texts), "sublinear bag")
    weights = bags.counts * embedder.word_weights[bags.ids]
    indices = np.repeat(np.arange(5), bags.lengths)
    segments = functional.Segments(indices, indices, bags.ids[:, None], weights[:, None])
    pooled = functional.DAN(WIDTH, (), WIDTH).pool({"embeddings": embedder.embeddings}, segments, 5)
    np.testing.assert_allclose(encoder.transform(texts), normalize_rows(pooled), atol=1e-5)


def test_a_vector_depends_only_on_its_text(encoder, topics):
    np.testing.assert_array_equal(encoder.vectors_, encoder.transform(topics[0]))
    texts = ["t1w12x t1w12x c3", "reimbursment", "t2w11y t1w12x", topics[0][0]]
    one_by_one = np.vstack([encoder.transform([text]) for text in texts])
    np.testing.assert_array_equal(encoder.transform(texts), one_by_one)


def test_words_outside_the_corpus_have_useful_vectors(encoder):
    for query in ("reimbursement", "Reimbursements", "reimbursment"):
        assert encoder.words_near(query, k=2)[1][0] == "t0w1"
        assert "t0w1" in encoder.get_text(encoder.search(query, k=1)[0][0]).split()
    with pytest.warns(UnknownTextWarning, match="2 of 2"):
        assert not encoder.transform(["xyzzy", ""]).any()


def test_spelling_neighbours_match_a_direct_computation():
    def list_subwords(word):
        marked = f"<{word}>"
        return {marked, *(marked[i : i + n] for n in (3, 4) for i in range(len(marked) + 1 - n))}

    words, queries = ["refund", "refunded", "fund", "card", "\u00ad4"], ["refunds", "zebra", "4"]
    neighbours = SpellingIndex(words, (3, 4)).find_neighbours(queries)
    own, others = list_subwords("refunds"), list(map(list_subwords, words[:2]))
    expected = np.array([len(own & o) ** 4 / (len(own) * len(o)) ** 2 for o in others])
    assert neighbours.offsets.tolist() == [0, 3, 3, 3] and neighbours.ids.tolist() == [0, 1, 2]
    np.testing.assert_allclose(neighbours.counts[:2], normalize_rows(expected), rtol=0.01)


def test_extra_words_are_those_of_the_corpus_language():
    vocabulary, _ = functional.build_corpus(["Zahlung Rechnung Wohnung Zahlen Rechner"])
    candidates = ["payment", "rechnungen", "zahlung", "factura", "zahlungen"]
    assert select_extra_words(candidates, vocabulary, 2) == ["rechnungen", "zahlungen"]
    assert map_to_spellings(["STRASSE Straße, Straße"], Tokenizer()) == {"strasse": "Straße"}


@given(text=st.text("ab \n猫", max_size=200), max_length=st.integers(10, 50))
def test_spans_partition_their_text(text, max_length):
    spans = list(iterate_spans(text, max_length))
    assert "".join(spans) == text and max(map(len, spans)) <= max_length


@given(texts=st.lists(st.text("abc ", max_size=8), max_size=40), size=st.integers(1, 20))
def test_span_samples_are_nested_and_independent_of_order(texts, size):
    small, large = SpanSampler(size, 10), SpanSampler(100, 10)
    small.add(texts)
    large.add(texts[::-1])
    assert sorted(large.list_spans()) == sorted(set(filter(str.strip, texts)))
    assert small.list_spans() == large.list_spans()[:size]


def test_teacher_sees_a_bounded_number_of_bounded_texts(topics):
    teacher = RecordingTeacher()
    limits = {"max_teacher_texts": 20, "max_span_characters": 60, "max_vocabulary": 30}
    model = fit_encoder(iter(topics[0]), teacher, validation_fraction=0.2, dim=8, **limits)
    assert len(teacher.inputs) == 1 + 20 + 30 and max(map(len, teacher.inputs)) <= 60
    assert model.vectors_.shape == (150, 8)
    assert model.history_[-1]["loss"] < model.history_[-1]["held_out_loss"] < 0.9


def test_an_interrupted_fit_resumes_from_the_cache(encoder, topics, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(teachers, "_CHUNK_TEXT_COUNT", 50)
    model = clone(encoder).set_params(workdir=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(teacher_model=RecordingTeacher(max_call_count=3)).fit(topics[0])
    assert not hasattr(model, "options_")
    model.set_params(teacher_model=(teacher := RecordingTeacher()), verbose=True).fit(topics[0])
    # One text gives the width, and one of each of the two cached files verifies that file.
    assert len(teacher.inputs) == 3 + 50 + len(encoder.vocabulary_.words)
    assert "150/150" in capsys.readouterr().err
    np.testing.assert_array_equal(model.vectors_, encoder.vectors_)


def test_cache_ignores_other_teachers_and_damaged_files(topics, tmp_path):
    def embed(function):
        teacher = load_teacher(EncoderOptions(teacher_model=function))
        vectors = TeacherRunner(teacher, tmp_path).embed(topics[0][:9])
        np.testing.assert_allclose(vectors, function(topics[0][:9]), rtol=1e-6)

    for function in (encode_texts, lambda t: -encode_texts(t), lambda t: encode_texts(t)[:, :5]):
        embed(function)
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:-40])
    embed(encode_texts)


def test_search_follows_the_query_prompt(topics, tmp_path):
    def encode_with_prompts(texts):
        signs = np.array([{"query": -1, "passage": 1}[text.split(": ")[0]] for text in texts])
        return signs[:, None] * encode_texts([text.split(": ")[1] for text in texts])

    prompts = {"query_prompt": "query: ", "document_prompt": "passage: "}
    fit_encoder(topics[0], encode_with_prompts, **prompts).save(tmp_path)
    model, texts = load(tmp_path), topics[0][:20]
    assert np.mean(np.sum(model.transform_queries(texts) * model.transform(texts), axis=1)) < 0
    results = model.search_many(texts, k=1, method="dense")
    expected = np.argmax(model.transform_queries(texts) @ model.vectors_.T, axis=1)
    assert [own[0][0] for own in results] == expected.tolist() != list(range(20))


def raise_error(texts):
    raise RuntimeError("quota exceeded")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"teacher_model": raise_error}, "teacher_model failed .* RuntimeError: quota exceeded"),
        ({"teacher_model": lambda t: t}, "must return an array of numbers"),
        ({"teacher_model": lambda t: None}, r"shape \(1, d\); got shape \(\)"),
        ({"teacher_model": lambda t: np.ones(len(t))}, r"got shape \(1,\)"),
        ({"teacher_model": lambda t: np.eye(1, 4)}, r"\(2, 4\); got shape \(1, 4\)"),
        ({"teacher_model": lambda t: np.eye(len(t))}, r"shape \(2, 1\); got shape \(2, 2\)"),
        ({"teacher_model": lambda t: np.full((len(t), 4), np.nan)}, "NaN or infinity for 'b d'"),
        ({"teacher_model": lambda t: np.ones((len(t), 4))}, "same direction"),
        ({"teacher_model": "some/model"}, r"pip install 'paravec_jax\[teacher\]'"),
        ({"teacher_model": None}, "teacher_model must be a model's name, such as"),
        ({"dim": 33}, "dim=33 exceeds the teacher's width of 32"),
        ({"preset": "paper"}, "does not support preset='paper'"),
        ({"extra_vocabulary": "absent.txt"}, "Could not read extra_vocabulary='absent.txt'"),
        ({"query_prompt": 1}, "query_prompt must be a string; got 1"),
        ({"extra_vocabulary": [1]}, "extra_vocabulary must be a path or a list of strings"),
    ],
)
def test_a_failed_fit_names_its_cause_and_changes_nothing(options, message, encoder, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    model = pickle.loads(pickle.dumps(encoder)).set_params(extra_vocabulary=None)
    with pytest.raises(ParavecError, match=message):
        model.set_params(**options).fit(["a b", "b d"])
    np.testing.assert_array_equal(model.vectors_, encoder.vectors_)
    np.testing.assert_array_equal(model.transform(["t1w12x"]), encoder.transform(["t1w12x"]))


@pytest.mark.parametrize("texts", [["word"], [["a", "b"], ["d"]], ["北京 大学", "", "\ud800 a"]])
def test_tiny_corpora_get_unit_vectors(texts):
    with np.errstate(all="raise", under="ignore"), warnings.catch_warnings(action="ignore"):
        model = fit_encoder(texts, epochs=1)
    np.testing.assert_allclose(np.linalg.norm(model.vectors_, axis=1), [*map(bool, texts)], 1e-5)


def test_saved_encoder_needs_no_teacher(encoder, new_topics, tmp_path):
    encoder.save(tmp_path)
    loaded, texts = load(tmp_path), [*new_topics[0], "reimbursment"]
    np.testing.assert_array_equal(loaded.transform(texts), encoder.transform(texts))
    assert loaded.search("t0w1 c2") == encoder.search("t0w1 c2")
    assert "reimbursement" not in (tmp_path / "model.json").read_text()
    with pytest.raises(ParavecError, match=r"set_params\(teacher_model=\.\.\.\)"):
        loaded.fit(texts)


def test_removal_erases_the_words_of_the_corpus_alone(topics, tmp_path):
    texts = ["secretword reimbursement", *topics[0][1:]]
    fit_encoder(texts, extra_vocabulary=[*SYNONYMS]).remove_documents([0]).save(tmp_path)
    assert load(tmp_path).compute_coverage(["secretword", "reimbursement"]).tolist() == [0, 1]


def test_commands_work_on_an_encoder(topics, tmp_path, monkeypatch, capsys):
    def run_command(line):
        run(line.split())
        return capsys.readouterr().out

    def load_synthetic_teacher(options):
        assert options.teacher_model == str(tmp_path / "teacher")
        return load_teacher(EncoderOptions(teacher_model=encode_texts))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(encoder_fitting, "load_teacher", load_synthetic_teacher)
    for name, rows in (("train", enumerate(topics[0])), ("more", [("copy", topics[0][7])])):
        with open(f"{name}.csv", "w", newline="") as file:
            csv.writer(file).writerows([("id", "text"), *rows])
    (tmp_path / "words.txt").write_text("Reimbursement?\n")
    run_command(
        f"train --model encoder --teacher_model {tmp_path}/teacher --data train.csv --out m "
        "--epochs 20 --extra_vocabulary words.txt --precision int8"
    )
    run_command("add m --data more.csv")
    assert run_command("duplicates m --threshold 0.9999").split()[:2] == ["7", "copy"]
    run_command("remove m 7")
    assert run_command("search m --id copy --k 200").count("\n") == 149
    assert run_command("search m --word reimbursement --k 1").split()[0] == "t0w1"
    assert run_command("search m reimbursement --k 3").count("\n") == 3
    run_command("embed m --data more.csv --out new.npy")
    run_command("export m --out stored.npy")
    np.testing.assert_allclose(np.load("stored.npy")[-1:], np.load("new.npy"), atol=0.01)
    assert "DANEncoder" in (info := run_command("info m")) and "teacher_model = 'teacher'" in info
    assert str(tmp_path) not in json.dumps(json.loads((tmp_path / "m/model.json").read_text()))
    with pytest.raises(ParavecError, match="no loss without its teacher"):
        run_command("evaluate m --data more.csv")


def test_functional_loss_matches_numpy_and_trains_hidden_layers(topics):
    vocabulary, corpus = functional.build_corpus(texts := topics[0][:32])
    model, targets = functional.DAN(8, (16,), WIDTH), np.float32(encode_texts(texts))
    params, optimizer = model.init(jax.random.key(0), len(vocabulary)), optax.adam(0.03)
    batch = next(functional.iterate_labelled_batches(corpus, np.arange(32)))

    @jax.jit
    def run_step(params, state):
        loss, gradients = jax.value_and_grad(functional.compute_distillation_loss, 1)(
            model, params, batch, targets
        )
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(params, updates), state, loss

    state = optimizer.init(params)
    for _ in range(100):
        params, state, _ = run_step(params, state)
    outputs = np.asarray(functional.predict_scores(model, params, corpus))
    expected = np.sum(1 - np.sum(normalize_rows(outputs) * normalize_rows(targets), axis=1))
    assert run_step(params, state)[2] == pytest.approx(expected, abs=1e-4)
    assert expected < 0.2 * len(texts)  # it starts near 1 for each text
