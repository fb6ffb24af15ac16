"""Sweeps: each file has a `get_config` for `experiments.sweep`."""
