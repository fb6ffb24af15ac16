"""JSON: an object on each line, or one value that contains all the documents."""

import collections
import itertools
import json
from collections.abc import Iterable
from pathlib import Path

from paravec_jax.data import detection, files
from paravec_jax.data.columns import list_known_names
from paravec_jax.data.read_options import ReadOptions, Table
from paravec_jax.data.tables import read_records
from paravec_jax.errors import ParavecError


class _JsonSyntaxError(ParavecError):
    """The text is not one JSON value."""


class _DuplicateKeyError(Exception):
    """`json` would keep only the last document under a repeated key."""


def _build_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(result := dict(pairs)) < len(pairs):
        raise _DuplicateKeyError(collections.Counter(key for key, _ in pairs).most_common()[0][0])
    return result


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_build_object)


def _parse_json(text: str, path: Path, line_number: int) -> object:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise _JsonSyntaxError(
            f"{path}, line {line_number + error.lineno - 1}: this is not JSON ({error.msg}). "
            "Correct the line, or pass the file's --data_format."
        ) from None
    except _DuplicateKeyError as error:
        raise ParavecError(
            f"{path}: the value from line {line_number} repeats the key {error}. Make keys unique."
        ) from None


def _list_records(value: object, path: Path, options: ReadOptions) -> Iterable[object]:
    """The records of a list, of `{"data": [...]}`, or of a pandas table in any orientation."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    names = list_known_names(options, "text")
    if isinstance(value.get("columns"), list) and isinstance(rows := value.get("data"), list):
        return [dict(zip(value["columns"], row, strict=False)) for row in rows]
    lists = [part for part in value.values() if isinstance(part, list)]
    is_named = detection.has_name(list(value), names)
    is_nested = all(isinstance(part, list | dict) for part in value.values())
    if is_named and not is_nested:
        return [value]
    if len(lists) == 1 and lists[0] and isinstance(lists[0][0], dict):
        return lists[0]
    if is_nested:
        parts = {k: dict(enumerate(v)) if isinstance(v, list) else v for k, v in value.items()}
        keys = dict.fromkeys(key for part in parts.values() for key in part)
        if detection.has_name(list(keys), names):
            return [{"id": key} | part for key, part in parts.items()]
        if is_named or all(str(key).isdecimal() for key in keys):
            if len(set(map(len, lists))) > 1:
                raise ParavecError(f"{path}: the lists {list(value)[:9]} differ in length.")
            return [{name: part.get(key) for name, part in parts.items()} for key in keys]
    raise ParavecError(
        f"{path}: cannot tell whether the keys {list(value)[:9]} are columns or ids. Pass the "
        '--text_column, or write a list of objects such as [{"id": "a", "text": "..."}].'
    )


def read_json(path: Path, options: ReadOptions) -> Table:
    """JSON lines are streamed, and any other JSON is read whole."""
    file = files.TextFile(path, options.encoding)
    is_lines = files.get_extension(path) in (".jsonl", ".ndjson")
    numbered = enumerate(file.iterate_lines(is_limited=is_lines), 1)
    lines = ((number, line) for number, line in numbered if not line.isspace())
    values = ((number, _parse_json(line.rstrip(), path, number)) for number, line in lines)
    try:
        head = list(itertools.islice(values, 1))
    except _JsonSyntaxError:  # one value on several lines
        head = [(1, _parse_json(file.read(), path, 1))]
    head += itertools.islice(values, 1)
    if len(head) == 1 and (isinstance(head[0][1], list) or not is_lines):
        return read_records(str(path), enumerate(_list_records(head[0][1], path, options), 1))
    return read_records(str(path), itertools.chain(head, values))
