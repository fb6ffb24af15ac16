"""The research bench: runs, sweeps, reports and benchmarks."""
