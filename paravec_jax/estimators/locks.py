"""Each estimator's locks. They are kept outside it, so that it can be pickled and copied."""

import threading
import weakref
from typing import NamedTuple


class Locks(NamedTuple):
    """A save holds its lock while it takes its snapshot, so no save writes an older one later."""

    change: threading.Lock
    save: threading.Lock


_LOCKS_BY_ESTIMATOR = weakref.WeakKeyDictionary[object, Locks]()


def get_locks(estimator: object) -> Locks:
    """The same locks in every thread."""
    return _LOCKS_BY_ESTIMATOR.setdefault(estimator, Locks(threading.Lock(), threading.Lock()))
