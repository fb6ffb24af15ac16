"""Finds a data set: in the data directory, at a path, or else on the Hugging Face hub."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from paravec_jax.data import files
from paravec_jax.data.formats import FORMATS
from paravec_jax.data.tables import HUB_PREFIX
from paravec_jax.errors import ParavecError

if TYPE_CHECKING:
    from datasets import Dataset

HUB_NAMES = {
    "imdb": "stanfordnlp/imdb",
    "rotten_tomatoes": "cornell-movie-review-data/rotten_tomatoes",
    "ag_news": "fancyzhx/ag_news",
}
_DOWNLOAD_DESCRIPTIONS = {
    "sst": "train.txt, dev.txt and test.txt from the Stanford Sentiment Treebank's "
    "trainDevTestTrees_PTB.zip",
    "cranfield": "corpus.jsonl, queries.jsonl and qrels.tsv (the BEIR layout), made from the "
    "Cranfield set of the Glasgow IR test collections",
    "quizbowl_history": "train.parquet and test.parquet (sentences, answer) and wikipedia.parquet "
    "(text, answer), made from the QANTA project's 2014 release",
    "stsb": "en-train.csv, en-test.csv, de-train.csv and de-test.csv: the STS benchmark's pairs "
    "from the stsb-multi-mt repository",
    "glove": "glove.840B.300d from the GloVe project, or a part of it, as glove.300d.txt.gz",
}


_SPLIT_BY_ALIAS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
    **dict.fromkeys(["unsupervised", "unlabelled", "unlabeled"], "unlabelled"),
}


def get_split_name(alias: object) -> str | None:
    """train, validation, test or unlabelled, for any of their usual names."""
    return _SPLIT_BY_ALIAS.get(str(alias).strip().casefold())


def _find_local_path(name: str, data_dir: str | None) -> Path | None:
    root = data_dir or os.environ.get("PARAVEC_DATA")
    candidates = [Path(root, name)] if root else []
    candidates.append(Path(name).expanduser())
    return next((path for path in candidates if path.is_dir() or path.is_file()), None)


def _make_missing_data_error(name: str, description: str) -> ParavecError:
    return ParavecError(
        f"The data set {name} is missing. Put {description} in a directory named {name}, "
        "and give its parent as --data_dir or PARAVEC_DATA."
    )


def find_file(name: str, filename: str, data_dir: str | None) -> Path:
    """A file of a data set that is not on the hub."""
    directory = _find_local_path(name, data_dir)
    if directory is None or not (directory / filename).exists():
        raise _make_missing_data_error(name, _DOWNLOAD_DESCRIPTIONS.get(name, filename))
    return directory / filename


def _list_split_paths(directory: Path) -> dict[str, list[Path]]:
    """The files and subdirectories that are named after a split, as in train-00000.parquet."""
    paths_by_split: dict[str, list[Path]] = {}
    for path in sorted(directory.iterdir()):
        is_data = path.is_dir() or files.get_extension(path) in FORMATS
        if is_data and (split := get_split_name(re.split(r"\.|-(?=\d)", path.name)[0])):
            paths_by_split.setdefault(split, []).append(path)
    return paths_by_split


def _load_hub_splits(name: str) -> "dict[str, list[Dataset]]":
    import datasets

    path, _, config = HUB_NAMES.get(name, name).removeprefix(HUB_PREFIX).partition(":")
    try:
        splits = datasets.load_dataset(path, config or None)
    except (OSError, ValueError, RuntimeError) as error:
        description = f"train.parquet and test.parquet of {path} (hub error: {error!s:.120})"
        raise _make_missing_data_error(name, description) from error
    return {split: [rows] for alias, rows in splits.items() if (split := get_split_name(alias))}


def find_splits(name: str, data_dir: str | None) -> "Mapping[str, Sequence[Path | Dataset]]":
    """By split, its files or its `datasets.Dataset`. A source without splits is "train"."""
    if path := _find_local_path(name, data_dir):
        return (path.is_dir() and _list_split_paths(path)) or {"train": [path]}
    if name == "-" or Path(name).exists():
        raise ParavecError(f"data.name={name!r} is a stream, and a run reads twice. Give a file.")
    if files.get_extension(Path(name)) in FORMATS:
        raise ParavecError(f"The file {name} does not exist. Check data.name.")
    return _load_hub_splits(name)
