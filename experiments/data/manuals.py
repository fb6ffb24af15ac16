"""A search collection from a directory of manual pages, such as Debian's translated ones."""

import gzip
import re
from pathlib import Path

from experiments.data.beir import Collection

_SECTION = re.compile(r"^\.S[Hh].*\n", re.MULTILINE)
_MARKUP = re.compile(
    r"""^[.']\\".*|^\.\w*|\\f(\[\w*\]|\(..|.)|\\\(..|\\\[\w*\]|\\\W""", re.MULTILINE
)


def load_manuals(directory: Path) -> Collection:
    """A page's one-line summary is a query, and the rest of the page is its relevant document."""
    pages = {}
    for path in sorted(directory.glob("man*/*.gz")):
        if not path.is_symlink():
            _, *sections = _SECTION.split(
                gzip.decompress(path.read_bytes()).decode(errors="replace")
            )
            names_and_summary = re.split(r" \\?[-–—] ", sections[0], maxsplit=1) if sections else []
            if len(names_and_summary) == 2 and sections[1:]:
                pages[_MARKUP.sub(" ", names_and_summary[1])] = _MARKUP.sub(
                    " ", " ".join(sections[1:])
                )
    return Collection(list(pages.values()), list(pages), [[i] for i in range(len(pages))])
