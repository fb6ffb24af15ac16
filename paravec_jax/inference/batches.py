"""Runs a compiled function of whole documents over a corpus."""

import collections
import operator
from collections.abc import Callable, Iterator
from typing import Self

import jax
import numpy as np
from jaxtyping import PyTree

from paravec_jax.batching.segments import SegmentedCorpus
from paravec_jax.models.segments import Segments
from paravec_jax.runtime import devices
from paravec_jax.runtime.compilation import jit_cached, to_abstract
from paravec_jax.runtime.memory import check_memory, translate_memory_errors

_ACCELERATOR_QUEUE_LENGTH = 4  # a CPU would run queued batches at once, on threads of its own
_REMEDY = "Split the longest texts, or lower dim or max_vocabulary."


def put_on_device(tree: PyTree) -> PyTree:
    """`tree` on the first device."""
    return jax.device_put(tree, jax.local_devices()[0])


class InferenceView:
    """Gives a tree of arrays to the inference device without a copy, and keeps the last result."""

    def __init__(self) -> None:
        self._last: tuple[list[jax.Array], PyTree] = [], None

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()

    def __call__(self, tree: PyTree) -> PyTree:
        (sources, view), leaves = self._last, jax.tree.leaves(tree)
        if len(leaves) != len(sources) or any(map(operator.is_not, leaves, sources)):
            device = devices.get_inference_device()
            view = jax.tree.map(np.asarray, tree) if device.platform == "cpu" else tree
            self._last = _, view = leaves, jax.device_put(view, device)
        return view


def compile_for_batches(
    function: Callable[..., PyTree],
    arrays: PyTree,
    segment_count: int,
    length: int,
    context_size: int = 0,
) -> None:
    """Compiles `function(arrays, segments)` from the shapes of `arrays`."""
    indices = np.zeros(segment_count, np.int32)
    token_ids = np.zeros((segment_count, length + context_size), np.int32)
    segments = Segments._make(
        [indices, indices, token_ids, np.zeros((segment_count, length), np.float32)]
    )
    jit_cached(function).compile(to_abstract(arrays, devices.get_inference_device()), segments)


def map_document_batches(
    function: Callable[..., PyTree],
    arrays: PyTree,
    segmented: SegmentedCorpus,
    segment_count: int,
    document_count: int,
) -> Iterator[tuple[slice, PyTree]]:
    """For each batch, its slice of the documents and `function(arrays, segments)` on the host."""
    program, pending = jit_cached(function), collections.deque[tuple[slice, PyTree]]()
    queue_length = _ACCELERATOR_QUEUE_LENGTH if devices.is_accelerator() else 0
    with translate_memory_errors("Inference", _REMEDY):
        for documents, segments in segmented.iterate_document_batches(
            segment_count, document_count
        ):
            if len(segments.weights) > 16 * segment_count:  # a long text, of unbounded memory
                check_memory("Inference", _REMEDY, device_bytes=program.compile(arrays, segments))
            pending.append((documents, program(arrays, segments)))
            if len(pending) > queue_length:
                documents, result = pending.popleft()
                yield documents, jax.tree.map(np.asarray, result)
        yield from ((documents, jax.tree.map(np.asarray, result)) for documents, result in pending)
