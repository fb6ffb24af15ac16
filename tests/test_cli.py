import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from paravec_jax import ParavecError, load
from paravec_jax.cli.main import COMMANDS, run
from paravec_jax.export.cells import escape_cell

NAMES = ["=cmd()", "sport", "-1"]


@pytest.fixture(scope="module")
def working_directory(topics, tmp_path_factory):
    directory = tmp_path_factory.mktemp("cli")
    rows = [(f"{i:03}", text, NAMES[y]) for i, (text, y) in enumerate(zip(*topics, strict=True))]
    for name, body in (
        ("data", rows),
        ("wrong", [(*rows[0][:2], NAMES[topics[1][0] - 1]), *rows[1:]]),
    ):
        with (directory / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("id", "text", "label"), *body])
    train = ["train", f"--data={directory}/data.csv", "--dim", "16"]
    run([*train, f"--out={directory}/pv", "--epochs=10"])
    run([*train, f"--out={directory}/dan", "--model=dan", "--hidden=32,32", "--noverbose"])
    return directory


@pytest.fixture
def paravec(working_directory, monkeypatch, capsys):
    monkeypatch.chdir(working_directory)

    def run_command(*arguments):
        capsys.readouterr()
        run(arguments)
        return [line.split("\t") for line in capsys.readouterr().out.splitlines()]

    return run_command


def run_process(working_directory, *arguments):
    command = [sys.executable, "-m", "paravec_jax", *arguments]
    environment = os.environ | {
        "XDG_CACHE_HOME": str(working_directory),
        "PYTHONPATH": str(Path(__file__).parents[1]),
    }
    return subprocess.run(
        command, cwd=working_directory, env=environment, capture_output=True, text=True
    )


@pytest.mark.slow
def test_another_process_embeds_as_the_library_does(working_directory, paragraph_vectors):
    result = run_process(working_directory, "embed", "pv", "--data", "data.csv", "--out", "v.npy")
    assert (result.returncode, result.stdout) == (0, "")
    np.testing.assert_allclose(
        np.load(working_directory / "v.npy"), paragraph_vectors.vectors_, atol=1e-5
    )
    assert (working_directory / "v.ids.csv").read_text().split() == [
        "id",
        *(f"{i:03}" for i in range(150)),
    ]


def test_an_error_is_one_line_and_leaves_the_old_output(working_directory):
    (working_directory / "old.npy").write_text("old")
    before = set(working_directory.iterdir())
    result = run_process(
        working_directory, "embed", "pv", "--data=data.csv", "--text_column=x", "--out=old.npy"
    )
    assert result.returncode == 1 and len(result.stderr.splitlines()) == 1
    assert "no column 'x'" in result.stderr
    assert (working_directory / "old.npy").read_text() == "old" and set(
        working_directory.iterdir()
    ) - before <= {working_directory / "paravec"}


def test_embed_writes_the_vectors_of_the_library(paravec, paragraph_vectors):
    paravec("embed", "pv", "--data=data.csv", "--out=own.npy")
    np.testing.assert_array_equal(np.load("own.npy"), paragraph_vectors.vectors_)


def test_search_and_info(paravec, topics):
    found = paravec("search", "pv", topics[0][7], "--k", "3")
    assert len(found) == 3 and found[0] == ["007", "1.0000"]
    assert ["epochs = 10"] in paravec("info", "pv")
    assert ["hidden = (32, 32)"] in paravec("info", "dan")


def test_search_from_ids_and_files_after_adding_to_a_copy_without_documents(
    paravec, working_directory
):
    assert paravec("search", "pv", "--id=007", "--k=3")[0][0] != "007"
    paravec("export", "pv", "--out=bare", "--format=model")
    with pytest.raises(ParavecError, match="no documents"):
        paravec("search", "bare", "c1")
    paravec("add", "bare", "--data=data.csv")
    rows = paravec("search", "bare", "--data=data.csv", "--k=1")
    assert rows == [[f"{i:03}", f"{i:03}", "1.0000"] for i in range(150)]
    with pytest.raises(ParavecError, match="Duplicate ids"):
        paravec("add", "bare", "--data=data.csv")


