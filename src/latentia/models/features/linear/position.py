"""A problem in the sampler's units, and a position in it that the kernels can move."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from latentia.models.features.linear.columns import empty_columns
from latentia.models.features.linear.joint import log_joint
from latentia.models.features.linear.statistics import Matrix, Vector, empty_statistics, refactorise

MAX_FEATURES = 200


@dataclass(frozen=True, eq=False)
class Problem:
    x: Matrix  # (rows, width), with zeros in the missing cells
    missing: NDArray[np.bool_]  # (rows, width), or (0, width) if no cell is
    hyper: Vector  # the fixed values, and first values of the rest
    learned: NDArray[np.bool_]
    offset: bool
    n_levels: int
    n_folded: int = 0
    max_features: int = MAX_FEATURES

    @property
    def n_columns(self) -> int:
        return self.x.shape[1] + self.n_folded

    def sweep_work(self, n_features: int) -> int:
        """Roughly the multiplications in a sweep. A core does about 10^9 of these a second."""
        n, width = self.x.shape
        return n * (n_features + 1) * (3 * width + n_features + 100)

    def of_rows(self, rows: NDArray[np.int64]) -> "Problem":
        missing = self.missing[rows] if len(self.missing) else self.missing
        return replace(self, x=self.x[rows], missing=missing)


class Position:
    """The values of the features, one row for each, with the statistics that follow from them."""

    def __init__(
        self, problem: Problem, values: Matrix, hyper: Vector, imputed: Vector | None = None
    ) -> None:
        self.problem = problem
        x = problem.x.copy() if len(problem.missing) else problem.x
        if imputed is not None and len(problem.missing):
            x[problem.missing] = imputed
        slots = problem.offset + problem.max_features
        shape = {"n_levels": problem.n_levels, "n_folded": problem.n_folded}
        self.s = empty_statistics(slots, x.shape[1], hyper, offset=problem.offset, **shape)
        self.c = empty_columns(slots, x, problem.missing)
        self.s.scatter[0] = np.vdot(x, x)
        self.c.values[: self.s.first] = 1.0
        self.rows = np.arange(len(x), dtype=np.int64)
        self.load(values)

    @property
    def values(self) -> Matrix:
        """(features, rows): a view, which the next move changes."""
        return self.c.values[self.s.first : self.s.used[0]]

    @property
    def imputed(self) -> Vector:
        return self.c.x[self.c.missing] if len(self.c.missing) else np.zeros(0)

    def load(self, values: Matrix) -> None:
        s, c = self.s, self.c
        values = values[values.any(axis=1)]
        k = s.first + len(values)
        c.values[k : s.used[0]] = 0.0
        c.values[s.first : k] = values
        W = c.values[:k]
        s.used[0], s.sizes[:k] = k, np.count_nonzero(W, axis=1)
        s.gram[:k, :k], s.cross[:k] = W @ W.T, W @ c.x

    def images(self) -> Matrix:
        """The posterior mean of A, after the background's row if there is one."""
        refactorise(self.s)
        return self.s.mean[: self.s.used[0]].copy()

    def log_joint(self) -> float:
        return log_joint(self.s, self.c, self.problem.learned)
