"""A chain's state: every row's values, edits that keep the statistics in step, and its density.

All is in the sampler's units, in which the cells have a root mean square of 1 about their centre.
If each column has its own noise, the state's cells are divided by that, and its sigma_x is 1.
"""

# np.int64(...) stands for an int, so that Numba does not compile again for each literal.
# mypy: disable-error-code="arg-type"

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from latentia.compute.compiled import kernel
from latentia.compute.references import by_reference
from latentia.models.features.buffet import (
    expected_per_alpha,
    log_alpha_prior,
    log_beta_prior,
    log_column_rate,
)
from latentia.models.features.linear.statistics import (
    ALPHA,
    BETA,
    CONTINUOUS,
    SIGMA_A,
    SIGMA_X,
    LinearStatistics,
    Matrix,
    Vector,
    add_multiple,
    clear_slot,
    dot,
    empty_statistics,
    log_evidence,
    refactorise,
    set_multiple,
    set_zero,
)

MEDIAN_SIGMA_X = 0.5
LOG_SIGMA_X_SD = 1.5
MIN_SIGMA_X = 1e-3  # noiseless data would otherwise drive it to zero
SCALE_SPREAD_PRIOR = (2.0, 0.5)  # the variance of the features' log scales is InverseGamma
NOISE_SPREAD_PRIOR = (1.0, 0.05)  # and so is that of the columns' log noise
MAX_FEATURES = 200


@by_reference
class LinearColumns(NamedTuple):
    values: Matrix  # (slots, rows): W', with zeros in the unused slots
    x: Matrix  # (rows, width), with the missing cells filled in
    missing: NDArray[np.bool_]  # (rows, width), or (0, width) if no cell is
    noise: Vector  # (width,): what each column of x was divided by, or (0,) for one noise level
    noise_floor: Vector  # the same shape
    noise_prior: Vector  # (2,): the mean and the standard deviation of log noise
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


