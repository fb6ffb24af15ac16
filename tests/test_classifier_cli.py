import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

from paravec_jax import ParavecError, load
from paravec_jax.cli.main import run
from paravec_jax.cli.streams import iterate_line_blocks


@pytest.fixture
def paravec(classifier, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    classifier.save("model")

    def run_command(*arguments):
        capsys.readouterr()
        run(arguments)
        return [line.split("\t") for line in capsys.readouterr().out.splitlines()]

    return run_command


def test_predict_classifies_and_explains_a_text(paravec, classifier):
    text = "t1w1 c1"
    probability = classifier.predict_proba([text])[0, 1]
    assert paravec("predict", "model", text) == [["1", f"{probability:.4f}"]]
    assert paravec("predict", "model", text, "--threshold=1") == [[""]]
    rows = paravec("predict", "model", text, "--explain")
    assert rows[2:] == [["word", "1"], *([w, f"{c:.4f}"] for w, c in classifier.explain(text))]


def test_lines_are_answered_before_the_next_is_read(paravec, monkeypatch, capsys):
    class Pipe(io.RawIOBase):
        chunks = iter([b"t0w1\nt1", b"w1\r\n", b"t2w1"])

        def readable(self):
            return True

        def readinto(self, buffer):
            outputs.append([line[:3] for line in capsys.readouterr().out.splitlines()])
            chunk = next(self.chunks, b"")
            buffer[: len(chunk)] = chunk
            return len(chunk)

    outputs = []
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Pipe())))
    assert [row[:2] for row in paravec("predict", "model")] == [["2", "2"]]
    assert outputs == [[], ["0\t0"], ["1\t1"], []]


@pytest.mark.slow
def test_a_process_answers_while_its_input_is_open(paravec):
    command = [sys.executable, "-m", "paravec_jax", "predict", "model"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    environment.pop("PYTHONUNBUFFERED", None)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        for topic in range(3):
            print(f"t{topic}w1", file=process.stdin, flush=True)
            assert process.stdout.readline().split()[:2] == [str(topic)] * 2


def test_a_line_in_another_encoding_raises():
    with pytest.raises(ParavecError, match="line 2: the bytes are not valid UTF-8"):
        list(iterate_line_blocks(io.BufferedReader(io.BytesIO(b"a\ncaf\xe9\n"))))


def test_evaluate_scores_several_labels(paravec):
    lines = ["__label__0 __label__1 t0w1 t0w2 t1w1", "__label__2 t1w1 t1w2 t0w1"]
    Path("test.txt").write_text("\n".join(lines))
    rows = paravec("evaluate", "model", "--data=test.txt", "--k=2")
    expected = {"P@2": "0.5000", "R@2": "0.6667", "micro F1": "0.4000", "macro F1": "0.3333"}
    assert dict(rows[2:6]) == expected
    assert ["answered", "0.0000"] in paravec(
        "evaluate", "model", "--data=test.txt", "--threshold=1"
    )


def test_a_classifier_is_pruned_and_searched(paravec):
    paravec("export", "model", "--format=model", "--out=small", "--max_features=70")
    assert len(load("small").predictor_.word_weights) == 70
    Path("documents.csv").write_text("id,text\na,t0w1 t0w2 t0w3\nb,t1w1 t1w2 t1w3\n")
    paravec("add", "model", "--data=documents.csv")
    assert paravec("search", "model", "t1w9", "--k=1", "--method=dense")[0][0] == "b"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict model text --data=x.txt", "either TEXT or --data"),
        ("predict model --explain", "needs a text"),
        ("predict model text --threshold=2", "threshold"),
        ("train --data=x.txt --out=x --max_features=9", "only to a classifier"),
        ("export model --words --out=x.vec", "lists no word vectors"),
    ],
)
def test_invalid_arguments_raise(command, message, paravec):
    with pytest.raises(ParavecError, match=message):
        paravec(*command.split())
