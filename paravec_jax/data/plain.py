"""Plain text: a document per line, fastText's labelled lines, and a document per file."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from paravec_jax.data import files, limits
from paravec_jax.data.label_cells import split_labels
from paravec_jax.data.read_options import DISABLED, ReadOptions, Row, Table, UnreadableCell


def get_label_prefix(options: ReadOptions) -> str:
    """The option's value, else the model's stored prefix, else fastText's default."""
    stored_prefix = options.stored_columns and options.stored_columns.label_prefix
    return options.label_prefix or stored_prefix or "__label__"


def read_lines(path: Path, options: ReadOptions) -> Table:
    """An empty line is an empty document, so that row n is line n."""
    lines = enumerate(files.TextFile(path, options.encoding).iterate_lines(), 1)
    rows = ((number, [line.rstrip("\r\n") if line.strip() else ""]) for number, line in lines)
    return Table(str(path), ["text"], rows, has_columns=False)


def read_fasttext(path: Path, options: ReadOptions) -> Table:
    """If any line has several labels, every line has a list. An empty line has no cells."""
    file, prefix = files.TextFile(path, options.encoding), get_label_prefix(options)
    pattern = re.compile(rf"(?<!\S){re.escape(prefix)}(\S+)\s?")
    separator = options.label_separator

    def find_labels(line: str) -> list[str]:
        tokens = pattern.findall(line)
        if separator is not None and separator not in DISABLED:
            parts = (part for token in tokens for part in split_labels(token, separator))
            return [part.removeprefix(prefix) for part in parts]
        return tokens

    def iterate_rows() -> Iterator[Row]:
        is_multilabel = any(len(find_labels(line)) > 1 for line in file.iterate_lines())
        for line_number, line in enumerate(file.iterate_lines(), 1):
            labels = find_labels(line)
            label: object = labels if is_multilabel else next(iter(labels), None)
            if separator is None and any(t[-1] in ",;" or prefix in t for t in labels):
                label = UnreadableCell(
                    f"cannot tell where the labels {labels} end. Pass the --label_separator, such "
                    "as ',', or --label_separator none to keep them"
                )
            yield line_number, [pattern.sub("", line).strip(), label] if line.strip() else []

    return Table(str(path), ["text", "label"], iterate_rows(), has_columns=False)


def read_document_files(directory: Path, paths: Sequence[Path], options: ReadOptions) -> Table:
    """A document's id is its relative path, and its label the subdirectory that contains it."""

    def read_row(path: Path) -> Row:
        name = path.relative_to(directory)
        text = files.TextFile(path, options.encoding).read(limits.MAX_TEXT_LENGTH + 3)
        if len(text) > limits.MAX_TEXT_LENGTH + 1:
            raise limits.make_length_error(str(path))
        return name, [name.as_posix(), text.rstrip("\n"), name.parts[0] if name.parts[1:] else None]

    return Table(str(directory), ["id", "text", "label"], map(read_row, paths), has_columns=False)
