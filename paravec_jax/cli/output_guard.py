"""Keeps a command's outputs from replacing its data, its flag files or its model."""

import contextlib
import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from absl import flags

from paravec_jax.errors import ParavecError

_FLAG_FILE = re.compile(r"--?flagfile(?:=(.*))?")
_MODEL_FILE_PATTERNS = ("model.json", "data-*", ".paravec*")


class CommandFlags(flags.FlagValues):
    """Flag values that record the files from which `--flagfile` read them."""

    def __init__(self) -> None:
        super().__init__()
        self.__dict__["flag_files"] = []  # absl reserves attribute assignment for flags

    def _record_flag_files(self, arguments: Sequence[str]) -> None:
        for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
            if match := _FLAG_FILE.fullmatch(argument.strip()):
                path = Path((match[1] or following).strip()).expanduser()
                if path not in self.flag_files and path.is_file():
                    self.flag_files.append(path)
                    self._record_flag_files(path.read_text(errors="replace").splitlines())

    def read_flags_from_files(self, argv: Sequence[str], force_gnu: bool = True) -> list[str]:
        self._record_flag_files(argv)
        return super().read_flags_from_files(argv, force_gnu)


def _is_in(output: Path, protected: Path) -> bool:
    """Whether `output` is `protected` or one of its files, under any of their names."""
    if protected.is_dir():
        walk = protected.walk(follow_symlinks=True)
        return any(_is_in(output, parent / name) for parent, _, names in walk for name in names)
    return protected.exists() and output.samefile(protected)


def _is_standard_input(output: Path) -> bool:
    with contextlib.suppress(OSError, ValueError):  # it can be closed, or have no descriptor
        return os.path.samestat(output.stat(), os.fstat(sys.stdin.fileno()))
    return False


def check_outputs(values: flags.FlagValues, outputs: Iterable[Path], model_directory: str) -> None:
    """Raises if writing `outputs` would replace a file that the command reads."""
    inputs = [(path, "a --flagfile") for path in getattr(values, "flag_files", ())]
    inputs += [(Path(values.data), "--data")] if values.data else []
    for pattern in _MODEL_FILE_PATTERNS:
        inputs += [(path, "a file of the model") for path in Path(model_directory).glob(pattern)]
    for output in filter(Path.exists, outputs):
        roles = [role for path, role in inputs if _is_in(output, path)]
        roles += ["--data"] if values.data == "-" and _is_standard_input(output) else []
        if roles:
            raise ParavecError(
                f"--out {values.out} would replace {output}, which is {roles[0]}. Choose another."
            )
