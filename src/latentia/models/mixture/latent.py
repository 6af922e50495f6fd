"""Cells that a chain fills in: gaps that cannot be summed out, and values within intervals."""

import numpy as np
from numpy.random import Generator

from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Floats, Rows


def has_latent_cells(layout: Layout, seen: Rows) -> bool:
    return bool(layout.rounding.any() or seen.gappy.any())


def own_copy(layout: Layout, seen: Rows, rows: Rows) -> Rows:
    """Rows that a chain may write to. Without latent cells it never does, and they are shared."""
    if not has_latent_cells(layout, seen):
        return rows
    return rows._replace(x=rows.x.copy(), values=rows.values.copy())


def jittered(rng: Generator, layout: Layout, seen: Rows) -> Rows:
    """A start: values anywhere in their intervals, and gaps still open."""
    rows = own_copy(layout, seen, seen)
    for j in np.flatnonzero(layout.rounding):
        rows.x[:, j] += layout.rounding[j] * rng.uniform(-0.5, 0.5, len(rows.x))
    return rows


def _dense_cells(layout: Layout, seen: Rows) -> np.ndarray:
    return (np.isnan(seen.x) & seen.gappy[:, None]) | (layout.rounding > 0)


def latent_values(layout: Layout, seen: Rows, rows: Rows) -> Floats:
    if not has_latent_cells(layout, seen):
        return np.zeros(0)
    return np.concatenate([rows.x[_dense_cells(layout, seen)], rows.values[np.isnan(seen.values)]])


def with_latent_values(layout: Layout, seen: Rows, values: Floats) -> Rows:
    rows = own_copy(layout, seen, seen)
    if len(values):
        cells = _dense_cells(layout, seen)
        rows.x[cells], rows.values[np.isnan(seen.values)] = np.split(values, [cells.sum()])
    return rows