def test_export_joins_the_stored_vectors_to_their_texts(paravec, working_directory, topics):
    paravec("export", "pv", "--out=board", "--format=projector", "--data=data.csv")
    rows = (working_directory / "board/metadata.tsv").read_text().splitlines()
    assert rows[8].split("\t") == ["007", escape_cell(NAMES[topics[1][7]]), topics[0][7]]


def test_commands_use_the_columns_of_training(paravec, topics):
    texts, labels = topics
    skus = [f"s{index}" for index in range(150)]
    columns = {"id": range(150), "sku": skus, "summary": texts, "body": texts[::-1]}
    frame = pd.DataFrame(columns | {"kind": labels, "label": "other"})
    frame.to_csv("wide.csv", index=False)
    frame[:2].assign(sku=["n0", "n1"]).to_csv("more.csv", index=False)
    train = "train", "--data=wide.csv", "--dim=16", "--text_column=summary", "--id_column=sku"
    paravec(*train, "--out=wide-dan", "--model=dan", "--label_column=kind", "--noverbose")
    assert ["accuracy", "1.0000"] in paravec("evaluate", "wide-dan", "--data=wide.csv")
    rows = paravec("predict", "wide-dan", "--data=wide.csv")
    assert [(row[0], int(row[1])) for row in rows] == list(zip(skus, labels, strict=True))
    paravec(*train, "--out=wide-pv", "--epochs=10", "--noverbose")
    paravec("export", "wide-pv", "--data=wide.csv", "--out=wide", "--format=projector")
    document_id, _, text = Path("wide/metadata.tsv").read_text().splitlines()[1].split("\t")
    assert (document_id, text[:50]) == ("s0", texts[0][:50])
    paravec("add", "wide-pv", "--data=more.csv")
    assert paravec("search", "wide-pv", "--id=n1", "--k=1") == [["s1", "1.0000"]]


def test_integer_ids_of_the_library_stay_integers(paravec, paragraph_vectors):
    paragraph_vectors.save("integers")
    Path("integers.csv").write_text("id,text\n700,t0w1 t0w2\n")
    paravec("add", "integers", "--data=integers.csv")
    assert load("integers").ids_[-2:] == [149, 700]
    expected_id = str(paragraph_vectors.search("t0w1 t0w2", k=1, method="dense")[0][0])
    assert paravec("search", "integers", "--id=700", "--k=1")[0][0] == expected_id
    Path("integers.csv").write_text("id,text\n7,t0w1\n")
    with pytest.raises(ParavecError, match="Duplicate ids"):
        paravec("add", "integers", "--data=integers.csv")


def test_a_collection_changes_on_the_command_line(paravec, topics, capsys):
    train = "train", "--data=data.csv", "--dim=16", "--epochs=10", "--noverbose"
    paravec(*train, "--out=live", "--store_texts", "--tags")
    Path("edit.csv").write_text(
        "id,text,label\n003,c1 error ORA-55512,faults\nn,c1 error ORA-55512,faults\n"
    )
    with pytest.raises(ParavecError, match="--overwrite"):
        paravec("add", "live", "--data=edit.csv")
    paravec("add", "live", "--data=edit.csv", "--overwrite", "--tags")
    expected = [[name, "1.0000", "c1 error ORA-55512"] for name in ("003", "n")]
    assert paravec("search", "live", "c1 error ora-55512", "--threshold=0.9") == expected
    assert paravec("search", "live", "--tag=faults", "--k=2") == expected
    vector = ",".join(map(str, load("live").vector_of("n")))
    assert paravec("search", "live", f"--vector={vector}", "--candidate_ids=n") == expected[1:]
    Path("candidates.txt").write_text("\ufeffn\r\n\r\n001\r\n", "utf-8")
    rows = paravec("search", "live", "55512", "--method=bm25", "--candidate_file=candidates.txt")
    assert [row[0] for row in rows] == ["n"]
    assert [row[:3] for row in paravec("duplicates", "live", "--threshold=1")] == [
        ["003", "n", "1.0000"]
    ]
    run(["search", "live", "c1 zebra!", "--coverage"])
    assert "coverage: 50.0%" in capsys.readouterr().err
    paravec("export", "live", "--out=live-map", "--format=projector")
    assert "n\tfaults\tc1 error ORA-55512" in Path("live-map/metadata.tsv").read_text()
    for arguments, message in (
        (("remove", "live", "000", "missing"), "No document has the id 'missing'"),
        (("remove", "live"), "Pass either"),
        (("search", "live", "--id=n", "--method=bm25"), "--method has no effect"),
        (("search", "live", "--vector=1,x"), "must be numbers"),
    ):
        with pytest.raises(ParavecError, match=message):
            paravec(*arguments)
    paravec("remove", "live", "000", "--id=001")
    paravec("remove", "live", "--data=edit.csv")
    assert load("live").ids_[:2] == ["002", "004"] and len(load("live").ids_) == 147


