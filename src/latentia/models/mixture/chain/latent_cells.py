"""Cells that a chain fills in: gaps that cannot be summed out, and values within intervals."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Floats, Rows


def has_latent_cells(layout: Layout, seen: Rows) -> bool:
    return bool(layout.warps or layout.rounding.any() or seen.gappy.any())


def writable_copy(layout: Layout, seen: Rows, rows: Rows) -> Rows:
    """Rows that a chain may write to. Without latent cells it never does, and they are shared."""
    if not has_latent_cells(layout, seen):
        return rows
    return rows._replace(x=rows.x.copy(), values=rows.values.copy())


def jittered(rng: Generator, layout: Layout, seen: Rows, hyper: Floats) -> Rows:
    """A start: warped values anywhere in their intervals, and gaps still open."""
    rows = writable_copy(layout, seen, layout.warped(hyper, seen)[0])
    for part, x in layout.split(rows) if layout.rounding.any() else ():
        part.jitter(rng, x)
    return rows


def has_gaps(layout: Layout, seen: Rows) -> NDArray[np.bool_]:
    """For each row, whether a Gibbs step has gaps to sum out and fill in. Auxiliaries are none."""
    if not any(mask.any() for mask in layout.is_auxiliary):
        return seen.gappy
    gappy = np.zeros(len(seen.x), dtype=np.bool_)
    for part, x in layout.split(seen):
        if part.summed_out != slice(0):
            cells = x[:, part.summed_out]
            gappy |= np.isnan(
                cells @ np.ones(cells.shape[1])
            )  # quicker than a sum along short rows
    return gappy


def without_auxiliaries(layout: Layout, seen: Rows) -> Rows:
    """`seen`, in which auxiliary cells are no gaps, so that Gibbs steps leave them as they are."""
    dense, counted = layout.is_auxiliary
    if not dense.any() and not counted.any():
        return seen
    return seen._replace(x=np.where(dense, 0.0, seen.x), gappy=has_gaps(layout, seen))


def with_auxiliary_counts(layout: Layout, seen: Rows, rows: Rows) -> Rows:
    """A Gibbs step restores a gappy row's counts from `seen`, which must have the present ones."""
    counted = layout.is_auxiliary[1]
    if not counted.any():
        return seen
    return seen._replace(values=np.where(counted[seen.indices], rows.values, seen.values))


def _dense_cells(layout: Layout, seen: Rows) -> np.ndarray:
    return (np.isnan(seen.x) & seen.gappy[:, None]) | (layout.rounding > 0)


def latent_values(layout: Layout, seen: Rows, rows: Rows) -> Floats:
    if not has_latent_cells(layout, seen):
        return np.zeros(0)
    return np.concatenate([rows.x[_dense_cells(layout, seen)], rows.values[np.isnan(seen.values)]])


def with_latent_values(layout: Layout, seen: Rows, values: Floats, hyper: Floats) -> Rows:
    rows = writable_copy(layout, seen, layout.warped(hyper, seen)[0])
    if len(values):
        cells = _dense_cells(layout, seen)
        rows.x[cells], rows.values[np.isnan(seen.values)] = np.split(values, [cells.sum()])
    return rows
