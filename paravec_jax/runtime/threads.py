"""Work that splits by document runs on threads: numba, NumPy and XLA all release the GIL."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def map_in_threads[A, B](
    function: Callable[[A], B], items: Iterable[A], thread_count: int
) -> Iterator[B]:
    """Like `map`, in order. Unlike `Executor.map`, it reads only a few items ahead."""
    items = iter(items)
    head = list(itertools.islice(items, 2))
    items = itertools.chain(head, items)
    if thread_count == 1 or len(head) < 2:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(thread_count) as pool:
        pending: collections.deque[Future[B]] = collections.deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
