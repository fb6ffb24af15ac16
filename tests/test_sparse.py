"""The sparse products, gradients and updates on every backend, against NumPy and dense JAX."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

from paravec_jax.sparse.accumulation import OuterProducts, accumulate_rows
from paravec_jax.sparse.backend import Backend, choose_backend, use_backend
from paravec_jax.sparse.cpu.thread_pool import start_thread_pool
from paravec_jax.sparse.gradients import SparseGradient, compute_sparse_gradients, densify_gradients
from paravec_jax.sparse.products import PAD, Packing, dot_rows, dot_shared_rows, sum_rows, take_rows
from paravec_jax.sparse.updates import RMS_COLUMN_COUNT, apply_sparse_gradients, init_sparse_state
from paravec_jax.training.optimizers import NamedOptimizer

assert_close = functools.partial(np.testing.assert_allclose, rtol=2e-4, atol=2e-4)
needs_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="the kernels run on a CPU")
FIXED_POINT = Backend(use_fixed_point=True)


def make_kernel_case(width, thread_count):
    return pytest.param(
        width, Backend(use_cpu_kernels=True, thread_count=thread_count), marks=needs_cpu
    )


# The kernels split a call by row at width 16, and by column at width 300.
CASES = [(16, Backend()), (300, FIXED_POINT), *map(make_kernel_case, (16, 16, 300), (1, 3, 2))]


def sample_normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def sample_ids(rng, *shape):
    """Of a table of 20 rows: many repeats, and padding."""
    return rng.choice([*range(15), 19, 20, PAD], shape).astype(np.int32)


def jit_on_backend(backend, function):
    return jax.jit(use_backend(backend)(function))


@needs_cpu
def test_cpu_uses_the_kernels():
    assert choose_backend().use_cpu_kernels


@functools.cache
def compile_products(backend):
    return jit_on_backend(backend, lambda t, ids, x, w: (dot_rows(t, ids, x), sum_rows(t, ids, w)))


@pytest.mark.parametrize(("width", "backend"), [*CASES, make_kernel_case(500, 1)])
@given(seed=st.integers(0, 10**6))
def test_products_match_numpy(width, backend, seed):
    rng = np.random.default_rng(seed)
    table, ids = sample_normal(rng, 20, width), sample_ids(rng, 7, 5)
    x, weights = sample_normal(rng, 7, width), sample_normal(rng, 7, 5)
    rows = np.vstack([table, np.zeros(width)]).take(ids, axis=0, mode="clip")
    with start_thread_pool(backend.thread_count):
        dots, sums = jax.block_until_ready(compile_products(backend)(table, ids, x, weights))
    assert_close(dots, np.einsum("bld,bd->bl", rows, x))
    assert_close(sums, np.einsum("bld,bl->bd", rows, weights))


@pytest.mark.parametrize("vector_count", [2, 7])
@pytest.mark.parametrize(("width", "backend"), CASES)
def test_shared_product_and_its_gradients_match_numpy(width, backend, vector_count):
    rng = np.random.default_rng(0)
    table, ids = sample_normal(rng, 20, width), sample_ids(rng, 150)
    x, cotangent = sample_normal(rng, vector_count, width), sample_normal(rng, vector_count, 150)
    selection = (ids[:, None] == np.arange(20)[None]).astype(np.float32)

    def differentiate(table, x):
        z, transpose = jax.vjp(lambda table, x: dot_shared_rows(table, ids, x), table, x)
        return z, *transpose(cotangent)

    z, table_gradient, x_gradient = jit_on_backend(backend, differentiate)(table, x)
    assert_close(z, x @ (selection @ table).T)
    assert_close(table_gradient, (cotangent @ selection).T @ x)
    assert_close(x_gradient, cotangent @ selection @ table)


def test_packed_product_is_exact_within_its_capacity_and_nan_beyond():
    rng = np.random.default_rng(0)
    table, ids, x = sample_normal(rng, 20, 16), sample_ids(rng, 7, 5), sample_normal(rng, 7, 16)
    count = int(np.sum((ids >= 6) & (ids < 20)))

    def differentiate(packing):
        loss = jax.value_and_grad(lambda t, x: jnp.sin(dot_rows(t, ids, x, packing)).sum(), (0, 1))
        return jit_on_backend(FIXED_POINT, loss)(table, x)

    jax.tree.map(assert_close, differentiate(Packing(6, count)), differentiate(None))
    assert np.isnan(differentiate(Packing(6, count - 1))[0])


def compute_multi_table_loss(params, ids):
    x = sum_rows(params["a"], ids[0], jnp.ones(ids[0].shape)) @ params["matrix"]
    return jnp.tanh(dot_rows(params["b"], ids[1], x)).sum() + jnp.sum(
        take_rows(params["b"], ids[0]) ** 2
    )


def make_multi_table_example():
    rng = np.random.default_rng(0)
    params = {name: sample_normal(rng, 20, 16) for name in "ab"} | {
        "matrix": sample_normal(rng, 16, 16) / 30
    }
    return params, functools.partial(compute_multi_table_loss, ids=sample_ids(rng, 2, 6, 4))


@pytest.mark.parametrize(("width", "backend"), [*CASES[:2], CASES[3]])
def test_sparse_sgd_step_and_dense_gradient_match_plain_jax(width, backend):
    (params, loss), sgd = make_multi_table_example(), NamedOptimizer("sgd").build(0.1, True)

    def step(params):
        _, gradients = compute_sparse_gradients(loss, params)
        assert [isinstance(gradients[name], SparseGradient) for name in ("a", "b", "matrix")] == [
            True,
            True,
            False,
        ]
        updated, _ = apply_sparse_gradients(sgd, params, init_sparse_state(sgd, params), gradients)
        return updated, jax.grad(loss)(params)

    expected = jax.jit(jax.grad(loss))(params)
    stepped = jax.tree.map(lambda p, g: p - 0.1 * g, params, expected)
    jax.tree.map(assert_close, jit_on_backend(backend, step)(params), (stepped, expected))


IDS = np.array([[1, 2], [2, 5]])
OTHER_USES = {
    "dense": lambda p: jnp.sum(p["a"] ** 2),
    "scan": lambda p: jax.lax.scan(lambda c, i: (c, take_rows(p["a"], i)), 0, IDS)[1].sum(),
    "vmap": lambda p: jax.vmap(lambda i: take_rows(p["a"], i))(IDS).sum(),
    "jit": lambda p: jax.jit(lambda: take_rows(p["a"], IDS).sum())(),
    "derived": lambda p: take_rows(2 * p["a"], IDS).sum(),
}


@pytest.mark.parametrize("use", OTHER_USES)
def test_table_with_another_use_gets_its_whole_gradient(use):
    params, base_loss = make_multi_table_example()

    def loss(params):
        return base_loss(params) + OTHER_USES[use](params)

    actual = jit_on_backend(
        choose_backend(), lambda p: densify_gradients(compute_sparse_gradients(loss, p)[1])
    )
    jax.tree.map(assert_close, actual(params), jax.jit(jax.grad(loss))(params))


def test_no_gradient_has_the_size_of_its_table():
    params, loss = make_multi_table_example()
    params |= dict.fromkeys("ab", jax.ShapeDtypeStruct((10**5, 16), np.float32))
    _, gradients = jax.eval_shape(lambda p: compute_sparse_gradients(loss, p), params)
    assert max(leaf.size for leaf in jax.tree.leaves(gradients)) == 6 * 4 * 16


_accumulate_in_fixed_point = jit_on_backend(FIXED_POINT, lambda term: accumulate_rows([term], 20))


@given(seed=st.integers(0, 10**6))
def test_fixed_point_sum_ignores_order_and_is_accurate_at_every_scale(seed):
    rng = np.random.default_rng(seed)
    ids, scales = sample_ids(rng, 200, 3), 10.0 ** rng.integers(-12, 12, 20)
    weights = sample_normal(rng, 200, 3) * scales.take(ids, mode="clip").astype(np.float32)
    term, order = OuterProducts(ids, weights, sample_normal(rng, 200, 4)), rng.permutation(200)
    actual = _accumulate_in_fixed_point(term)
    np.testing.assert_array_equal(
        actual, _accumulate_in_fixed_point(jax.tree.map(lambda x: x[order], term))
    )
    assert_close(actual / scales[:, None], reference.to_dense([term], (20, 4)) / scales[:, None])


def run_numpy_adagrad(table, gradients):
    sums = np.full((len(table), 1), 0.1)
    for gradient, _ in gradients:
        sums += np.mean(gradient[:, -RMS_COLUMN_COUNT:] ** 2, axis=1, keepdims=True)
        table = table - 0.1 * gradient / np.sqrt(sums)
    return table


def run_numpy_lazy_adam(table, gradients):
    table, m, v = table.astype(float), np.zeros(table.shape), np.zeros(table.shape)
    for t, (gradient, rows) in enumerate(gradients, 1):
        m[rows] = 0.9 * m[rows] + 0.1 * gradient[rows]
        v[rows] = 0.999 * v[rows] + 0.001 * gradient[rows] ** 2
        table[rows] -= 0.1 * m[rows] / (1 - 0.9**t) / (np.sqrt(v[rows] / (1 - 0.999**t)) + 1e-8)
    return table


def assert_matches_numpy(transform, run_numpy, width, backend, id_count):
    rng = np.random.default_rng(0)
    step = jit_on_backend(backend, functools.partial(apply_sparse_gradients, transform))
    params = {"table": (initial := sample_normal(rng, 20, width))}
    state, gradients = init_sparse_state(transform, params), []
    with start_thread_pool(backend.thread_count):
        for _ in range(4):
            terms = [
                OuterProducts(
                    sample_ids(rng, b, n), sample_normal(rng, b, n), sample_normal(rng, b, width)
                )
                for b, n in ((4, id_count), (3, 1))
            ]
            params, state = jax.block_until_ready(
                step(params, state, {"table": SparseGradient(terms, 20)})
            )
            touched = np.intersect1d(np.concatenate([t.ids.ravel() for t in terms]), range(20))
            gradients.append((reference.to_dense(terms, initial.shape), touched))
    assert_close(params["table"], run_numpy(initial, gradients))
    np.testing.assert_array_equal(params["table"][15:19], initial[15:19])


@pytest.mark.parametrize(("width", "backend"), CASES)
def test_row_adagrad_matches_numpy_with_repeated_ids(width, backend):
    assert_matches_numpy(
        NamedOptimizer("adagrad").build(0.1, True), run_numpy_adagrad, width, backend, 3
    )


@pytest.mark.parametrize("id_count", [3, 9], ids=["fewer ids than rows", "more ids than rows"])
def test_lazy_adam_matches_numpy_with_repeated_ids(id_count):
    assert_matches_numpy(optax.adam(0.1), run_numpy_lazy_adam, 16, choose_backend(), id_count)
