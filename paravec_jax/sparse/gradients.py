"""Differentiates a loss without building a table-sized gradient.

The gradient of either product with respect to its table is a sum of outer products. One factor is
the product's operand. The other is the cotangent of its result, which autodiff gives as the
gradient of a zero perturbation that is added to that result.
"""

import dataclasses
import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.extend.core import Var, get_opaque_trace_state
from jaxtyping import Array, Float, PyTree

from paravec_jax.sparse.accumulation import OuterProducts, accumulate_rows
from paravec_jax.sparse.products import Params, Product, compute_dots, product_interceptor

type Loss = Callable[[Params], Float[Array, ""]]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SparseGradient:
    """The gradient of a table with `row_count` rows, as the sum of `terms`."""

    terms: list[OuterProducts]
    row_count: int = dataclasses.field(metadata={"static": True})

    def to_dense(self) -> Float[Array, "v d"]:
        """The gradient that `jax.grad` gives."""
        return accumulate_rows(self.terms, self.row_count)


def _call_intercepted(
    loss: Loss, params: Params, intercept: Callable[[str, Product, Array, Array], Array]
) -> Array:
    """Calls `loss`, and hands `intercept` each product with an entry of `params`.

    A product inside another transformation, such as a scan, is not intercepted.
    """
    names = {id(value): name for name, value in params.items()}
    trace_state = get_opaque_trace_state()

    def apply_product(product: Product, table: Array, ids: Array, operand: Array) -> Array:
        if id(table) in names and get_opaque_trace_state() == trace_state:
            return intercept(names[id(table)], product, ids, operand)
        return product(table, ids, operand)

    token = product_interceptor.set(apply_product)
    try:
        return loss(params)
    finally:
        product_interceptor.reset(token)


def find_tables(loss: Loss, params: Params) -> dict[str, list[jax.ShapeDtypeStruct]]:
    """The entries of `params` that `loss` reads only through products, with the results' shapes.

    It traces `loss` with those products left out. Any entry that still appears has another use.
    """
    results: dict[str, list[jax.ShapeDtypeStruct]] = {}

    def skip_product(name: str, product: Product, ids: Array, operand: Array) -> Array:
        shape = ids.shape if product is compute_dots else (len(ids), params[name].shape[1])
        results.setdefault(name, []).append(jax.ShapeDtypeStruct(shape, operand.dtype))
        return jnp.zeros(shape, operand.dtype)

    jaxpr = jax.make_jaxpr(lambda p: _call_intercepted(loss, p, skip_product))(params).jaxpr
    atoms = itertools.chain(jaxpr.outvars, *(equation.invars for equation in jaxpr.eqns))
    used = {atom for atom in atoms if isinstance(atom, Var)}
    variables = jax.tree.unflatten(jax.tree.structure(params), jaxpr.invars)
    return {name: shapes for name, shapes in results.items() if variables[name] not in used}


def compute_sparse_gradients(loss: Loss, params: Params) -> tuple[Float[Array, ""], Params]:
    """`jax.value_and_grad(loss)(params)`, with a `SparseGradient` for each table.

    A table is an entry of `params` that is read only through `dot_rows`, `sum_rows` and
    `take_rows`. Every other entry gets its ordinary dense gradient.
    """
    shapes = find_tables(loss, params)

    def compute_perturbed_loss(params: Params, perturbations: Params) -> tuple[Array, PyTree]:
        lookups: dict[str, list[dict[str, Array]]] = {name: [] for name in shapes}

        def record_lookup(name: str, product: Product, ids: Array, operand: Array) -> Array:
            if name not in shapes:
                return product(params[name], ids, operand)
            perturbation = perturbations[name][len(lookups[name])]
            factor = "vectors" if product is compute_dots else "weights"
            lookups[name].append({"ids": ids, factor: operand})
            return product(jax.lax.stop_gradient(params[name]), ids, operand) + perturbation

        return _call_intercepted(loss, params, record_lookup), lookups

    differentiate = jax.value_and_grad(compute_perturbed_loss, argnums=(0, 1), has_aux=True)
    zeros = jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), shapes)
    (value, lookups), (gradients, cotangents) = differentiate(params, zeros)
    for name in shapes:
        pairs = zip(lookups[name], cotangents[name], strict=True)
        terms = [OuterProducts(**{"weights": c, "vectors": c} | lookup) for lookup, c in pairs]
        gradients[name] = SparseGradient(terms, len(params[name]))
    return value, gradients


def densify_gradients(gradients: Params) -> Params:
    """Replaces each `SparseGradient` with its array."""
    return {k: g.to_dense() if isinstance(g, SparseGradient) else g for k, g in gradients.items()}
