import gzip

import numpy as np
import pytest

from paravec_jax import ParavecError
from paravec_jax.data.word_vectors import VectorFile
from paravec_jax.text.tokenizer import Tokenizer

WORDS = ["good", "bad", "Good", "a_b/c", "great", "awful", "über"]
VECTORS = np.random.default_rng(0).normal(size=(7, 16)).astype("<f4")
VECTORS[0, 0] = np.frombuffer(b" \n 1", "<f4")[0]  # bytes that look like text
PAIRS = list(zip(WORDS, VECTORS, strict=True))
LINES = [f"{word} {' '.join(map(repr, vector.tolist()))}".encode() for word, vector in PAIRS]
RECORDS = [word.encode() + b" " + vector.tobytes() for word, vector in PAIRS]
PHRASE_LINE = b"route 66 " + b"0.5 " * 16
CITY_LINE = b"san jose " + b"0.5 " * 16
FILES = {
    "glove.txt": b"\n".join([*LINES[:3], b". . . " + b"0 " * 16, *LINES[3:]]),
    "windows.txt": b"\xef\xbb\xbf" + b"\r\n".join(LINES) + b"\r\n\r\n",
    "tabs.txt": b"\n".join(LINES).replace(b" ", b"\t"),
    "phrase_first.txt": b"\n".join([CITY_LINE, *LINES]),
    "phrase_first.vec": b"\n".join([b"8 16", PHRASE_LINE, *LINES]),
    "fasttext.vec": b"7 16\n" + b" \n".join(LINES) + b" \n",
    "word2vec.bin": b"7 16\n" + b"\n".join(RECORDS) + b"\n",
    "compressed.bin.gz": gzip.compress(b"7 16\n" + b"".join(RECORDS)),
}


def open_vector_file(path, content):
    path.write_bytes(content)
    return VectorFile(path)


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_vectors(name, tmp_path):
    file = open_vector_file(tmp_path / name, FILES[name])
    vectors = file.read(Tokenizer(), {"good", "über", "x"}, 2)
    assert (file.width, list(vectors)) == (16, ["good", "bad", "great", "über"])
    np.testing.assert_array_equal(list(vectors.values()), VECTORS[[0, 1, 4, 6]])


def test_a_word_with_a_space_keeps_its_vector(tmp_path):
    file = open_vector_file(tmp_path / "a.vec", FILES["phrase_first.vec"])
    vectors = file.read(Tokenizer(), {"route", "route 66"}, 0)
    assert {word: vector.tolist() for word, vector in vectors.items()} == {"route 66": [0.5] * 16}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FILES["word2vec.bin"][:-9], "declares 7 rows, and there are 6"),
        (b"6" + FILES["word2vec.bin"][1:], "data after the 6 rows"),
        (b"\n".join([b"20 16", *LINES]), "declares 20 rows, and there are 7"),
        (b"\n".join([b"6 16", *LINES]), "declares 6 rows, and there are 7"),
        (b"\n".join([b"7 17", *LINES]), "row 1 has 16 numbers; expected 17"),
        (b"\n".join([b"7 15", *LINES]), "no row has the 15 numbers"),
        (b"\n".join([b"7 16", *LINES]).replace(b".", b","), "could not convert"),
        (b"\n".join([*LINES, b"unused 1 2"]), "row 8 has 2 numbers"),
        (b"\r".join(LINES), "carriage return"),
        (b"just some prose\n", "first line"),
        (b"good nan 1 2\n", "not finite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_raises(content, message, tmp_path):
    with pytest.raises(ParavecError, match=message):
        open_vector_file(tmp_path / "a.vec", content).read(Tokenizer(), set(WORDS), 0)
