"""Parses the cells of a label column, in which a file can only store strings."""

import ast
import re
import unicodedata
from collections.abc import Collection

from paravec_jax.data.read_options import DISABLED
from paravec_jax.errors import ParavecError

_STRING = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_ITEM = rf"{_STRING}|-?(?:0|[1-9]\d*)(?:\.\d*)?(?![\d.])"
_LIST = re.compile(rf"\[\s*(?:(?:{_ITEM})[,\s]*)*+\]|[({{]\s*(?:(?:{_STRING})[,\s]*)++[)}}]")
_ZERO_FRACTION = re.compile(r"(-?\d+)\.0+")


def split_labels(cell: str, separator: str) -> list[str]:
    """The labels between the separators, without surrounding whitespace."""
    return [label for label in map(str.strip, cell.split(separator.replace("\\t", "\t"))) if label]


def _find_compound_label(labels: Collection[str]) -> tuple[str, str] | None:
    """A label that can be a list of other labels, and its separator."""
    for separator in ",;|":
        label_by_part: dict[str, str] = {}
        for label in labels:
            for part in split_labels(label, separator):
                if (other := label_by_part.setdefault(part, label)) != label:
                    return label if separator in label else other, separator
    for separator in " /+":  # these also occur inside single labels, such as "very good"
        for label in labels:
            if len(parts := split_labels(label, separator)) > 1 and all(p in labels for p in parts):
                return label, separator
    return None


class LabelParser:
    """Converts the cells of one source to labels, or to lists of labels."""

    def __init__(self, separator: str | None) -> None:
        self._separator = separator
        self._spelling_by_key: dict[str, str] = {}

    def _unify_spelling(self, label: str) -> str:
        """1 and 1.0, or two Unicode forms of one string, get the spelling that came first."""
        match = _ZERO_FRACTION.fullmatch(label)
        key = match[1] if match else unicodedata.normalize("NFC", label)
        return self._spelling_by_key.setdefault(key, label)

    def parse(self, cell: str) -> object:
        """None for an empty cell. A list as Python, NumPy or JSON prints it becomes a list."""
        if self._separator is None and cell in self._spelling_by_key:
            return self._spelling_by_key[cell]
        cell = cell.strip()
        if self._separator not in DISABLED and _LIST.fullmatch(cell):
            try:
                return list(map(ast.literal_eval, re.findall(_ITEM, cell)))
            except SyntaxError:
                raise ParavecError(
                    f"Cannot parse the label list {cell}. Pass --label_separator none to keep it."
                ) from None
        if self._separator is not None and self._separator not in DISABLED:
            return list(map(self._unify_spelling, split_labels(cell, self._separator)))
        return self._unify_spelling(cell) if cell else None

    def check_single_labels(self, source_name: str) -> None:
        """Raises if the cells parsed so far can also be lists, and no option has decided that."""
        labels = dict.fromkeys(self._spelling_by_key.values())
        if self._separator is None and (compound := _find_compound_label(labels)):
            raise ParavecError(
                f"{source_name}: cannot tell whether {compound[0]!r} is one label or several. Pass "
                f"--label_separator {compound[1]!r} to split it, or --label_separator none."
            )
