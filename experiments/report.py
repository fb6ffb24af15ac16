"""Writes the tables, the figure and the CSV files of a sweep's directory.

    python -m experiments.report --workdir=runs/window
    python -m experiments.report --runs=runs --page=docs/results.md

The second form rewrites a page: between `<!-- table NAME -->` or `<!-- plot NAME -->` and
`<!-- end -->`, it inserts the report of the sweep in `runs/NAME`.
"""

import json
import re
import shlex
import sys
from pathlib import Path

from absl import app, flags

import experiments.extra  # noqa: F401
from experiments import plots, tables
from experiments.summary import TUNING_DIRECTORY_NAME, Summary
from paravec_jax.errors import ParavecError
from paravec_jax.storage.files import write_atomically

_BLOCK = re.compile(r"(<!-- (table|plot) (\w+) -->\n).*?(<!-- end -->)", re.S)
_LEGEND = (
    "A cell is a mean over seeds ± the half-width of its 95% interval. Differences are paired by "
    'seed, and "no difference" means that the interval includes 0.'
)


def _describe_command(summary: Summary, workdir: Path) -> str:
    paths = [
        *workdir.glob("*/result.json"),
        *workdir.glob(f"{TUNING_DIRECTORY_NAME}/*/result.json"),
    ]
    seconds = sum(json.loads(path.read_text())["seconds"] for path in paths)
    machines = {json.loads(p.with_name("versions.json").read_text())["hardware"] for p in paths}
    command = shlex.join([*summary.flags, f"--workdir=runs/{workdir.resolve().name}"])
    cost = f": {len(paths)} trials, {seconds / 60:.1f} minutes on {', '.join(sorted(machines))}."
    return f"`python -m experiments.sweep {command}`{cost if paths else ''}"


def write_report(workdir: Path) -> str:
    """Writes `report.md`, `plot.png` and the CSV files into `workdir`, and returns the tables."""
    summary = Summary.read(workdir)
    tables.write_csv_files(summary, workdir)
    plots.write_plot(summary, workdir / "plot.png")
    text = tables.format_tables(summary)
    parts = text, _LEGEND, "![plot](plot.png)", _describe_command(summary, workdir)
    with write_atomically(workdir / "report.md") as new_path:
        new_path.write_text("\n\n".join(parts) + "\n", "utf-8")
    return text


def rebuild_page(page_path: Path, runs_directory: Path) -> None:
    """Blocks whose sweep is not in `runs_directory` are left unchanged."""

    def replace_block(block: re.Match[str]) -> str:
        opening, kind, name, closing = block.groups()
        workdir = runs_directory / name
        if not (workdir / "sweep.json").exists():
            print(f"There is no sweep in {workdir}, so its block is unchanged.", file=sys.stderr)
            return block[0]
        summary = Summary.read(workdir)
        parts = [tables.format_tables(summary)]
        if kind == "plot":
            (page_path.parent / "figures").mkdir(exist_ok=True)
            plots.write_plot(summary, page_path.parent / "figures" / f"{name}.png")
            parts.append(f"![{name}](figures/{name}.png)")
        return opening + "\n\n".join([*parts, _describe_command(summary, workdir)]) + f"\n{closing}"

    with write_atomically(page_path) as new_path:
        new_path.write_text(_BLOCK.sub(replace_block, page_path.read_text("utf-8")), "utf-8")


def main(argv: list[str]) -> None:
    values = flags.FLAGS
    if argv[1:] or (values.workdir and (values["runs"].present or values["page"].present)):
        raise app.UsageError("Give either --workdir=DIRECTORY, or --runs and --page.")
    try:
        if values.workdir:
            print(write_report(Path(values.workdir)))
        elif Path(values.page).is_file():
            rebuild_page(Path(values.page), Path(values.runs))
        else:
            raise ParavecError(
                f"The page {values.page} does not exist. Give --page, or the --workdir of a sweep."
            )
    except (ParavecError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    flags.DEFINE_string("workdir", None, "The directory of a sweep, which gets the report.")
    flags.DEFINE_string("runs", "runs", "The directory that holds the sweeps of --page.")
    flags.DEFINE_string("page", "docs/results.md", "The page to rewrite, without --workdir.")
    app.run(main)
