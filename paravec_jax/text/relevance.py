"""How well each word separates the classes."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from paravec_jax.text.corpus import Corpus

_PSEUDOCOUNT = 2.0  # occurrences of each word, distributed over the classes as all words are


def count_by_class(bags: Corpus, targets: sparse.csr_array, size: int) -> sparse.coo_array:
    """How many texts of each class have each of `size` ids. `targets` has a row for each text."""
    counts, start = sparse.csr_array((targets.shape[1], size), dtype=np.float64), 0
    for block in bags.iterate_blocks(2**24):
        entries = np.ones(len(block.ids), np.float32), block.ids, block.offsets.astype(np.int32)
        classes = sparse.csr_array(targets[start : start + len(block)].T)
        counts += classes @ sparse.csr_array(entries, (len(block), size))
        start += len(block)
    return counts.tocoo()


def compute_log_count_ratios(counts: sparse.coo_array) -> NDArray[np.float64]:
    """Each word's largest log count ratio for a class against the rest, from `count_by_class`.

    The ratio is the feature of NB-SVM (Wang and Manning 2012), extended to many classes.
    """
    word_totals = counts.sum(axis=0, dtype=np.float64)[counts.col]
    class_totals = counts.sum(axis=1, dtype=np.float64) + 1
    class_fractions = (class_totals / class_totals.sum())[counts.row]
    inside = counts.data / class_fractions + _PSEUDOCOUNT
    outside = (word_totals - counts.data) / (1 - class_fractions) + _PSEUDOCOUNT
    ratios = np.zeros(counts.shape[1])
    np.maximum.at(ratios, counts.col, np.log(inside / outside))
    return ratios
