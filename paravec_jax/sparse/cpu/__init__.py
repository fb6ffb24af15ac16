"""The sparse products as numba kernels that XLA calls in place, on all cores.

Nothing here knows of a model, a loss or an optimizer, and every kernel has a JAX twin in
`paravec_jax.sparse` that defines its result.
"""
