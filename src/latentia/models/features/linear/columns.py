"""All the rows' values, feature by feature, and the edits that keep the statistics in step."""

# np.int64(...) stands for an int, so that Numba does not compile again for each literal.
# mypy: disable-error-code="arg-type"

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel
from latentia.models.features.buffet import log_column_rate
from latentia.models.features.linear.rows import redraw_row
from latentia.models.features.linear.statistics import (
    ALPHA,
    BETA,
    CONTINUOUS,
    LinearStatistics,
    Matrix,
    Vector,
    add_multiple,
    clear_slot,
    count_row,
    dot,
    refactorise,
    set_multiple,
    set_zero,
)


class LinearColumns(NamedTuple):
    values: Matrix  # (slots, rows): W', with zeros in the unused slots
    x: Matrix  # (rows, width), with the missing cells filled in
    missing: NDArray[np.bool_]  # (rows, width), or (0, width) if no cell is
    # Scratch space.
    w: Vector  # (slots,)
    seen: Vector  # (width,)
    members: NDArray[np.int64]  # (rows,)
    proposed: Matrix  # (2, rows)
    sums: Matrix  # (2, width)
    old_values: Matrix  # (2, rows)
    old_gram: Matrix  # (2, slots)
    old_cross: Matrix  # (2, width)
    old_sizes: NDArray[np.int64]  # (2,)


def empty_columns(slots: int, x: Matrix, missing: NDArray[np.bool_]) -> LinearColumns:
    n, width = x.shape
    return LinearColumns(
        values=np.zeros((slots, n)),  # pages that no feature touches take no memory
        x=x,
        missing=missing,
        w=np.zeros(slots),
        seen=np.ones(width),
        members=np.zeros(n, dtype=np.int64),
        proposed=np.zeros((2, n)),
        sums=np.zeros((2, width)),
        old_values=np.zeros((2, n)),
        old_gram=np.zeros((2, slots)),
        old_cross=np.zeros((2, width)),
        old_sizes=np.zeros(2, dtype=np.int64),
    )


@kernel(allocates=False)
def drop_empty(s: LinearStatistics, c: LinearColumns) -> None:
    """Fill each empty slot from the last one. It spoils `inverse` and `mean`."""
    n, width = c.x.shape
    for j in range(s.used[0] - 1, s.first - 1, -1):
        if s.sizes[j] == 0:
            last = s.used[0] - 1
            set_multiple(c.values[j], 1.0, c.values[last], n)
            set_zero(c.values[last], n)
            set_multiple(s.cross[j], 1.0, s.cross[last], width)
            for i in range(last):
                s.gram[i, j] = s.gram[j, i] = s.gram[last, i]
            s.gram[j, j], s.sizes[j] = s.gram[last, last], s.sizes[last]
            s.used[0] = last


@kernel(allocates=False)
def sweep_rows(
    rng: Generator, s: LinearStatistics, c: LinearColumns, rows: NDArray[np.int64]
) -> None:
    """The collapsed move on each of these rows."""
    n, width = c.x.shape
    refactorise(s)
    for i in rows:
        x = c.x[i]
        for j in range(s.used[0]):
            c.w[j] = c.values[j, i]
        if len(c.missing):
            for d in range(width):
                c.seen[d] = 0.0 if c.missing[i, d] else 1.0
        count_row(s, c.w, x, -1.0)
        redraw_row(rng, s, c.w, x, c.seen, n)
        count_row(s, c.w, x, 1.0)
        for j in range(s.used[0]):
            c.values[j, i] = c.w[j]
    drop_empty(s, c)


@kernel(allocates=False)
def log_column_prior(s: LinearStatistics, values: Vector, absent: float) -> float:
    """The log rate of a column, with its values, in the buffet's Poisson process.

    `absent` is 0.0, or the top level for the rate of the column's mirror image.
    """
    n, m = len(values), np.int64(0)
    for i in range(n):
        m += values[i] != absent
    if m == 0:
        return -math.inf
    log_rate = log_column_rate(m, n, s.hyper[ALPHA], s.hyper[BETA])
    if s.n_levels == CONTINUOUS:
        return log_rate - 0.5 * (dot(values, values, n) + m * math.log(2 * math.pi))
    return log_rate - m * math.log(s.n_levels)


@kernel(allocates=False)
def append_slot(s: LinearStatistics) -> int:
    s.used[0] += 1
    clear_slot(s, s.used[0] - 1)
    return s.used[0] - 1


@kernel(allocates=False)
def install(s: LinearStatistics, c: LinearColumns, j: int, which: int) -> None:
    """Put `proposed[which]` in slot j, keeping what `restore` needs."""
    (n, width), new, column = c.x.shape, c.proposed[which], c.values[j]
    set_multiple(c.old_values[which], 1.0, column, n)
    set_multiple(c.old_gram[which], 1.0, s.gram[j], s.used[0])
    set_multiple(c.old_cross[which], 1.0, s.cross[j], width)
    c.old_sizes[which] = s.sizes[j]
    for i in range(n):
        if new[i] != column[i]:
            add_multiple(s.cross[j], new[i] - column[i], c.x[i], width)
            s.sizes[j] += int(new[i] != 0.0) - int(column[i] != 0.0)
            column[i] = new[i]
    if s.sizes[j] == 0:
        set_zero(s.cross[j], width)
    for i in range(s.used[0]):
        s.gram[i, j] = s.gram[j, i] = dot(column, c.values[i], n)


@kernel(allocates=False)
def restore(s: LinearStatistics, c: LinearColumns, j: int, which: int) -> None:
    """Undo `install`. Two of them are undone last first."""
    n, width = c.x.shape
    set_multiple(c.values[j], 1.0, c.old_values[which], n)
    set_multiple(s.cross[j], 1.0, c.old_cross[which], width)
    s.sizes[j] = c.old_sizes[which]
    for i in range(s.used[0]):
        s.gram[i, j] = s.gram[j, i] = c.old_gram[which, i]
