"""One sweep of every exact move, in one call from Python."""

# np.int64(...) stands for an int, so that Numba does not compile again for each literal.
# mypy: disable-error-code="arg-type"

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel
from latentia.models.features.linear.columns import LinearColumns, sweep_rows
from latentia.models.features.linear.joint import log_joint, redraw_hyperparameters
from latentia.models.features.linear.recombine import recombine
from latentia.models.features.linear.split_merge import split_or_merge
from latentia.models.features.linear.statistics import LinearStatistics

RECOMBINATIONS = 4


@kernel(allocates=False)
def sweep(
    rng: Generator,
    s: LinearStatistics,
    c: LinearColumns,
    rows: NDArray[np.int64],
    learned: NDArray[np.bool_],
) -> float:
    """Returns the log joint that it ends at."""
    sweep_rows(rng, s, c, rows)
    recombine(rng, s, c, np.int64(RECOMBINATIONS))
    split_or_merge(rng, s, c)
    redraw_hyperparameters(rng, s, len(rows), learned)
    return log_joint(s, c, learned)
