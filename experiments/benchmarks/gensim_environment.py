"""gensim has no build for this Python version, so it runs in an environment of its own."""

import os
import pickle
import subprocess
import tempfile
from pathlib import Path
from typing import Any

_REPOSITORY_ROOT = Path(__file__).parents[2]
_SETUP_COMMAND = "python3.13 -m venv .venv-gensim && .venv-gensim/bin/pip install gensim joblib"


def find_gensim_python() -> Path:
    """The interpreter that `PARAVEC_GENSIM_PYTHON` names, or else that of `.venv-gensim`."""
    default = _REPOSITORY_ROOT / ".venv-gensim" / "bin" / "python"
    python = Path(os.environ.get("PARAVEC_GENSIM_PYTHON") or default).absolute()
    if not python.is_file():
        raise FileNotFoundError(
            f"{python} does not exist. Create gensim's environment with: {_SETUP_COMMAND}"
        )
    return python


def run_gensim_command(*arguments: str | Path) -> None:
    """Runs `gensim_side` as a command. Paths must be absolute."""
    command = [find_gensim_python(), "-m", f"{__package__}.gensim_side"]
    subprocess.run([*map(str, command), *arguments], check=True, cwd=_REPOSITORY_ROOT)


def call_gensim(function_name: str, *args: object, **kwargs: object) -> Any:
    """Calls a function of `gensim_side` in a new process, with built-in values and arrays."""
    with tempfile.TemporaryDirectory() as directory:
        request_path, response_path = Path(directory, "request"), Path(directory, "response")
        request_path.write_bytes(pickle.dumps((function_name, args, kwargs)))
        run_gensim_command("call", request_path, response_path)
        return pickle.loads(response_path.read_bytes())
