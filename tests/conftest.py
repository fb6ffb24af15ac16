import os

import hypothesis
import jax
import numpy as np
import pytest

from paravec_jax import DANClassifier, ParagraphVectors
from paravec_jax.runtime import devices

jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_default_matmul_precision", "highest")  # a GPU's default has 10 bits
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # test processes share a GPU
hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("quick")


def pytest_configure(config):
    """The default tests spend their time compiling. The slow ones compile as users do."""
    jax.config.update("jax_disable_most_optimizations", config.option.markexpr == "not slow")


def make_topics(count, seed, length=30):
    """Texts in three topics: half of the words are the topic's own, and half are common."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=count).tolist()

    def word(topic):
        return f"t{topic}w{rng.integers(20)}" if rng.random() < 0.5 else f"c{rng.integers(20)}"

    sizes = rng.integers(length // 2, length * 2, count)
    pairs = zip(labels, sizes, strict=True)
    return [" ".join(word(topic) for _ in range(size)) for topic, size in pairs], labels


@pytest.fixture(autouse=True, scope="session")
def isolate_compilation_cache(tmp_path_factory):
    """The test processes of one run share it."""
    directory = tmp_path_factory.getbasetemp()
    is_worker = "PYTEST_XDIST_WORKER" in os.environ
    os.environ["XDG_CACHE_HOME"] = str((directory.parent if is_worker else directory) / "cache")


@pytest.fixture
def accelerator_path(monkeypatch):
    """The loops take the form that they have on a GPU or TPU, whatever the device."""
    monkeypatch.setattr(devices, "is_accelerator", lambda: True)


@pytest.fixture(scope="session")
def topics():
    return make_topics(150, seed=0)


@pytest.fixture(scope="session")
def new_topics():
    return make_topics(60, seed=1)


@pytest.fixture(scope="session")
def paragraph_vectors(topics):
    return ParagraphVectors(dim=16, epochs=10).fit(topics[0])


@pytest.fixture(scope="session")
def classifier(topics):
    return DANClassifier(dim=16).fit(*topics)


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("PARAVEC_DATA"):
        pytest.skip("PARAVEC_DATA does not name a directory of data sets")
    return os.environ["PARAVEC_DATA"]
