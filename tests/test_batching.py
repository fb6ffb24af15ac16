import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from paravec_jax.batching import paragraph_loader
from paravec_jax.batching.labelled_loader import LabelledLoader
from paravec_jax.batching.paragraph_loader import BatchShape, ParagraphLoader, count_path_tails
from paravec_jax.batching.segments import EMPTY, SegmentedCorpus
from paravec_jax.functional import DBOW, PAD, Corpus, HierarchicalSoftmax, NegativeSampling
from paravec_jax.text.corpus import compute_offsets


def make_distinct_tokens(lengths):
    """A corpus in which each token has its own id, in segments of 4."""
    corpus = Corpus(np.arange(sum(lengths), dtype=np.int32), compute_offsets(lengths))
    return SegmentedCorpus(corpus, 4, np.ones(sum(lengths), np.float32))


@pytest.mark.parametrize("window", [16, 1000])
def test_epoch_has_each_segment_once_and_each_document_in_one_worker(window, monkeypatch):
    monkeypatch.setattr(paragraph_loader, "_SHUFFLE_WINDOW", window)
    monkeypatch.setattr(paragraph_loader, "_SHUFFLE_RUN", 3)
    lengths = np.random.default_rng(0).integers(0, 20, 50)
    segmented = make_distinct_tokens(lengths)
    documents = np.repeat(np.arange(50), lengths)
    orders = []
    loader = ParagraphLoader(
        segmented, np.ones(2) / 2, BatchShape(8, 4, 3), seed=0, worker_count=3, sorts_documents=True
    )
    for epoch in range(2):
        seen, rows = [], set()
        for worker in range(3):
            (((segments, *_), _),) = loader.load_steps(
                worker, epoch, np.append(np.arange(loader.steps_per_epoch), EMPTY)
            )
            is_used = segments.weights > 0
            seen += segments.token_ids[is_used].tolist()
            indices = np.broadcast_to(segments.document_indices[..., None], is_used.shape)[is_used]
            rows |= {
                (worker, *pair)
                for pair in zip(indices, documents[segments.token_ids[is_used]], strict=True)
            }
        assert sorted(seen) == segmented.corpus.ids.tolist() != seen
        assert len(rows) == len({row[:2] for row in rows}) == np.count_nonzero(lengths)
        orders.append(seen)
    assert orders[0] != orders[1]


@pytest.mark.parametrize(
    ("document_count", "batch_size", "is_format_1", "expected"),
    [
        (10**3, 4096, False, 256),
        (10**5, 4096, False, 128),
        (10**5, 8192, False, 256),
        (10**5, 4096, True, 256),
    ],
)
def test_only_a_new_run_of_many_steps_halves_the_noise(
    document_count, batch_size, is_format_1, expected
):
    arguments = DBOW(16), NegativeSampling(), 10**4, batch_size, is_format_1
    shape = paragraph_loader.choose_batch_shape(np.full(document_count, 100), *arguments)
    assert shape.noise_sample_count == expected


def make_labelled_loader(lengths, batch_size):
    """Text i has the label i."""
    targets = sparse.eye_array(len(lengths), format="csr")
    return LabelledLoader(
        make_distinct_tokens(lengths), targets, np.ones(len(lengths)), batch_size=batch_size, seed=0
    )


@given(
    st.lists(st.integers(0, 9) | st.integers(0, 900), min_size=1, max_size=30), st.integers(1, 5)
)
def test_labelled_epoch_has_each_text_whole_with_its_label(lengths, batch_size):
    actual, offsets = {}, compute_offsets(lengths)
    for segments, _, label_ids, weights in make_labelled_loader(
        lengths, batch_size
    ).iterate_batches(1):
        for index in np.flatnonzero(weights):
            tokens = segments.token_ids[segments.document_indices == index]
            assert label_ids[index, 0] not in actual
            actual[label_ids[index, 0]] = tokens[tokens != PAD].tolist()
    assert actual == {i: list(range(offsets[i], offsets[i + 1])) for i in range(len(lengths))}


def test_long_text_enlarges_only_its_own_step():
    batches = make_labelled_loader([8] * 999 + [10**5], 10).iterate_batches(1)
    *others, largest = sorted(len(batch.segments.weights) for batch in batches)
    assert largest >= 10**5 / 4 and len(others) == 99 and max(others) < 3 * 20


def test_packing_capacity_holds_a_batch_with_unusually_long_paths():
    counts = np.array([10**6, 10**6, *[1] * 4096])
    paths = HierarchicalSoftmax().make_constants(counts, None)["paths"]
    ids = np.append(np.zeros(32 * 9999, np.int32), np.arange(2, 34, dtype=np.int32))
    segmented = SegmentedCorpus(
        Corpus(ids, np.array([0, len(ids)])), 32, np.ones(len(counts), np.float32)
    )
    loader = ParagraphLoader(
        segmented,
        counts / counts.sum(),
        BatchShape(4, 32, 1),
        seed=0,
        path_tails=count_path_tails(segmented, paths, 4),
    )
    capacities = set()
    for batch in loader.iterate_batches(1):
        nodes = paths.take(batch.segments.token_ids, axis=0, mode="clip") >> 1
        assert np.sum((nodes >= 4) & (nodes < len(paths))) <= batch.packing.capacity
        capacities.add(batch.packing.capacity)
    assert len(capacities) == 2
