"""Gibbs steps on all rows given a draw of the images, for tables of many rows.

The collapsed move updates the images' posterior twice for every row. Among many rows that
posterior hardly depends on any one, so drawing the images first mixes as well, at a tenth of the
cost. No feature is born here, and none loses its last row.
"""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from latentia.compute.compiled import kernel
from latentia.compute.variates import accept, draw_index
from latentia.models.features.buffet import log_shared_odds
from latentia.models.features.linear.state import LinearState
from latentia.models.features.linear.statistics import BETA, SIGMA_X, Matrix, Vector, add_multiple

CERTAIN = 37.0  # log odds beyond which a double cannot tell a probability from 0 or 1


@kernel(allocates=False, inline=True)
def _draw_level(rng: Generator, pull: float, length: float, log_odds: float, top: int) -> float:
    """The likelihood of the level w is exp(pull w - length w^2/2)."""
    log_total, value = 0.0, 0.0
    for level in range(1, top + 1):
        gap = log_odds + level * (pull - 0.5 * length * level) - log_total
        if gap > CERTAIN or (gap > -CERTAIN and rng.random() * (1 + math.exp(-gap)) < 1):
            value = float(level)
        if level < top:
            log_total += max(gap, 0.0) + math.log1p(math.exp(-abs(gap)))
    return value


@kernel(allocates=False, inline=True)
def _set_value(
    w: Vector, pull: Vector, likeness: Matrix, sizes: NDArray[np.int64], j: int, value: float
) -> None:
    add_multiple(pull, w[j] - value, likeness[j], len(pull))
    sizes[j] += int(value != 0.0) - int(w[j] != 0.0)
    w[j] = value


@kernel(allocates=False, inline=True)
def _set_odds(odds: Matrix, j: int, size: int, n: int, beta: float) -> None:
    """The log prior odds of feature j, for a row that lacks it and for one that has it."""
    for has in range(2):
        odds[j, has] = log_shared_odds(min(max(size - has, 1), n - 1), n, beta)


@kernel(allocates=False)
def _redraw_values(
    rng: Generator,
    values: Matrix,
    pulls: Matrix,
    likeness: Matrix,
    sizes: NDArray[np.int64],
    order: NDArray[np.int64],
    odds: Matrix,
    beta: float,
    top: int,
) -> None:
    """`pulls` are the (rows, features) products of residuals and images, and `likeness` those of
    the images, both over the noise's variance. `values` is (features, rows), and `odds` scratch."""
    (n, count), log_top = pulls.shape, math.log(top)
    for j in range(count):
        _set_odds(odds, j, sizes[j], n, beta)
    for i in range(n):
        w, pull = values[:, i], pulls[i]
        for j in order:
            has = int(w[j] != 0.0)
            if sizes[j] > has:
                log_odds, length = odds[j, has] - log_top, likeness[j, j]
                value = _draw_level(rng, pull[j] + w[j] * length, length, log_odds, top)
                if value != w[j]:
                    _set_value(w, pull, likeness, sizes, j, value)
                    _set_odds(odds, j, sizes[j], n, beta)
        # Between two alike features, a row cannot pass by way of having both or neither.
        a, b = draw_index(rng, count), draw_index(rng, count)
        w_a, w_b = w[a], w[b]
        has_a, has_b = int(w_a != 0.0), int(w_b != 0.0)
        if w_a != w_b and sizes[a] > has_a and sizes[b] > has_b:
            step, length = w_b - w_a, likeness[a, a] + likeness[b, b] - 2 * likeness[a, b]
            log_ratio = (has_b - has_a) * (odds[a, has_a] - odds[b, has_b])
            if accept(rng, log_ratio + step * (pull[a] - pull[b] - 0.5 * step * length)):
                _set_value(w, pull, likeness, sizes, a, w_b)
                _set_value(w, pull, likeness, sizes, b, w_a)
                _set_odds(odds, a, sizes[a], n, beta)
                _set_odds(odds, b, sizes[b], n, beta)


def sweep_given_images(rng: Generator, p: LinearState) -> None:
    """For levels or binary values, with the cells as they stand."""
    s, images = p.s, p.images()
    k, sigma_x = len(images), s.hyper[SIGMA_X]
    if k == s.first:
        return
    noise = rng.standard_normal(images.shape)
    images += sigma_x * solve_triangular(s.factor[:k, :k], noise, lower=True, trans="T")
    weighed = images[s.first :].T / sigma_x**2
    likeness, W = images @ weighed, p.c.values[:k]
    pulls = p.c.x @ weighed - W.T @ likeness
    state = p.values, pulls, likeness[s.first :], s.sizes[s.first : k]
    order, before = rng.permutation(k - s.first), W.copy()
    _redraw_values(rng, *state, order, np.zeros((len(order), 2)), s.hyper[BETA], s.n_levels)
    moved = np.flatnonzero((before != W).any(axis=0))
    old, new = before[:, moved], W[:, moved]
    s.gram[:k, :k] += new @ new.T - old @ old.T
    s.cross[:k] += (new - old) @ p.c.x[moved]
