"""The kernels. Each is compiled for one chunk width, and takes a wider row chunk by chunk.

`kernel(frame, thread_index, thread_count)` runs one shard of a call. No two shards write the
same memory, so the result does not depend on scheduling.
"""

import math

from numba import float32, uint32

from paravec_jax.runtime.native import njit
from paravec_jax.sparse.cpu.ffi import Kernel, get_floats, get_ints, get_operand_count, get_size
from paravec_jax.sparse.cpu.intrinsics import add_scaled, inner, load, prefetch, store, zeros

_PREFETCH_DISTANCE = 8  # how many entries before its use a narrow row is prefetched
_STREAMING_WIDTH = 256  # floats in a chunk that the hardware prefetches
_MIN_RMS = float32(1e-15)  # so that it can be divided by


@njit()
def _split_range(count: int, thread_index: int, thread_count: int) -> tuple[int, int]:
    return count * thread_index // thread_count, count * (thread_index + 1) // thread_count


@njit()
def _get_shard_bounds(
    item_count: int, width: int, chunk: int, thread_index: int, thread_count: int
) -> tuple[int, int, int, int]:
    """A shard's range of inputs and of columns. Wide rows split by column, to stay cached."""
    if width // chunk >= thread_count:
        first, last = _split_range(width // chunk, thread_index, thread_count)
        return 0, item_count, first * chunk, last * chunk
    first, last = _split_range(item_count, thread_index, thread_count)
    return first, last, 0, width


def make_dot(chunk: int) -> Kernel:
    """(table, ids, x) -> z, where z[:, b, l], over the threads, sums to table[ids[b, l]] . x[b]."""

    def kernel(frame: int, thread_index: int, thread_count: int) -> None:
        table = get_floats(frame, 0)
        ids = get_ints(frame, 1)
        x = get_floats(frame, 2)
        z = get_floats(frame, 3)
        row_count, width = get_size(frame, 0, 0), get_size(frame, 0, 1)
        batch, length = get_size(frame, 1, 0), get_size(frame, 1, 1)
        first, last, left, right = _get_shard_bounds(
            batch, width, chunk, thread_index, thread_count
        )
        offset = thread_index * batch * length
        distance = length if _PREFETCH_DISTANCE < length <= 32 else _PREFETCH_DISTANCE
        for n in range(batch * length):
            z[offset + n] = 0
        # Chunks too short for the hardware to prefetch are read in the order of their row.
        stride = right - left if chunk < _STREAMING_WIDTH else chunk
        for b in range(first, last):
            for c in range(left, right, stride):
                vector = load(x, b * width + c, chunk)
                for n in range(b * length, (b + 1) * length):
                    if uint32(ids[n]) < row_count:
                        upcoming_row = ids[min(n + distance, last * length - 1)]
                        if chunk < _STREAMING_WIDTH and uint32(upcoming_row) < row_count:
                            prefetch(table, upcoming_row * width + c, chunk)
                        total = inner(load(table, ids[n] * width + c, chunk), vector)
                        for column in range(c + chunk, c + stride, chunk):
                            row_chunk = load(table, ids[n] * width + column, chunk)
                            total += inner(row_chunk, load(x, b * width + column, chunk))
                        z[offset + n] += total

    return kernel


def make_weighted_sum(chunk: int) -> Kernel:
    """(table, ids, weights) -> y, where y[b] = sum over l of weights[b, l] * table[ids[b, l]]."""

    def kernel(frame: int, thread_index: int, thread_count: int) -> None:
        table, ids, weights = get_floats(frame, 0), get_ints(frame, 1), get_floats(frame, 2)
        y, row_count, width = get_floats(frame, 3), get_size(frame, 0, 0), get_size(frame, 0, 1)
        length = get_size(frame, 1, 1)
        first, last, left, right = _get_shard_bounds(
            get_size(frame, 1, 0), width, chunk, thread_index, thread_count
        )
        for b in range(first, last):
            upcoming_row = ids[min(b + _PREFETCH_DISTANCE, last - 1)] if length == 1 else row_count
            for c in range(left, right, chunk):
                if chunk < _STREAMING_WIDTH and uint32(upcoming_row) < row_count:
                    prefetch(table, upcoming_row * width + c, chunk)
                total = zeros(chunk)
                for n in range(b * length, (b + 1) * length):
                    if uint32(ids[n]) < row_count:
                        total = add_scaled(
                            total, weights[n], load(table, ids[n] * width + c, chunk)
                        )
                store(y, b * width + c, total)

    return kernel


def make_shared_sum(chunk: int) -> Kernel:
    """(rows, weights, strides) -> y, where y[b] = sum over n of weights[b, n] * rows[n].

    `strides` are those of b and n in `weights`. Three results share each load of a row. The last
    results, and the last chunk, overlap those before them.
    """

    def kernel(frame: int, thread_index: int, thread_count: int) -> None:
        rows, weights, strides = get_floats(frame, 0), get_floats(frame, 1), get_ints(frame, 2)
        y, row_count, width = get_floats(frame, 3), get_size(frame, 0, 0), get_size(frame, 0, 1)
        first, last = _split_range(get_size(frame, 3, 0), thread_index, thread_count)
        b_stride, n_stride = strides[0], strides[1]
        for start in range(0, width, chunk):
            c = min(start, width - chunk)
            for b0 in range(first, last, 3):
                b1, b2 = min(b0 + 1, last - 1), min(b0 + 2, last - 1)
                y0 = y1 = y2 = zeros(chunk)
                for n in range(row_count):
                    row = load(rows, n * width + c, chunk)
                    y0 = add_scaled(y0, weights[b0 * b_stride + n * n_stride], row)
                    y1 = add_scaled(y1, weights[b1 * b_stride + n * n_stride], row)
                    y2 = add_scaled(y2, weights[b2 * b_stride + n * n_stride], row)
                store(y, b0 * width + c, y0)
                store(y, b1 * width + c, y1)
                store(y, b2 * width + c, y2)

    return kernel


def make_group(rms_column_count: int) -> Kernel:
    """Chains together the entries that name one row, and measures each row's sum.

    (table, vectors, ids, weights, ids, weights, ...) -> (rows, rms, heads, links, scales, spans,
    latest). Entry (b, l) of a pair stands for `weights[b, l] * vectors[source]`, to be added to row
    `ids[b, l]`, where `source` counts the b of all pairs. The ids are partitioned into buckets by
    their low bits. Each bucket fills a span of the results with its distinct `rows`, the `rms` of
    their sums' trailing columns, and the `heads` of their chains. A link is (next link, source),
    with its weight in `scales`. `latest` is scratch.
    """

    def kernel(frame: int, thread_index: int, thread_count: int) -> None:
        vectors, out = get_floats(frame, 1), get_operand_count(frame)
        rows, rms = get_ints(frame, out), get_floats(frame, out + 1)
        heads, links = get_ints(frame, out + 2), get_ints(frame, out + 3)
        scales, spans = get_floats(frame, out + 4), get_ints(frame, out + 5)
        latest, buckets, bits = get_ints(frame, out + 6), get_size(frame, out + 5, 0), 0
        row_count, width = get_size(frame, 0, 0), get_size(frame, 0, 1)
        while 1 << bits < buckets:
            bits += 1
        for bucket in range(thread_index, buckets, thread_count):
            start = stop = 0
            for pair in range(2, out, 2):
                ids = get_ints(frame, pair)
                for n in range(get_size(frame, pair, 0) * get_size(frame, pair, 1)):
                    start += (uint32(ids[n]) < row_count) & (ids[n] & (buckets - 1) < bucket)
                    stop += (uint32(ids[n]) < row_count) & (ids[n] & (buckets - 1) <= bucket)
            # Short passes are faster than one in which every load depends on the last.
            link, source, base = start, 0, bucket * ((row_count >> bits) + 1)
            for pair in range(2, out, 2):
                ids, weights = get_ints(frame, pair), get_floats(frame, pair + 1)
                length = get_size(frame, pair, 1)
                for b in range(get_size(frame, pair, 0)):
                    for n in range(b * length, (b + 1) * length):
                        if link < stop:
                            row = rows[link] = ids[n]
                            links[2 * link + 1], scales[link] = source, weights[n]
                            link += (uint32(row) < row_count) & (row & (buckets - 1) == bucket)
                    source += 1
            for link in range(start, stop):
                latest[base + (rows[link] >> bits)] = -1
            for link in range(start, stop):
                row_slot = base + (rows[link] >> bits)
                links[2 * link], latest[row_slot] = latest[row_slot], link
            end = start
            for link in range(start, stop):
                rows[end] = rows[link]
                end += links[2 * link] < 0
            for slot in range(start, end):
                heads[slot] = latest[base + (rows[slot] >> bits)]
            spans[2 * bucket], spans[2 * bucket + 1] = start, end
            for slot in range(end, get_size(frame, out, 0) if bucket == buckets - 1 else stop):
                rows[slot], rms[slot] = row_count, _MIN_RMS
            for slot in range(start, end):
                total, link = zeros(rms_column_count), heads[slot]
                while link >= 0:
                    vector = load(
                        vectors,
                        (links[2 * link + 1] + 1) * width - rms_column_count,
                        rms_column_count,
                    )
                    total, link = add_scaled(total, scales[link], vector), links[2 * link]
                mean_square = inner(total, total) / float32(rms_column_count)
                rms[slot] = max(math.sqrt(mean_square), _MIN_RMS)

    return kernel


def make_add(chunk: int) -> Kernel:
    """Adds each grouped row's sum, times its factor, into the table.

    (table, vectors, factors, rows, heads, links, scales, spans, ...) -> table, in place.
    """

    def kernel(frame: int, thread_index: int, thread_count: int) -> None:
        table, vectors, factors = get_floats(frame, 0), get_floats(frame, 1), get_floats(frame, 2)
        rows, heads, links = get_ints(frame, 3), get_ints(frame, 4), get_ints(frame, 5)
        scales, spans, width = get_floats(frame, 6), get_ints(frame, 7), get_size(frame, 0, 1)
        first, last, left, right = _get_shard_bounds(
            get_size(frame, 7, 0), width, chunk, thread_index, thread_count
        )
        distance = max(1, _PREFETCH_DISTANCE * chunk // (right - left))
        for bucket in range(first, last):
            end = spans[2 * bucket + 1]
            for slot in range(spans[2 * bucket], end):
                upcoming_row = rows[min(slot + distance, end - 1)]
                for c in range(left, right, chunk):
                    if chunk < _STREAMING_WIDTH:
                        prefetch(table, upcoming_row * width + c, chunk)
                    total, link = zeros(chunk), heads[slot]
                    while link >= 0:
                        vector = load(vectors, links[2 * link + 1] * width + c, chunk)
                        total, link = add_scaled(total, scales[link], vector), links[2 * link]
                    offset = rows[slot] * width + c
                    store(
                        table, offset, add_scaled(load(table, offset, chunk), factors[slot], total)
                    )

    return kernel
