"""Reads a search collection in the BEIR layout."""

import collections
import json
from pathlib import Path
from typing import NamedTuple

from experiments.data import sources


class Collection(NamedTuple):
    """Documents, and the queries that have a relevant one, with the indices of those documents."""

    documents: list[str]
    queries: list[str]
    relevant: list[list[int]]

    def select_queries(self, split: str) -> "Collection":
        """The first, third, ... queries are for validation, and the others for the test."""
        rows = slice(split == "test", None, 2)
        return Collection(self.documents, self.queries[rows], self.relevant[rows])


def _read_lines(path: Path) -> list[str]:
    return [line for line in path.read_text("utf-8-sig").split("\n") if line.strip()]


def load_collection(name: str, data_dir: str | None) -> Collection:
    """A document is its title and its text. A score above 0 counts as relevant."""

    def read_records(filename: str) -> list[dict[str, str]]:
        return list(map(json.loads, _read_lines(sources.find_file(name, filename, data_dir))))

    corpus, queries = read_records("corpus.jsonl"), read_records("queries.jsonl")
    index_by_id = {str(record["_id"]): i for i, record in enumerate(corpus)}
    relevant = collections.defaultdict(list)
    for line in _read_lines(sources.find_file(name, "qrels.tsv", data_dir))[1:]:
        query, document, score = line.split()
        if float(score) > 0:
            relevant[query].append(index_by_id[document])
    judged_queries = [query for query in queries if str(query["_id"]) in relevant]
    return Collection(
        [f"{record.get('title', '')} {record['text']}" for record in corpus],
        [query["text"] for query in judged_queries],
        [relevant[str(query["_id"])] for query in judged_queries],
    )