def test_export_matches_reordered_rows_by_id(paravec, working_directory, topics):
    header, *lines = (working_directory / "data.csv").read_text().splitlines(keepends=True)
    (working_directory / "reversed.csv").write_text("".join([header, *reversed(lines)]))
    paravec("export", "pv", "--out=reversed", "--format=projector", "--data=reversed.csv")
    rows = (working_directory / "reversed/metadata.tsv").read_text().splitlines()[1:]
    assert [row.split("\t")[2][:50] for row in rows] == [text[:50] for text in topics[0]]
    (working_directory / "twice.csv").write_text("".join([header, *lines, lines[3]]))
    with pytest.raises(ParavecError, match="repeats the id '003'"):
        paravec("export", "pv", "--out=twice", "--format=projector", "--data=twice.csv")


def test_export_refuses_reordered_rows_without_ids(
    paravec, working_directory, paragraph_vectors, topics
):
    paragraph_vectors.save(working_directory / "indexed")
    arguments = "export", "indexed", "--out=lines", "--format=projector", "--data=lines.txt"
    first, second, *others = topics[0]
    (working_directory / "lines.txt").write_text("\n".join([second, first, *others]))
    with pytest.raises(ParavecError, match=r"Document 0 of lines\.txt is not the stored document"):
        paravec(*arguments)
    (working_directory / "lines.txt").write_text("\n".join(topics[0]))
    paravec(*arguments)
    assert first[:50] in (working_directory / "lines/metadata.tsv").read_text().splitlines()[1]


@pytest.mark.parametrize(
    ("arguments", "protected_name"),
    [
        ("embed pv --data=g.ids.csv --out=g.npy", "g.ids.csv"),
        ("export pv --data=g.ids.csv --out=g.npy", "g.ids.csv"),
        ("embed pv --data=alias.csv --out=g.npy", "g.ids.csv"),
        ("embed pv --data=g.ids.csv --out=alias.csv", "g.ids.csv"),
        ("embed pv --data=- --out=g.npy", "g.ids.csv"),
        ("embed pv --data=shards --out=shards/metadata.tsv --format=csv", "shards/metadata.tsv"),
        (
            "embed pv --data=shards/metadata.tsv --out=shards --format=projector",
            "shards/metadata.tsv",
        ),
        ("export pv --out=pv/model.json --format=csv", "pv/model.json"),
        ("export pv --flagfile=outer.flags --out=outer.flags", "outer.flags"),
        ("export pv --flagfile outer.flags --out=inner.flags", "inner.flags"),
    ],
)
def test_no_output_replaces_an_input(paravec, arguments, protected_name, monkeypatch):
    Path("shards").mkdir(exist_ok=True)
    for name in ("g.ids.csv", "shards/metadata.tsv"):
        Path(name).write_text("text\nc1 c2\n")
    Path("alias.csv").unlink(missing_ok=True)
    Path("alias.csv").symlink_to("g.ids.csv")
    Path("outer.flags").write_text("--flagfile=inner.flags\n")
    Path("inner.flags").write_text("--format=csv\n")
    content = Path(protected_name).read_bytes()
    with open("g.ids.csv") as stream, pytest.raises(ParavecError, match="would replace"):
        monkeypatch.setattr(sys, "stdin", stream)
        paravec(*arguments.split())
    assert Path(protected_name).read_bytes() == content


