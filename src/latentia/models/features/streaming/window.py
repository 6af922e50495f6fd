"""The moves that need only the latest rows, and the statistics of all."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel
from latentia.models.features.linear.state import LinearColumns, drop_empty
from latentia.models.features.linear.moves import redraw_hyperparameters
from latentia.models.features.linear.row_moves import redraw_row
from latentia.models.features.linear.statistics import LinearStatistics, count_row, refactorise


@kernel(allocates=False)
def sweep_window(
    rng: Generator, s: LinearStatistics, c: LinearColumns, n: int, learned: NDArray[np.bool_]
) -> None:
    """`c` holds some of the n rows that `s` counts."""
    refactorise(s)
    for i in range(len(c.x)):
        for j in range(s.used[0]):
            c.w[j] = c.values[j, i]
        for d in range(len(c.seen) if len(c.missing) else 0):
            c.seen[d] = not c.missing[i, d]
        count_row(s, c.w, c.x[i], -1.0)
        redraw_row(rng, s, c.w, c.x[i], c.seen, n)
        count_row(s, c.w, c.x[i], 1.0)
        for j in range(s.used[0]):
            c.values[j, i] = c.w[j]
    drop_empty(s, c)
    redraw_hyperparameters(rng, s, n, learned)
