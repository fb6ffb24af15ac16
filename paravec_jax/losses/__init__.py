"""The losses that join a model to an objective."""
