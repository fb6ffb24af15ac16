"""Named arrays as an orbax checkpoint: training states, and the small arrays of format 1."""

import contextlib
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp
from numpy.typing import NDArray

from paravec_jax.errors import ParavecError

_OCDBT_MANIFEST_NAME = "manifest.ocdbt"


def _make_checkpointer() -> ocp.Checkpointer:
    """A checkpointer for this process alone. The v1 API always waits for the other processes."""
    index = jax.process_index()
    options = ocp.options.MultiprocessingOptions(index, {index})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=options)
    return ocp.Checkpointer(handler, multiprocessing_options=options)


def _is_safe_for_orbax(path: Path) -> bool:
    """orbax expands glob characters in a path, and interprets backslashes and URL schemes."""
    return re.fullmatch(r"([A-Z]:)?[\w./ -]+", path.as_posix()) is not None


@contextlib.contextmanager
def _link_in_temporary_directory(paths: Iterable[Path]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name, path in {path.name: path for path in paths}.items():
            Path(temporary_directory, name).symlink_to(path)
        yield Path(temporary_directory)


def write_arrays(directory: Path, arrays: Mapping[str, NDArray[np.generic]]) -> None:
    """Creates `directory`, which is an absolute path."""
    with contextlib.ExitStack() as stack:
        if not _is_safe_for_orbax(directory):
            links = stack.enter_context(_link_in_temporary_directory([directory.parent]))
            directory = links / directory.parent.name / directory.name
        _make_checkpointer().save(directory, dict(arrays))
        (directory / "commit_success.txt").write_text("committed")  # orbax wrote the path there


def read_arrays(
    directory: Path, templates: Mapping[str, NDArray[np.generic]]
) -> dict[str, NDArray[np.generic]]:
    """The arrays that `templates` names, from the absolute path `directory`."""
    paths, is_merged = list(directory.iterdir()), (directory / _OCDBT_MANIFEST_NAME).exists()
    if not is_merged:  # release 0.1.0 left only the process's own store in a path with brackets
        if not (directory / "ocdbt.process_0" / _OCDBT_MANIFEST_NAME).exists():
            raise ParavecError(
                f"{directory} holds no arrays. Release 0.1.0 wrote them to the path with each "
                "backslash read as a separator: copy its ocdbt.process_0 directory here."
            )
        paths += (directory / "ocdbt.process_0").iterdir()
    with contextlib.ExitStack() as stack:
        if not (is_merged and _is_safe_for_orbax(directory)):
            directory = stack.enter_context(_link_in_temporary_directory(paths))
        arguments = ocp.args.PyTreeRestore(
            dict(templates),
            restore_args=ocp.checkpoint_utils.construct_restore_args(dict(templates)),
            partial_restore=True,
        )
        return dict(_make_checkpointer().restore(directory, args=arguments))