def test_predict_gives_ids_labels_and_probabilities(paravec, topics, working_directory):
    rows = paravec("predict", "dan", "--data=data.csv", "--k=2")
    assert [row[:2] for row in rows] == [
        [f"{i:03}", escape_cell(NAMES[y])] for i, y in enumerate(topics[1])
    ]
    best = np.sort(load(working_directory / "dan").predict_proba(topics[0]))[:, :-3:-1]
    np.testing.assert_allclose(np.array([row[2::2] for row in rows], float), best, atol=1e-4)


def test_evaluate_counts_the_one_error(paravec, topics):
    rows, topic = paravec("evaluate", "dan", "--data=wrong.csv"), topics[1][0]
    count = topics[1].count(topic)
    assert ["accuracy", f"{149 / 150:.4f}"] in rows
    scores = [(count - 1) / count, 1.0, 2 * (count - 1) / (2 * count - 1), count - 1]
    assert list(map(escape_cell, [NAMES[topic], *scores])) in rows
    assert rows[-6] == [escape_cell(NAMES[topic - 1]), escape_cell(NAMES[topic]), "1"]
    columns, matrix = rows[-4][1:], {row[0]: row[1:] for row in rows[-3:]}
    cells = matrix[escape_cell(NAMES[topic - 1])]
    assert cells[columns.index(escape_cell(NAMES[topic]))] == "1"
    assert sum(int(cell) for row in matrix.values() for cell in row) == 150


def test_evaluate_prints_the_loss_of_paragraph_vectors(paravec, paragraph_vectors, topics):
    assert paravec("evaluate", "pv", "--data=data.csv") == [
        ["loss", f"{paragraph_vectors.loss(topics[0]):.4f}"]
    ]


def test_cells_are_escaped():
    assert list(map(escape_cell, ["=1+1", "@a", "-x", "-1", "\x1b[0m"])) == [
        "'=1+1",
        "'@a",
        "'-x",
        "-1",
        r"\x1b[0m",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "Did you mean 'train'"),
        ("train --data=data.csv", "--out"),
        ("train --data=data.csv --out=m --dims=3", "Did you mean: dim"),
        ("train --data=data.csv --out=m --window=3", "no effect"),
        ("train --data=data.csv --out=m --hidden=3", "no effect"),
        ("train --data=data.csv --out=m --label_column=label", "no labels"),
        ("train --data=none.csv --out=m", "no file"),
        ("train --data=data.csv --out=.", "not a model"),
        ("search", r"\[TEXT\]"),
        ("search pv", "exactly one query"),
        ("search pv --id=nobody", "No document has"),
        ("search pv --word=c1", "--train_words"),
        ("export pv --out=v.vec --words", "--train_words"),
        ("export pv --out=pv --format=model", "drop the documents"),
        ("embed pv --data=data.csv --out=data.csv", "would replace"),
        ("train --data=data.csv --out=m --processes=2", "together"),
        ("train --data=data.csv --out=m --devices=64", "devices=64"),
        ("search pv c1 --k=0", "1 or more"),
        ("search dan c1", "no documents to search"),
        ("search dan --word=c1", "without --model dan"),
        ("predict pv --data=data.csv", "with --model dan"),
        ("evaluate dan --data=data.csv --label_column=id", "no class for"),
        ("embed pv --data=data.csv --out=v.xyz", "extension"),
        ("info nowhere", "no model"),
    ],
)
def test_invalid_arguments_raise(paravec, arguments, message):
    with pytest.raises(ParavecError, match=message):
        paravec(*arguments.split())
    assert not os.path.exists("m")


@pytest.mark.parametrize("name", COMMANDS)
def test_help(paravec, name):
    assert paravec(name, "--help")[1] == [COMMANDS[name].summary]


def test_the_demo_saves_a_searchable_model(paravec, working_directory):
    assert any("shutil.copytree" in line[0] for line in paravec("demo"))
    found = load(working_directory / "paravec-demo").search(
        "copy a directory tree recursively", k=3
    )
    assert "shutil.copytree" in dict(found)
