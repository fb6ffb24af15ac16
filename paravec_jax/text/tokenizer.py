"""Splits texts into tokens, a block of texts at a time.

A token is a run of letters and digits with its inner apostrophes, a punctuation mark or symbol, or
one character of a script that is written without spaces. Combining marks stay with their character.

A stored model keeps its tokenizer's version, so any change to the tokens of a text needs a new one.
"""

import dataclasses
import functools
import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from paravec_jax.runtime.native import njit

Text = str | Sequence[str]
"""A string, or a list of tokens, which are normalised but not split."""

_SPACE, _SINGLE, _APOSTROPHE, _LETTER, _MARK = range(5)
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Myanmar, Khmer
    "\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff"  # kana
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"  # Han
)
_INVISIBLE = re.compile("[\u00ad\u200c-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufe00-\ufe0f\ufeff]")
_IGNORED_SINCE_VERSION_2 = re.compile(
    "[\u034f\u061c\u180e\u200b\u2061-\u2064"  # more characters of zero width
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"  # Hebrew points
    "\u0640\u064b-\u0652\u0670]"  # Arabic elongation and short vowels
)
# These start with their character, and look behind afterwards, which scans several times faster.
_CYRILLIC_STRESS = re.compile("\u0301(?<=[\u0430\u0435\u0438\u043e\u0443\u044b\u044d-\u044f].)")
_APOSTROPHE_VARIANT = re.compile(r"[\u00b4\u2018\u2032](?<=\w.)(?=\w)")
# Every character that the patterns above could match, before or after NFKC, is one of these.
_RARE_CHARACTER = re.compile(
    "[^\x00-\xac\xae-\xb3\xb5-\u012f\u2013\u2014\u2019\u201c-\u201e\u2026]"
)
_ELIDED_LETTERS, _ELIDING_LETTERS = tuple(b"cdjlmnst"), tuple(b"aehiouy")
_ACCENT = re.compile("[\u0300-\u036f]")
_UNACCENTED_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "œ": "oe", "æ": "ae"})
_UNSPLIT = np.array([_SPACE, _LETTER], np.uint8)  # NUL separates tokens, and nothing else does


def is_unspaced(token: str) -> bool:
    """Whether a token is in a script that is written without spaces."""
    return _UNSPACED.match(token) is not None


def is_word(token: str) -> bool:
    """Whether a token has a letter, a digit or a pictograph such as an emoji."""
    return token.isalnum() or any(
        character.isalnum() or unicodedata.category(character) in ("So", "Co", "Cn")
        for character in token
    )


def remove_accents(token: str) -> str:
    """The token without the diacritics of the Latin, Greek and Cyrillic scripts."""
    if token.isascii():
        return token
    letters = _ACCENT.sub("", unicodedata.normalize("NFD", token)).translate(_UNACCENTED_LETTERS)
    return unicodedata.normalize("NFC", letters) or token


def _classify_character(character: str) -> int:
    category = unicodedata.category(character)
    if category[0] == "M":
        return _MARK
    if category[0] == "Z" or category in ("Cc", "Cf", "Cs"):
        return _SPACE
    if (category[0] in "LN" or character == "_") and not is_unspaced(character):
        return _LETTER
    return _APOSTROPHE if character == "'" else _SINGLE


@functools.cache
def _build_kind_table(bits: int) -> NDArray[np.uint8]:
    return np.fromiter(
        (_classify_character(chr(c)) for c in range(min(1 << bits, 0x110000))), np.uint8
    )


@njit()
def _to_lower(code: int) -> int:
    return code + 32 * (ord("A") <= code <= ord("Z"))


@njit()
def _get_kind(codes: np.ndarray, kinds: np.ndarray, position: int) -> int:
    """Unsigned indices are not tested for being negative, which saves a tenth of a scan."""
    return kinds[np.uint64(min(codes[np.uint64(position)], len(kinds) - 1))]


@njit()
def _skip_line_break(codes: np.ndarray, position: int) -> int:
    """The position past an HTML line break that starts here, or else this position."""
    if _to_lower(codes[position + 1]) != ord("b") or _to_lower(codes[position + 2]) != ord("r"):
        return position
    end = position + 3
    while codes[end] == ord(" ") or ord("\t") <= codes[end] <= ord("\r"):
        end += 1
    end += codes[end] == ord("/")
    return end + 1 if codes[end] == ord(">") else position


@njit()
def _is_elision(codes: np.ndarray, start: int, apostrophe: int) -> bool:
    """Whether the letters from `start` are an elided word, as in l'eau, jusqu'ici and dell'arte."""
    last, following = _to_lower(codes[apostrophe - 1]), _to_lower(codes[apostrophe + 1])
    if following < 128 and following not in _ELIDING_LETTERS:
        return False
    if apostrophe - start == 1:
        return last in _ELIDED_LETTERS
    previous = _to_lower(codes[apostrophe - 2])
    return (previous == ord("q") and last == ord("u")) or previous == last == ord("l")


