"""Reads the Stanford Sentiment Treebank's trees, such as `(3 (2 It) (4 shines))`."""

import re
from collections.abc import Iterator
from pathlib import Path

from paravec_jax.errors import ParavecError

_TREE_TOKEN = re.compile(r"\((\d)|(\))|([^ ()]+)")  # only an ASCII space separates words
_ESCAPES = {"-LRB-": "(", "-RRB-": ")"}
Phrase = tuple[tuple[str, ...], int]


def iterate_phrases(tree: str) -> Iterator[Phrase]:
    """The words and the label of every node. The last is the whole sentence."""
    words: list[str] = []
    open_nodes = []
    for label, closing, word in _TREE_TOKEN.findall(tree.strip()):
        if label:
            open_nodes.append((len(words), int(label)))
        elif closing:
            start, sentiment = open_nodes.pop()
            yield tuple(words[start:]), sentiment
        else:
            words.append(_ESCAPES.get(word, word.replace("\\", "")))
    if open_nodes or not words:
        raise IndexError("the tree is not closed")


def read_trees(path: Path, binary: bool, every_phrase: bool) -> list[Phrase]:
    """The sentences or the distinct phrases. `binary` keeps only the polar ones."""
    phrases: list[Phrase] = []
    for line_number, line in enumerate(path.read_text("utf-8-sig").split("\n"), 1):
        try:
            nodes = list(iterate_phrases(line)) if line.strip() else []
        except IndexError:
            raise ParavecError(
                f"{path}, line {line_number} is not a complete tree. Download it again."
            ) from None
        phrases += nodes if every_phrase else nodes[-1:]
    phrases = list(dict.fromkeys(phrases)) if every_phrase else phrases
    return (
        [(words, int(label > 2)) for words, label in phrases if label != 2] if binary else phrases
    )
