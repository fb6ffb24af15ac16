"""The files in a run's directory. `result.json` is written last, and marks a finished run."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from paravec_jax.export.cells import escape_cell
from paravec_jax.storage.files import write_atomically

type Result = dict[str, float]


def write_json(path: Path, value: object) -> None:
    """Writes `value` atomically."""
    with write_atomically(path) as new_path:
        new_path.write_text(json.dumps(value, indent=1, default=str) + "\n")


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    """Writes `rows` atomically, with strings escaped for spreadsheets."""
    with (
        write_atomically(path) as new_path,
        new_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerows(
            [escape_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
        )


def read_result(directory: Path) -> Result | None:
    """The scores, or None if the run has not finished."""
    path = directory / "result.json"
    return dict(json.loads(path.read_text())) if path.exists() else None


def write_metrics(directory: Path, history: Sequence[Mapping[str, float]], result: Result) -> None:
    """Each epoch's losses and then the scores, as JSON lines and for TensorBoard."""
    from tensorboardX import SummaryWriter

    lines = [*enumerate(history, 1), (len(history), result)]
    text = "".join(json.dumps({"epoch": epoch, **values}) + "\n" for epoch, values in lines)
    (directory / "metrics.jsonl").write_text(text)
    with SummaryWriter(str(directory)) as writer:
        for epoch, values in lines:
            for name, value in values.items():
                writer.add_scalar(name, value, epoch)


def read_history(directory: Path) -> list[dict[str, float]]:
    """Each epoch's losses, from a finished run."""
    lines = map(json.loads, (directory / "metrics.jsonl").read_text().splitlines()[:-1])
    return [{name: value for name, value in line.items() if name != "epoch"} for line in lines]
