"""Each file has a `get_config`, for `experiments.run` or, under `sweeps`, `experiments.sweep`."""
