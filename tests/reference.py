"""The papers' equations in float64 NumPy, a token at a time. It shares no code with the package."""

import numpy as np
from scipy import special

PATH_PADDING = 2**31 - 1


def compute_input(params, paragraph, context, combine):
    vectors = ([] if paragraph is None else [paragraph]) + [params["words"][w] for w in context]
    if combine == "concat":
        return np.concatenate(vectors)
    return np.mean(vectors, axis=0) if combine == "mean" else np.sum(vectors, axis=0)


def compute_token_loss(params, h, word, objective, noise, negatives):
    rows = np.hstack([params[name] for name in ("output0", "output1") if name in params])
    y = rows @ h
    if objective == "hierarchical":
        edges = [edge for edge in params["paths"][word] if edge != PATH_PADDING]
        return -sum(special.log_expit(y[t // 2] if t % 2 else -y[t // 2]) for t in edges)
    if objective == "cosine":
        y = 6 * y / np.linalg.norm(rows, axis=1) / np.linalg.norm(h)
    else:
        y = y + params.get("bias", 0)
    if objective == "softmax":
        return -special.log_softmax(y)[word]
    return -special.log_expit(y[word]) - negatives * special.log_expit(-y[noise]).mean()


def compute_text_loss(
    params, paragraph, text, word_weights, noise, *, context_sizes, combine, objective, negatives
):
    (left, right), total = context_sizes, 0.0
    padded = [len(word_weights)] * left + list(text) + [len(word_weights)] * right
    for i, word in enumerate(text):
        context = padded[i : i + left] + padded[i + left + 1 : i + left + right + 1]
        noise_ids = (
            np.take(noise, np.arange(negatives) + i * negatives, mode="wrap") if context else noise
        )
        h = compute_input(params, paragraph, context, combine)
        total += float(word_weights[word]) * compute_token_loss(
            params, h, word, objective, noise_ids, negatives
        )
    return total


def to_float64(tree):
    if isinstance(tree, dict):
        return {name: to_float64(value) for name, value in tree.items()}
    array = np.asarray(tree)
    return array.astype(np.float64) if array.dtype.kind == "f" else array


def add_scaled(tree, scale, other):
    if isinstance(tree, dict):
        return {name: add_scaled(value, scale, other[name]) for name, value in tree.items()}
    return tree + scale * other


def compute_directional_derivative(function, params, name, direction):
    """The derivative along a direction in one parameter, by central differences."""
    values = (
        function(params | {name: add_scaled(params[name], step, direction)})
        for step in (1e-6, -1e-6)
    )
    return (next(values) - next(values)) / 2e-6


def to_dense(terms, shape):
    """The table that a list of outer products stands for."""
    table = np.zeros(shape)
    for ids, weights, vectors in terms:
        ids, weights, vectors = map(np.asarray, (ids, weights, vectors))
        for (b, slot), row in np.ndenumerate(ids):
            if row < shape[0]:
                table[row] += weights[b, slot] * vectors[b]
    return table


def apply_paper_step(params, examples, combine, learning_rate):
    """word2vec's update for (document, context, word) `examples`, all from the same `params`.

    Each vector of a mean receives the whole error, as in word2vec.
    """
    output_names = [name for name in ("output0", "output1") if name in params]
    nodes = np.hstack([params[name] for name in output_names])
    new_nodes = nodes.copy()
    new = {k: v.copy() for k, v in params.items()}
    dim = params["paragraphs"].shape[1]
    for document, context, word in examples:
        h = compute_input(params, params["paragraphs"][document], context, combine)
        error = np.zeros_like(h)
        for edge in params["paths"][word][params["paths"][word] != PATH_PADDING]:
            g = learning_rate * (edge % 2 - special.expit(nodes[edge // 2] @ h))
            error += g * nodes[edge // 2]
            new_nodes[edge // 2] += g * h
        errors = error.reshape(-1, dim) if combine == "concat" else [error] * (1 + len(context))
        new["paragraphs"][document] += errors[0]
        for context_word, word_error in zip(context, errors[1:], strict=True):
            new["words"][context_word] += word_error
    return new | dict(zip(output_names, np.hsplit(new_nodes, [dim]), strict=False))
