"""A bounded sample of a stream of texts, with long ones cut into spans."""

import hashlib
import heapq
import re
from collections.abc import Iterable, Iterator

from paravec_jax.text.tokenizer import Text

_UP_TO_LAST_SPACE = re.compile(r".*\s", re.DOTALL)


def hash_text(text: str) -> int:
    """A 64-bit hash that is the same in every process."""
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def iterate_spans(text: str, max_length: int) -> Iterator[str]:
    """Consecutive parts of about equal length, cut at white space where there is any.

    >>> list(iterate_spans("one two three four five", 20))
    ['one two ', 'three four five']
    """
    start = 0
    while (remaining := len(text) - start) > max_length:
        length = remaining // -(-remaining // max_length)
        match = _UP_TO_LAST_SPACE.match(text, start + length // 2, start + length)
        stop = match.end() if match else start + length
        yield text[start:stop]
        start = stop
    yield text[start:]


class SpanSampler:
    """Keeps the `size` distinct spans with the largest hashes.

    That is a uniform sample, which does not depend on the order of the texts, and of which a larger
    sample is a superset.
    """

    def __init__(self, size: int, max_length: int) -> None:
        self._size, self._max_length = size, max_length
        self._heap: list[int] = []
        self._span_by_hash: dict[int, str] = {}

    def add(self, texts: Iterable[Text]) -> None:
        """A list of tokens is joined with spaces."""
        for text in texts:
            string = text if isinstance(text, str) else " ".join(text)
            for span in filter(str.strip, iterate_spans(string, self._max_length)):
                if (key := hash_text(span)) not in self._span_by_hash:
                    self._span_by_hash[key] = span
                    if len(self._heap) < self._size:
                        heapq.heappush(self._heap, key)
                    else:
                        del self._span_by_hash[heapq.heappushpop(self._heap, key)]

    def list_spans(self) -> list[str]:
        """By descending hash, so that any prefix is a sample too."""
        return [self._span_by_hash[key] for key in sorted(self._heap, reverse=True)]
