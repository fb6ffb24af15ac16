"""A two-dimensional map of the documents, as one HTML page that needs no network."""

import collections
import html
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from paravec_jax.errors import ParavecError
from paravec_jax.export.rows import Block, excerpt
from paravec_jax.search.cosine import Vectors, normalize_rows
from paravec_jax.storage.files import write_atomically

MAX_POINT_COUNT = 5000  # t-SNE takes about half a minute for these, and a screen shows no more
_MAX_COLOR_COUNT = 20


class _Point(NamedTuple):
    vector: Vectors
    id: str
    text: str
    label: str


def _sample_points(blocks: Iterable[Block]) -> tuple[list[_Point], int]:
    """A reservoir sample of the rows with a nonzero vector, and the count of all rows."""
    rng, points, nonzero_count, row_count = np.random.default_rng(0), list[_Point](), 0, 0
    for block in blocks:
        row_count += len(block.ids)
        for row in np.flatnonzero(block.vectors.any(axis=1)).tolist():
            nonzero_count += 1
            is_full = nonzero_count > MAX_POINT_COUNT
            index = int(rng.integers(nonzero_count)) if is_full else len(points)
            if index < MAX_POINT_COUNT:
                fields = (excerpt(column[row]) for column in (block.ids, block.texts, block.labels))
                points[index : index + 1] = [_Point(block.vectors[row].copy(), *fields)]
    return points, row_count


def _escape_html(text: str) -> str:
    """Plotly interprets some HTML tags in its labels."""
    return html.escape(text, quote=False)


def _format_hover_text(point: _Point) -> str:
    lines = [f"{point.id}  {point.label}", *textwrap.wrap(point.text, 60)]
    return "<br>".join(map(_escape_html, lines))


def write_map(path: Path, blocks: Iterable[Block], width: int) -> None:
    """Plots t-SNE of the unit vectors, with each text on hover and a color for each label."""
    from plotly import colors, graph_objects
    from sklearn.manifold import TSNE

    with write_atomically(path) as new_path:
        points, row_count = _sample_points(blocks)
        if len(points) < 3 or width < 2:
            raise ParavecError(
                "A map needs at least 3 texts with known words, and dim >= 2; "
                f"got {len(points)} and dim={width}."
            )
        tsne = TSNE(perplexity=min(30, len(points) / 3), init="random", random_state=0)
        positions = tsne.fit_transform(normalize_rows(np.stack([p.vector for p in points])))
        label_counts = collections.Counter(point.label for point in points)
        colored_labels = sorted(label for label, _ in label_counts.most_common(_MAX_COLOR_COUNT))
        groups = [point.label if point.label in colored_labels else None for point in points]
        figure = graph_objects.Figure()
        for label in [*colored_labels, None]:
            indices = [index for index, group in enumerate(groups) if group == label]
            figure.add_scatter(
                x=positions[indices, 0],
                y=positions[indices, 1],
                name="(others)" if label is None else _escape_html(label[:40]) or "(no label)",
                hovertext=[_format_hover_text(points[index]) for index in indices],
                marker={"size": 6, "opacity": 0.8, "color": "silver" if label is None else None},
            )
        figure.update_traces(mode="markers", hoverinfo="text", hoverlabel_align="left")
        figure.update_layout(
            title=f"{len(points):,} of {row_count:,} vectors, projected by t-SNE",
            template="plotly_white",
            colorway=colors.qualitative.Dark24,
            showlegend=any(label_counts),
            xaxis_visible=False,
            yaxis_visible=False,
        )
        config = {"displaylogo": False, "showSendToCloud": False}  # which would upload the texts
        figure.write_html(new_path, include_plotlyjs=True, config=config)
