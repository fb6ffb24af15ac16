"""What inference minimizes for each document: its loss plus `precision * |p - mean| ** 2 / 2`."""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from paravec_jax.inference.prior import Prior
from paravec_jax.losses.paragraph import ParagraphBatch, compute_segment_losses, get_targets
from paravec_jax.models.base import Model
from paravec_jax.objectives.base import LogitObjective, Logits, Objective, Targets
from paravec_jax.runtime import devices
from paravec_jax.sparse.indexing import gather_by_index, sum_by_index
from paravec_jax.sparse.products import Params

# Elements of h that are computed at a time. A CPU keeps them cached.
_CPU_CHUNK_ELEMENTS, _ACCELERATOR_CHUNK_ELEMENTS = 2**17, 2**24
_MIN_RELATIVE_CURVATURE = 1e-4  # bounds the preconditioner where there is no prior


def is_linear(model: Model, objective: Objective) -> bool:
    """Whether the logits are affine in the paragraph vector, and the loss is convex in them."""
    has_logits = isinstance(objective, LogitObjective) and not objective.is_spherical
    return has_logits and model.paragraph_coefficient is not None


@dataclasses.dataclass(frozen=True)
class Problem:
    """`document_count` whole documents, which `batch` indexes from 0.

    The unknowns are the offsets of their paragraph vectors from the prior's mean.
    """

    model: Model
    objective: Objective
    params: Params
    batch: ParagraphBatch
    document_count: int
    prior: Prior

    @property
    def targets(self) -> Targets:
        return get_targets(self.model, self.batch)

    @property
    def zero_offsets(self) -> Float[Array, "docs d"]:
        return jnp.zeros((self.document_count, self.model.dim))

    def gather_by_segment(self, values: Float[Array, "docs *d"]) -> Float[Array, "t *d"]:
        """Gives each segment its document's value."""
        return gather_by_index(values, self.batch.segments.document_indices)

    def sum_by_document(self, values: Float[Array, "t *d"]) -> Float[Array, "docs *d"]:
        """Sums over each document's segments."""
        return sum_by_index(values, self.batch.segments.document_indices, self.document_count)

    def count_words(self) -> Float[Array, "docs 1"]:
        """The weighted number of words in each document."""
        return self.sum_by_document(jnp.sum(self.batch.segments.weights, axis=1, keepdims=True))

    def estimate_curvatures(self) -> Float[Array, "docs d"]:
        """The eigenvalues of each document's typical Hessian, in the prior's basis."""
        curvatures = self.count_words() * self.prior.curvatures[None] + self.prior.precision
        return jnp.maximum(curvatures, _MIN_RELATIVE_CURVATURE * curvatures.mean(1, keepdims=True))

    def project_to_sphere(self, offsets: Float[Array, "docs d"]) -> Float[Array, "docs d"]:
        """Where only a paragraph vector's direction counts, it is held at the mean's norm."""
        if not (self.objective.is_spherical and self.model.is_bag):
            return offsets
        mean = self.prior.mean[None]
        growth = jnp.sum(offsets * (2 * mean + offsets), axis=1, keepdims=True) / jnp.sum(mean**2)
        return offsets + jnp.expm1(-jnp.log1p(growth) / 2) * (mean + offsets)  # 0 stays exactly 0

    def _map_chunks(
        self, function: Callable[[Array, ParagraphBatch], PyTree], offsets: Array
    ) -> PyTree:
        """`function(paragraphs, batch)`, on as many segments at a time as keep h small."""

        def apply(chunk: PyTree) -> PyTree:
            return function(chunk[0], self.batch._replace(segments=chunk[1]))

        paragraphs = self.prior.mean[None] + self.gather_by_segment(offsets)
        segments = self.batch.segments
        inputs = jax.eval_shape(lambda: self.model(self.params, paragraphs, segments.token_ids))
        limit = _ACCELERATOR_CHUNK_ELEMENTS if devices.is_accelerator() else _CPU_CHUNK_ELEMENTS
        capacity = limit // sum(block.size // len(block) for block in inputs)
        size = math.gcd(len(paragraphs), 1 << (capacity // 2).bit_length())
        if size == len(paragraphs):
            return apply((paragraphs, segments))
        chunks = jax.tree.map(lambda x: x.reshape(-1, size, *x.shape[1:]), (paragraphs, segments))
        results = jax.lax.map(jax.checkpoint(apply), chunks)
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), results)

    def linearize(self) -> tuple[Logits, Callable[[Array], Logits], Callable[[Logits], Array]]:
        """If `is_linear`: the logits at the mean, their change for segments' offsets, and their
        loss.

        The context's term is computed once, and a change costs one product at the width of p.
        """
        model, objective, params, targets = self.model, self.objective, self.params, self.targets
        assert isinstance(objective, LogitObjective)

        def compute_logits(paragraphs: Array, batch: ParagraphBatch) -> Logits:
            inputs = model(params, paragraphs, batch.segments.token_ids)
            return objective.compute_logits(params, inputs, get_targets(model, batch))

        logits = self._map_chunks(compute_logits, self.zero_offsets)
        unbiased = {name: value for name, value in params.items() if name != "bias"}

        def compute_change(offsets: Float[Array, "t d"]) -> Logits:
            inputs = ((model.paragraph_coefficient or 0) * offsets,)
            changes = objective.compute_logits(unbiased, inputs, targets)
            return tuple(
                jnp.broadcast_to(dz, z.shape) for dz, z in zip(changes, logits, strict=True)
            )

        return (
            logits,
            compute_change,
            lambda z: objective.compute_logit_loss(params, z, targets).sum(),
        )

    def compute_text_loss(self, offsets: Float[Array, "docs d"]) -> Float[Array, ""]:
        """The loss of all the documents, without the prior."""

        def compute_losses(paragraphs: Array, batch: ParagraphBatch) -> Array:
            return compute_segment_losses(
                self.model, self.objective, self.params, paragraphs, batch
            )

        return self._map_chunks(compute_losses, offsets).sum()

    def make_total_loss(self) -> Callable[[Float[Array, "docs d"]], Float[Array, ""]]:
        """The loss of all the documents with the prior, as a function to evaluate many times."""
        compute_text_loss: Callable[[Array], Array] = self.compute_text_loss
        if is_linear(self.model, self.objective) and not self.model.is_bag:
            logits, compute_change, compute_loss = self.linearize()

            def compute_text_loss(offsets: Array) -> Array:
                return compute_loss(
                    jax.tree.map(jnp.add, logits, compute_change(self.gather_by_segment(offsets)))
                )

        return lambda offsets: (
            compute_text_loss(offsets) + self.prior.precision * jnp.sum(offsets**2) / 2
        )
