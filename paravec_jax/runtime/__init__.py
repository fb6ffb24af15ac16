"""Threads, processes, compilation and arrays on disk."""
