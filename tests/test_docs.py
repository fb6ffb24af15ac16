import csv
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from paravec_jax.cli.main import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [
    pytest.param(code, id=f"{page.name}-{index}")
    for page in PAGES
    for index, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
]


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """A directory with only the gensim model that the examples convert."""
    for path in ROOT.glob("tests/fixtures/gensim/mean.model*"):
        shutil.copy(path, tmp_path / path.name.replace("mean", "doc2vec"))
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("code", EXAMPLES)
def test_python_examples_run(code, working_directory):
    exec(code, {"__name__": __name__})


@pytest.mark.slow
def test_command_line_examples_run(topics, working_directory):
    rows = [
        (f"r{i}", f"{text} western", y) for i, (text, y) in enumerate(zip(*topics, strict=True))
    ]
    for name, body in (("reviews", rows[:100]), ("more", rows[100:])):
        with open(f"{name}.csv", "w", newline="") as file:
            csv.writer(file).writerows([("id", "text", "label"), *body])
    Path("new.txt").write_text("\n".join(topics[0][:5]))
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/cli.md").read_text("utf-8"), re.S)
    for line in filter(None, "".join(blocks).splitlines()):
        run(shlex.split(line, comments=True)[1:])
    assert np.load("vectors.npy").shape == (5, 100) and Path("map.html").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_exist(page):
    links = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
