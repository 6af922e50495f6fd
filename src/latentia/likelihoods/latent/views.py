"""Ordered columns as monotone views of latent values that are standard normal over the table.

A value y passes through a fixed, piecewise linear map to t, is held as v = sign(t) log(1 + |t|),
and is then warped by a power (Yeo and Johnson 2000) and standardised. With the fixed map's origin
at zero, that is Box and Cox's power; for ratings, the fixed map gives normal scores.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from latentia.compute.compiled import kernel
from latentia.likelihoods.protocol import Floats

MIN_POWER, MAX_POWER = 1e-3, 2 - 1e-3  # between these, the warp maps the reals onto themselves
POWER_SCALE, POWER_SPREAD = 0.25, 0.15  # of its prior: about 1, and beyond the whole column's
N_QUANTILES = 128
MIN_MASS = 0.05  # the share of a column at one bound, from which that may be a point mass
COARSE_STEP = 0.03  # in standard deviations: coarser values are intervals
FAR_FROM_ZERO = 20  # standard deviations
REACH = 2  # predictions keep within this many ranges of the data
STANDARD = np.log(2) * np.resize([-1.0, 1.0], N_QUANTILES)  # quantiles that leave t as it is


def signed_log(t: Floats) -> Floats:
    return np.sign(t) * np.log1p(np.abs(t))


def warp(v: Floats, power: Any) -> Floats:
    rate = np.where(v < 0, power - 2, power)
    return np.expm1(rate * v) / rate


@kernel(allocates=False)
def log_power_prior(power: float, marginal: float) -> float:
    """Laplace about no bend, and normal beyond the bend that makes the whole column normal.

    A further bend would serve only to hide clusters that differ in their spread.
    """
    beyond = max(min(marginal, 1.0) - power, power - max(marginal, 1.0), 0.0)
    return -abs(power - 1.0) / POWER_SCALE - 0.5 * (beyond / POWER_SPREAD) ** 2


@kernel(allocates=False)
def standardise(x: Floats, first: int, scales: Floats, log_slopes: Floats) -> None:
    """Warp the columns from `first` on, in place, by `scales`: the powers, centres and units.

    The rows' log Jacobians are added to `log_slopes`.
    """
    for a in range(scales.shape[1]):
        power, centre, unit = scales[0, a], scales[1, a], scales[2, a]
        log_unit = math.log(unit)
        for i in range(len(x)):
            v = x[i, first + a]
            if not math.isnan(v):
                rate = power - 2.0 if v < 0 else power
                x[i, first + a] = ((math.exp(rate * v) - 1.0) / rate - centre) / unit
                log_slopes[i] += rate * v - log_unit


def unwarp(z: Floats, power: Any) -> Floats:
    rate = np.where(z < 0, power - 2, power)
    return np.log1p(rate * z) / rate


def centre_and_unit(quantiles: Floats, powers: Floats) -> tuple[Floats, Floats]:
    """Of warped columns, from their (N_QUANTILES, columns) values of v."""
    z = warp(quantiles, powers)
    return z.mean(axis=0), z.std(axis=0)


def piecewise(x: Floats, xs: Floats, ys: Floats) -> tuple[Floats, Floats]:
    """The line through these knots, continued at both ends, and its slope."""
    piece = np.searchsorted(xs[1:-1], x) if len(xs) > 2 else 0
    run, rise = np.diff(xs)[piece], np.diff(ys)[piece]
    return ys[piece] + (x - xs[piece]) / run * rise, rise / run


class View(NamedTuple):
    """One column's view, but for its power. A rating's y is its level's number, from 0."""

    levels: Floats  # a rating's values; empty for other columns
    knots: Floats  # (2, m): y and t
    quantiles: Floats  # of v
    step: float  # between neighbouring values, if each stands for an interval; or 0
    is_whole: bool
    low: float  # the support. A value at either end is censored there, unless that is a point mass
    high: float
    sides: Floats  # the counts inside, at `low` and at `high`, if those are point masses; or empty
    power: float  # the whole column's, from which chains start; or the value if it is fixed
    learns_power: bool

    def numbered(self, cells: Floats) -> Floats:
        """y, from the user's values."""
        if not len(self.levels):
            return cells
        nearest = np.searchsorted((self.levels[1:] + self.levels[:-1]) / 2, cells)
        return np.where(np.isnan(cells), np.nan, nearest)

    def in_units(self, y: Floats) -> Floats:
        return np.interp(y, np.arange(len(self.levels)), self.levels) if len(self.levels) else y

    def to_v(self, y: Floats) -> Floats:
        return signed_log(piecewise(y, *self.knots)[0])

    def from_v(self, v: Floats) -> Floats:
        """y, within the support."""
        t = np.sign(v) * np.expm1(np.minimum(np.abs(v), 200.0))
        with np.errstate(over="ignore"):
            return piecewise(t, *self.knots[::-1])[0].clip(self.low, self.high)

    def log_slope(self, v: Floats) -> Floats:
        """log dv/dy."""
        return np.log(piecewise(self.from_v(v), *self.knots)[1]) - np.abs(v)

    def side_of(self, y: Floats) -> Floats:
        at_low, at_high = (
            (y == self.low) * (self.sides[1] > 0),
            (y == self.high) * (self.sides[2] > 0),
        )
        return np.where(np.isnan(y), np.nan, at_low + 2.0 * at_high)

    def limits(self, y: Floats) -> tuple[Floats, Floats]:
        """Of the interval that each value stands for, as v; NaN for an exact value."""
        lower = np.where(y <= self.low, -np.inf, self.to_v(y - self.step / 2))
        upper = np.where(y >= self.high, np.inf, self.to_v(y + self.step / 2))
        return (lower, upper) if self.step else (y * np.nan, y * np.nan)


