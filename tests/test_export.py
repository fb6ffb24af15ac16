import csv
import html.parser
import json
import os
import stat

import numpy as np
import pyarrow.parquet as pq
import pytest

from paravec_jax import ParavecError, write_vectors
from paravec_jax.export import map as maps
from paravec_jax.export import writing

IDS = ["007", "=1+1", "two words", "Köln", "x\ty"]
VECTORS = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)


@pytest.fixture(autouse=True)
def use_small_blocks(monkeypatch):
    monkeypatch.setattr(writing, "_BLOCK_ROW_COUNT", 2)


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))[1:]


def test_tables_hold_the_exact_numbers_and_the_ids_as_text(tmp_path):
    for name in ("v.npy", "v.csv", "v.parquet"):
        write_vectors(tmp_path / name, VECTORS, IDS)
    rows, table = read_csv(tmp_path / "v.csv"), pq.read_table(tmp_path / "v.parquet").to_pydict()
    for numbers in (np.load(tmp_path / "v.npy"), [row[1:] for row in rows], table["vector"]):
        np.testing.assert_array_equal(np.array(numbers, np.float32), VECTORS)
    assert table["id"] == IDS
    assert [row[:1] for row in rows] == read_csv(tmp_path / "v.ids.csv")
    assert [row[0] for row in rows] == ["007", "'=1+1", *IDS[2:]]


@pytest.mark.parametrize("format", ["npy", "csv", "parquet", "vec", "bin", "projector"])
def test_replaced_outputs_keep_their_modes_and_symlinks(format, tmp_path):
    output_path = tmp_path / f"v.{format}"
    write_vectors(output_path, VECTORS[:2])
    paths = writing.list_output_paths(output_path)
    assert set(paths) == {path for path in tmp_path.rglob("[!.]*") if path.is_file()}
    targets = [path.rename(tmp_path / f"target-{path.name}") for path in paths]
    previous_size = targets[0].stat().st_size
    for path, target in zip(paths, targets, strict=True):
        target.chmod(0o600)
        path.symlink_to(target)
    write_vectors(output_path, VECTORS)
    assert all(path.is_symlink() for path in paths) and targets[0].stat().st_size > previous_size
    assert {stat.S_IMODE(target.stat().st_mode) for target in targets} == {0o600}


def test_output_that_is_not_a_regular_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "v.csv")
    with pytest.raises(ParavecError, match="not a writable regular file"):
        write_vectors(tmp_path / "v.csv", VECTORS)
    assert (tmp_path / "v.csv").is_fifo()


def test_export_can_be_repeated_after_its_array_was_deleted(tmp_path):
    write_vectors(tmp_path / "v.npy", VECTORS, IDS)
    (tmp_path / "v.npy").unlink()
    write_vectors(tmp_path / "v.npy", -VECTORS, IDS)
    np.testing.assert_array_equal(np.load(tmp_path / "v.npy"), -VECTORS)


def test_projector_gets_a_line_for_each_row(tmp_path):
    write_vectors(tmp_path, VECTORS, IDS, texts=["a\nb\tc"] * 5, format="projector")
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "vectors.tsv", np.float32), VECTORS)
    lines = (tmp_path / "metadata.tsv").read_text("utf-8").splitlines()
    assert len(lines) == 6 and lines[-1] == "x y\t\ta b c"


def test_map_is_offline_and_its_texts_stay_text(tmp_path, monkeypatch):
    monkeypatch.setattr(maps, "MAX_POINT_COUNT", 4)
    text = "</script><img src=x> <b>&amp;"
    write_vectors(tmp_path / "map.html", VECTORS, IDS, texts=[text] * 5, labels=["<i>"] * 5)
    page, tags = (tmp_path / "map.html").read_text("utf-8"), []
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    assert not [tag for tag, attributes in tags if tag == "img" or "src" in attributes]
    call = page[page.rindex("Plotly.newPlot(") :]
    trace = json.JSONDecoder().raw_decode(call, call.index("["))[0][0]
    assert trace["name"] == "&lt;i&gt;" and "4 of 5 vectors" in call
    assert '"showSendToCloud": false' in call
    assert [html.unescape(hover.split("<br>")[1]) for hover in trace["hovertext"]] == [text] * 4


def test_failed_write_keeps_the_previous_file(tmp_path):
    (tmp_path / "v.parquet").write_text("old")
    with pytest.raises(ParavecError, match="ids of one type"):
        write_vectors(tmp_path / "v.parquet", VECTORS, [1, 2, 3, "a", "b"])
    with pytest.raises(ParavecError, match="other files"):
        write_vectors(tmp_path, VECTORS, format="projector")
    assert [path.read_text() for path in tmp_path.glob("[!.]*")] == ["old"]
