"""What a job may use."""

import dataclasses
from pathlib import Path

from paravec_jax.runtime.processes import ProcessGroup


@dataclasses.dataclass(frozen=True)
class Resources:
    """The default is one thread of one process."""

    thread_count: int = 1
    device_count: int | None = None  # in each process; None chooses by the size of the job
    processes: ProcessGroup = dataclasses.field(default_factory=ProcessGroup)
    directory: Path | None = None  # for arrays too large for memory; None is the temporary one
    has_one_worker: bool = False  # whether all steps must update one copy of the model