def view_of_rating(cells: Floats) -> View:
    """Thresholds that give each level its share of a standard normal."""
    levels, counts = np.unique(cells, return_counts=True)
    if len(levels) < 2:
        return view_of_amount(cells)
    shares = counts / counts.sum()
    cuts = ndtri(np.cumsum(shares)[:-1])
    # The end levels are open, and stand at the means of their tails.
    densities = np.exp(-(cuts[[0, -1]] ** 2) / 2) / np.sqrt(2 * np.pi)
    first, last = densities / shares[[0, -1]] * [-1, 1]
    t = [2 * first - cuts[0], *cuts, 2 * last - cuts[-1]]
    knots = np.array([np.arange(len(levels) + 1) - 0.5, t])
    return View(levels, knots, STANDARD, 1.0, True, 0.0, len(levels) - 1.0, np.zeros(0), 1.0, False)


def is_crowded(counts: NDArray[Any]) -> bool:
    """Whether enough of a column is at the first of its many values for that to be a bound."""
    return len(counts) > 5 and counts[0] >= max(5, MIN_MASS * counts.sum())


def _stands_out(counts: NDArray[Any]) -> bool:
    return is_crowded(counts) and counts[0] >= 4 * counts[1:4].max()


def view_of_amount(
    cells: Floats,
    masses: Sequence[bool | None] = (None, None),
    *,
    is_count: bool = False,
    is_ranked: bool = False,
) -> View:
    """`masses` says whether the least and the greatest value are point masses, if that is known.

    If not, they are where they stand out. `is_ranked` puts normal scores in the place of a power.
    """
    values, counts = np.unique(cells, return_counts=True)
    size = np.abs(values).max() or 1.0
    span, is_whole = np.ptp(values) or size, bool((values == values.round()).all() and size < 2**53)
    low, high = values[0] - REACH * span, values[-1] + REACH * span
    low = max(low, 0.0) if values[0] >= 0 else low
    bounds = _stands_out(counts), _stands_out(counts[::-1])
    at_low, at_high = (
        b if known is None else known for b, known in zip(bounds, masses, strict=True)
    )
    low = values[0] if at_low or bounds[0] else low
    high = values[-1] if at_high or bounds[1] else high
    inside = slice(int(at_low), len(values) - at_high)
    sides = np.array([counts[inside].sum(), at_low * counts[0], at_high * counts[-1]], dtype=float)
    values, counts = values[inside], counts[inside]
    y = np.repeat(values, counts)
    sd = (y / size).std() * size or span
    has_ties = 1 < len(values) <= 0.75 * len(y) or counts.max() > max(5, MIN_MASS * len(y))
    step = 1.0 if is_count else float(np.diff(values).min(initial=span)) * has_ties

    if 0 <= values[0] < FAR_FROM_ZERO * sd:
        origin = max(low, 0.0) if at_low else 0.0
        above = values[values > origin] - origin
        unit = above.min(initial=span) / (1 if values[0] == origin else 10)
        if bounds[0] and not at_low:  # censored: the latent values go on far below the bound
            unit = np.median(y[y > values[0]]) / 2
    else:
        origin = np.median(y)
        unit = np.median(np.abs(y - origin)) or sd
    unit = max(unit, 1e-30 * span, 1e-12 * abs(origin))
    knots = np.array([[origin, origin + unit], [0.0, 1.0]])
    spaced = y[((np.arange(N_QUANTILES) + 0.5) * len(y) / N_QUANTILES).astype(np.int64)]
    quantiles = signed_log((spaced - origin) / unit)
    if np.ptp(quantiles) < 1e-9:
        quantiles = quantiles + STANDARD
    power = _marginal_power(quantiles)
    # A step is coarse if it is so anywhere but in the tails.
    slopes = np.exp((np.where(quantiles < 0, power - 2, power) - np.sign(quantiles)) * quantiles)
    if step / unit * np.quantile(slopes, 0.9) < COARSE_STEP * warp(quantiles, power).std():
        step = step * bool(counts.max() > max(5, MIN_MASS * len(y)))
    sides = sides if at_low or at_high else sides[:0]
    view = View(np.zeros(0), knots, quantiles, step, is_whole, low, high, sides, power, True)
    if is_ranked and len(values) > 2:
        ranks = (np.cumsum(counts) - counts / 2) / len(y)
        kept = np.unique(
            np.searchsorted(ranks, ndtr(np.linspace(-3, 3, 13))).clip(0, len(values) - 1)
        )
        if len(kept) > 2:
            knots = np.array([values[kept], ndtri(ranks[kept])])
            return view._replace(knots=knots, quantiles=STANDARD, power=1.0, learns_power=False)
    return view


def _marginal_power(quantiles: Floats) -> float:
    """The power under which the column as a whole is nearest to normal."""
    powers = np.linspace(0.05, 1.55, 16)
    fits = powers * quantiles.mean() - np.log(warp(quantiles[:, None], powers).std(axis=0))
    return float(powers[(fits - 0.005 * (powers - 1) ** 2).argmax()])
