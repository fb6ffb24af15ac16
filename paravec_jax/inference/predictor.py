"""A trained Deep Averaging Network, frozen, as a function of documents."""

import dataclasses
from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import Array, PyTree
from numpy.typing import NDArray

from paravec_jax.batching.segments import SegmentedCorpus
from paravec_jax.inference.batches import (
    InferenceView,
    compile_for_batches,
    map_document_batches,
    put_on_device,
)
from paravec_jax.models.dan import DAN
from paravec_jax.models.segments import Segments
from paravec_jax.runtime import devices
from paravec_jax.sparse.backend import Backend, choose_backend, use_backend
from paravec_jax.sparse.products import Params
from paravec_jax.text.corpus import Corpus

_MAX_BATCH_SCORES, _MAX_ACCELERATOR_BATCH_SCORES = 2**19, 2**23  # texts times classes


@dataclasses.dataclass(frozen=True)
class _PredictionProgram:
    model: DAN
    text_count: int
    segment_count: int
    backend: Backend

    def __call__(self, params: Params, segments: Segments) -> tuple[Array, Array]:
        with jax.default_matmul_precision("highest"), use_backend(self.backend):
            return self.model(params, segments, self.text_count)


def get_batch_size(model: DAN) -> int:
    """The most texts in a batch."""
    if devices.is_accelerator():
        return min(2048, _MAX_ACCELERATOR_BATCH_SCORES // model.class_count)
    return min(256, max(32, _MAX_BATCH_SCORES // model.class_count))


def _make_program(model: DAN, is_single_text: bool) -> _PredictionProgram:
    text_count = 1 if is_single_text else get_batch_size(model)
    segment_count = max(16, text_count * (4 if devices.is_accelerator() else 2))
    return _PredictionProgram(model, text_count, segment_count, choose_backend())


def compile_predictor(model: DAN, params: PyTree, segment_length: int) -> None:
    """Compiles the prediction of many texts, from the shapes of `params`."""
    program = _make_program(model, is_single_text=False)
    compile_for_batches(program, params, program.segment_count, segment_length)


@dataclasses.dataclass(eq=False)
class Predictor:
    """Cuts documents into segments of one length, and runs the network on them."""

    model: DAN
    params: Params
    word_weights: NDArray[np.float32]
    segment_length: int

    def __post_init__(self) -> None:
        self.params, self._view = put_on_device(self.params), InferenceView()

    def iterate_batches(self, corpus: Corpus) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """For batches of bounded size: the documents' slice, last hidden layer and class scores."""
        program = _make_program(self.model, is_single_text=len(corpus) == 1)
        segmented = SegmentedCorpus(corpus, self.segment_length, self.word_weights)
        for documents, (hidden, scores) in map_document_batches(
            program, self._view(self.params), segmented, program.segment_count, program.text_count
        ):
            count = documents.stop - documents.start
            yield documents, hidden[:count], scores[:count]
