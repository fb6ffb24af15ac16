"""Runs one experiment, and prints its result as JSON.

python -m experiments.run --config=configs/imdb_pv.py --config.model.window=8 --workdir=runs/imdb
"""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

import experiments.extra  # noqa: F401
from experiments import runs
from experiments.launch import launch_command
from paravec_jax.cli import cluster

if TYPE_CHECKING:
    from ml_collections import ConfigDict


def main(config: "ConfigDict", workdir: Path, data_dir: str | None) -> None:
    with cluster.initialize_distributed(flags.FLAGS, config.model.distributed) as distributed:
        config.model.distributed = distributed
        if result := runs.run_experiment(config, workdir, data_dir):
            print(json.dumps(result))


if __name__ == "__main__":
    cluster.define_cluster_flags(flags.FLAGS)
    launch_command(main)