@njit(nogil=True)
def _scan(
    codes: np.ndarray,
    ends: np.ndarray,
    kinds: np.ndarray,
    fold: bool,
    splits_elisions: bool,
    out: tuple[np.ndarray, ...],
) -> int:
    """Fills in each token's hash and span. The last code of every text is NUL, a space.

    Line breaks and ASCII capitals are dealt with here, where other threads need not wait for it.
    """
    keys, spans, offsets = out
    position = count = 0
    for text in range(len(ends)):
        while position < ends[text]:
            first = _get_kind(codes, kinds, position)
            if first == _SPACE:
                position += 1
                continue
            if (
                first == _SINGLE
                and codes[position] == ord("<")
                and _skip_line_break(codes, position) > position
            ):
                position = _skip_line_break(codes, position)
                continue
            min_joining_kind = _LETTER if first >= _LETTER else _MARK
            key, spans[count, 0] = np.uint64(0xCBF29CE484222325), position
            while True:
                code = codes[np.uint64(position)]
                code = np.uint32(_to_lower(code) if fold else code)
                key = (key ^ (key >> np.uint64(32)) ^ code) * np.uint64(0x9E3779B97F4A7C15)
                position += 1
                kind = _get_kind(codes, kinds, position)
                if kind < min_joining_kind and not (
                    kind == _APOSTROPHE
                    and min_joining_kind == _LETTER
                    and _get_kind(codes, kinds, position + 1) == _LETTER
                    and not (splits_elisions and _is_elision(codes, spans[count, 0], position))
                ):
                    break
            keys[count], spans[count, 1] = key, position
            count += 1
        offsets[text + 1] = count
    return count


class Tokens(NamedTuple):
    """The tokens of several texts. Text i has `keys[offsets[i] : offsets[i + 1]]`."""

    keys: NDArray[np.int64]  # a 64-bit hash of each token
    offsets: NDArray[np.int64]
    spans: NDArray[np.int64]  # each token's start and end in `source`
    source: str
    fold: bool  # whether they are to be read there in lower case

    def get_strings(self, indices: slice | np.ndarray = slice(None)) -> list[str]:
        """The chosen tokens, as strings."""
        found = [self.source[start:stop] for start, stop in self.spans[indices].tolist()]
        return list(map(str.casefold, found)) if self.fold else found


def _scan_texts(
    texts: Sequence[str], split: bool, fold: bool = False, splits_elisions: bool = False
) -> Tokens:
    source = "\0".join([*texts, ""])
    codes = np.frombuffer(source.encode("utf-32-le", "surrogatepass"), np.uint32)
    ends = np.array(list(itertools.accumulate([len(text) + 1 for text in texts])), np.int64)
    bit_count = 7 if source.isascii() else int(codes.max()).bit_length()
    kinds = _build_kind_table(bit_count) if split else _UNSPLIT
    keys, spans = np.empty(len(codes), np.int64), np.empty((len(codes), 2), np.int64)
    offsets = np.zeros(len(texts) + 1, np.int64)
    count = _scan(codes, ends, kinds, fold, splits_elisions, (keys, spans, offsets))
    return Tokens(keys[:count], offsets, spans[:count], source, fold)


def hash_tokens(tokens: Sequence[str]) -> NDArray[np.int64]:
    """The hashes of tokens that are already normalised."""
    return _scan_texts(tokens, split=False).keys


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    """The tokenizer of a model.

    >>> Tokenizer()("Don’t stop!<br />北京")
    ["don't", 'stop', '!', '北', '京']
    """

    lowercase: bool = True
    version: int = 2

    def normalize(self, text: str) -> str:
        """Gives one spelling to the many that Unicode has for the same text."""
        if text.isascii():
            return text.casefold() if self.lowercase else text
        has_rare_characters = _RARE_CHARACTER.search(text) is not None
        joins_spellings = has_rare_characters and self.version >= 2
        if has_rare_characters:
            text = _INVISIBLE.sub("", text)
        if joins_spellings:
            text = text.replace("\u2120", "\u00ae").replace("\u2122", "\u00ae")  # not to SM and TM
            text = _APOSTROPHE_VARIANT.sub("'", text).replace("\u02bc", "'")
        text = unicodedata.normalize("NFKC", text).replace("\u2019", "'")
        text = text.casefold() if self.lowercase else text
        if joins_spellings:
            text = _CYRILLIC_STRESS.sub("", _IGNORED_SINCE_VERSION_2.sub("", text))
            if self.lowercase:  # I is the capital of i in one language, and of dotless i in another
                text = text.replace("i\u0307", "i").replace("\u0131", "i")
        return text

    def scan(self, texts: Sequence[Text]) -> Tokens:
        """Tokenises a block of strings, or a block of token lists."""
        strings = [text for text in texts if isinstance(text, str)]
        if len(strings) == len(texts):
            normal = [text if text.isascii() else self.normalize(text) for text in strings]
            return _scan_texts(normal, True, self.lowercase, splits_elisions=self.version >= 2)
        lists = (self(text) if isinstance(text, str) else text for text in texts)
        return _scan_texts([self.normalize("\0".join(tokens)) for tokens in lists], split=False)

    def __call__(self, text: Text) -> list[str]:
        return self.scan([text]).get_strings()