def empty_columns(
    slots: int, x: Matrix, missing: NDArray[np.bool_], noise_floor: Vector
) -> LinearColumns:
    n, width = x.shape
    return LinearColumns(
        values=np.zeros((slots, n)),  # pages that no feature touches take no memory
        x=x,
        missing=missing,
        noise=np.ones_like(noise_floor),
        noise_floor=noise_floor,
        noise_prior=np.array([0.0, 1.0]),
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
            s.scales[j], s.used[0] = s.scales[last], last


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


@kernel(allocates=False, inline=True)
def log_scale_prior(which: int, sigma: float) -> float:
    """The density of log sigma: sigma_x is log-normal above a floor, sigma_a^2 ~ InvGamma(1, 1)."""
    if which != SIGMA_X:
        return -2.0 * math.log(sigma) - 1.0 / sigma**2
    if sigma < MIN_SIGMA_X:
        return -math.inf
    return -0.5 * (math.log(sigma / MEDIAN_SIGMA_X) / LOG_SIGMA_X_SD) ** 2


@kernel(allocates=False, inline=True)
def log_normal(x: float, mean: float, sd: float) -> float:
    return -0.5 * ((x - mean) / sd) ** 2 - math.log(sd) - 0.5 * math.log(2 * math.pi)


@kernel(allocates=False, inline=True)
def _log_spread_prior(sd: float, prior: tuple[float, float]) -> float:
    return -2.0 * prior[0] * math.log(sd) - prior[1] / sd**2


@kernel(allocates=False)
def _log_column_noise(c: LinearColumns) -> float:
    """The prior density of the columns' log noise, and the Jacobian of dividing by the noise."""
    mean, sd = c.noise_prior[0], c.noise_prior[1]
    total = log_normal(mean, math.log(MEDIAN_SIGMA_X), LOG_SIGMA_X_SD)
    total += _log_spread_prior(sd, NOISE_SPREAD_PRIOR)
    for noise in c.noise:
        total += log_normal(math.log(noise), mean, sd) - c.x.shape[0] * math.log(noise)
    return total


@kernel(allocates=False)
def log_joint(s: LinearStatistics, c: LinearColumns, learned: NDArray[np.bool_]) -> float:
    """log p(X, W, hyperparameters) up to a constant, with equal columns told apart.

    Where a feature and its complement fit alike, it counts on its likelier side.
    """
    n, hyper = c.x.shape[0], s.hyper
    total = log_evidence(s, n) - hyper[ALPHA] * expected_per_alpha(n, hyper[BETA], np.int64(1))
    for j in range(s.first, s.used[0]):
        log_prior = log_column_prior(s, c.values[j], 0.0)
        if s.first and s.n_levels != CONTINUOUS:
            log_prior = max(log_prior, log_column_prior(s, c.values[j], float(s.n_levels)))
        total += log_prior
        if s.scale_spread[0]:
            total += log_normal(math.log(s.scales[j]), 0.0, s.scale_spread[0])
    if s.scale_spread[0]:
        total += _log_spread_prior(s.scale_spread[0], SCALE_SPREAD_PRIOR)
    if len(c.noise):
        total += _log_column_noise(c)
    if learned[ALPHA]:
        total += log_alpha_prior(hyper[ALPHA])
    if learned[BETA]:
        total += log_beta_prior(hyper[BETA])
    for which in range(SIGMA_X, SIGMA_A + 1):
        if learned[which]:
            total += log_scale_prior(which, hyper[which])
    return total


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
    has_scales: bool = False  # whether each feature has its own
    noise_floor: Vector = field(default_factory=lambda: np.zeros(0))  # given for a noise per column

    @property
    def n_columns(self) -> int:
        return self.x.shape[1] + self.n_folded

    @property
    def may_draw_images(self) -> bool:
        """Whether `sweep_given_images` applies, and is all that most rows need."""
        return self.n_levels != CONTINUOUS and not self.n_folded and not len(self.missing)

    def sweep_work(self, n_features: int) -> int:
        """Roughly the multiplications in a sweep. A core does about 10^9 of these a second."""
        n, width = self.x.shape
        return n * (n_features + 1) * (3 * width + n_features + 100)

    def of_rows(self, rows: NDArray[np.int64]) -> "Problem":
        missing = self.missing[rows] if len(self.missing) else self.missing
        return replace(self, x=self.x[rows], missing=missing)


class LinearState:
    """The values of the features, one row for each, with the statistics that follow from them."""

    def __init__(
        self,
        problem: Problem,
        values: Matrix,
        hyper: Vector,
        imputed: Vector | None = None,
        scales: Vector | None = None,
        scale_spread: float = 1.0,
        noise: Vector | None = None,
        noise_prior: Vector | None = None,
    ) -> None:
        """`imputed` is in the units of the state's cells, which are divided by any `noise`."""
        self.problem, x = problem, problem.x
        if len(problem.noise_floor):
            assert noise is not None
            x = x / noise
        elif len(problem.missing):
            x = x.copy()
        if imputed is not None and len(problem.missing):
            x[problem.missing] = imputed
        slots = problem.offset + problem.max_features
        self.s = empty_statistics(
            slots,
            x.shape[1],
            hyper,
            offset=problem.offset,
            n_levels=problem.n_levels,
            n_folded=problem.n_folded,
            scale_spread=scale_spread * problem.has_scales,
        )
        self.c = empty_columns(slots, x, problem.missing, problem.noise_floor)
        if noise is not None and len(problem.noise_floor):
            self.c.noise[:], logs = noise, np.log(noise)
            first_prior = logs.mean(), math.sqrt(logs.var() + NOISE_SPREAD_PRIOR[1])
            self.c.noise_prior[:] = first_prior if noise_prior is None else noise_prior
        self.s.scatter[0] = np.vdot(x, x)
        self.c.values[: self.s.first] = 1.0
        self.rows = np.arange(len(x), dtype=np.int64)
        self.load(values, scales)

    @property
    def scales(self) -> Vector:
        """(features,): a view, like `values`."""
        return self.s.scales[self.s.first : self.s.used[0]]

    @property
    def values(self) -> Matrix:
        """(features, rows): a view, which the next move changes."""
        return self.c.values[self.s.first : self.s.used[0]]

    @property
    def imputed(self) -> Vector:
        return self.c.x[self.c.missing] if len(self.c.missing) else np.zeros(0)

    def load(self, values: Matrix, scales: Vector | None = None) -> None:
        s, c, is_used = self.s, self.c, values.any(axis=1)
        k = s.first + is_used.sum()
        c.values[s.first : k] = values[is_used]
        c.values[k : s.used[0]] = 0.0
        s.scales[s.first : k] = 1.0 if scales is None else scales[is_used]
        W = c.values[:k]
        s.used[0], s.sizes[:k] = k, np.count_nonzero(W, axis=1)
        s.gram[:k, :k], s.cross[:k] = W @ W.T, W @ c.x

    def images(self) -> Matrix:
        """The posterior mean of A, after the background's row if there is one."""
        refactorise(self.s)
        return self.s.mean[: self.s.used[0]].copy()

    def log_joint(self) -> float:
        return log_joint(self.s, self.c, self.problem.learned)
