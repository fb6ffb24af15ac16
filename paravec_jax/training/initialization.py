"""The initial parameters of a run: random ones, of which some rows are then replaced."""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree
from numpy.typing import NDArray

from paravec_jax.losses.paragraph import init_trained_params
from paravec_jax.models.base import Model, init_table
from paravec_jax.models.dan import DAN
from paravec_jax.objectives.base import Objective
from paravec_jax.sparse.products import Params

_SMALL_ROW_NORM = 0.01  # from small rows, the strongest patterns grow first


class Rows(NamedTuple):
    """Values for some rows of a table."""

    indices: NDArray[np.int32]
    values: NDArray[np.float32]

    def to_table(self, row_count: int) -> NDArray[np.float32]:
        """A table that is zero in all other rows."""
        table = np.zeros((row_count, self.values.shape[1]), np.float32)
        table[self.indices] = self.values
        return table

    def scale_to_unit_norm(self, center: bool) -> "Rows":
        """The rows at a mean norm of 1, after subtracting their mean if `center`."""
        values = self.values - center * self.values.mean(axis=0)
        return self._replace(values=values / max(np.linalg.norm(values, axis=1).mean(), 1e-30))


def _replace_rows(params: Params, replacements: dict[str, Rows | Array]) -> Params:
    return params | {
        name: params[name].at[new.indices].set(new.values) if isinstance(new, Rows) else new
        for name, new in replacements.items()
    }


@dataclasses.dataclass(frozen=True)
class ParagraphInitializer:
    """Its arrays are the words' weighted counts, and replacements by table."""

    model: Model
    objective: Objective
    document_count: int
    has_skip_gram: bool
    has_small_rows: bool

    def __call__(self, key: PRNGKeyArray, arrays: PyTree) -> Params:
        counts, replacements = arrays
        params = init_trained_params(key, self.model, self.objective, counts, self.document_count)
        if self.has_skip_gram:
            norm = 1.0 if self.objective.is_spherical else None
            params["words"] = init_table(
                jax.random.fold_in(key, 3), len(counts), self.model.dim, norm
            )
        if self.has_small_rows and not self.objective.is_spherical:
            scale = _SMALL_ROW_NORM * (3 * self.model.dim) ** 0.5  # relative to `init_table`'s rows
            params |= {
                name: scale * params[name] for name in ("paragraphs", "words") if name in params
            }
        return _replace_rows(params, replacements)


@dataclasses.dataclass(frozen=True)
class DANInitializer:
    """Its arrays are the class scores' bias or None, and replacements by table."""

    model: DAN
    vocabulary_size: int
    trains_embeddings: bool

    def __call__(self, key: PRNGKeyArray, arrays: PyTree) -> Params:
        bias, replacements = arrays
        params = _replace_rows(self.model.init(key, self.vocabulary_size), replacements)
        if bias is not None:
            params["layers"]["scores"]["bias"] = bias
        return params if self.trains_embeddings else {"layers": params["layers"]}
