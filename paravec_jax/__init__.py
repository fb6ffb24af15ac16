"""Paragraph Vectors and Deep Averaging Networks in JAX."""

import importlib
from typing import TYPE_CHECKING

from paravec_jax.errors import ParavecError

if TYPE_CHECKING:
    from paravec_jax.estimators.converting import from_gensim
    from paravec_jax.estimators.dan_classifier import DANClassifier
    from paravec_jax.estimators.dan_encoder import DANEncoder
    from paravec_jax.estimators.loading import load
    from paravec_jax.estimators.paragraph_vectors import ParagraphVectors
    from paravec_jax.export.writing import write_vectors

__version__ = "0.2.0"

__all__ = [
    "DANClassifier",
    "DANEncoder",
    "ParagraphVectors",
    "ParavecError",
    "from_gensim",
    "load",
    "write_vectors",
]

# Imported on first use, so that a program pays only for the libraries that it needs.
_MODULE_BY_NAME = {
    "DANClassifier": "estimators.dan_classifier",
    "DANEncoder": "estimators.dan_encoder",
    "ParagraphVectors": "estimators.paragraph_vectors",
    "from_gensim": "estimators.converting",
    "load": "estimators.loading",
    "write_vectors": "export.writing",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        module = importlib.import_module(f"{__name__}.{_MODULE_BY_NAME[name]}")
    except AttributeError as error:  # `from paravec_jax import` would hide it as a missing name
        raise ImportError(f"A library that {name} needs failed to import: {error}") from error
    return getattr(module, name)
