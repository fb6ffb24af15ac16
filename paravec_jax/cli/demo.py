"""`paravec demo`."""

import importlib
import inspect
import shlex
import time

from absl import flags

from paravec_jax import ParagraphVectors
from paravec_jax.storage.models import check_destination

_MODULES = [
    "asyncio",
    "calendar",
    "collections",
    "csv",
    "datetime",
    "decimal",
    "difflib",
    "functools",
    "heapq",
    "http.client",
    "inspect",
    "ipaddress",
    "itertools",
    "json",
    "logging",
    "math",
    "os",
    "os.path",
    "pathlib",
    "random",
    "re",
    "shutil",
    "socket",
    "statistics",
    "string",
    "subprocess",
    "tarfile",
    "tempfile",
    "textwrap",
    "threading",
    "time",
    "unittest",
    "urllib.parse",
    "zipfile",
    "numpy",
    "numpy.linalg",
    "numpy.random",
    "scipy.cluster.hierarchy",
    "scipy.fft",
    "scipy.integrate",
    "scipy.interpolate",
    "scipy.linalg",
    "scipy.ndimage",
    "scipy.optimize",
    "scipy.signal",
    "scipy.sparse.csgraph",
    "scipy.sparse.linalg",
    "scipy.spatial",
    "scipy.spatial.distance",
    "scipy.special",
    "scipy.stats",
]
_QUERIES = (
    "shortest path between the nodes of a graph",
    "blur an image with a gaussian filter",
    "copy a directory tree recursively",
    "find the root of a function in an interval",
)


def define(values: flags.FlagValues) -> None:
    help_text = "The model's directory. Default: paravec-demo."
    flags.DEFINE_string("out", "paravec-demo", help_text, flag_values=values)


def collect_docstrings() -> dict[str, str]:
    """The beginnings of public functions' and classes' docstrings, by name."""
    name_by_text: dict[str, str] = {}
    for module in map(importlib.import_module, _MODULES):
        for name, value in vars(module).items():
            if callable(value) and not name.startswith("_"):
                text = (inspect.getdoc(value) or "")[:1000]
                name_by_text.setdefault(text, f"{module.__name__}.{name}")
    return {name: text for text, name in name_by_text.items() if len(text) > 60}


def run(values: flags.FlagValues) -> None:
    check_destination(values.out)
    texts, start_time = collect_docstrings(), time.perf_counter()
    model = ParagraphVectors(verbose=True).fit(texts.values(), ids=list(texts))
    print(f"Learned {len(texts):,} docstrings in {time.perf_counter() - start_time:.1f} s.")
    for query in _QUERIES:
        print(f"\n{query}")
        for name, score in model.search(query, k=3):
            print(f"  {score:.2f}  {name}")
    model.save(values.out)
    print(f'\nTry your own:\n  paravec search {shlex.quote(values.out)} "solve a linear system"')
