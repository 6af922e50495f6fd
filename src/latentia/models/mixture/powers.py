"""Metropolis moves of the columns' powers, with the clusters' parameters summed out.

A new power changes a column's latent values, so these moves need every row. Gaps keep their
latent values, and a value within an interval keeps its place in the column's own units.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel, subroutine
from latentia.compute.integers import int64
from latentia.compute.simd import WIDTH
from latentia.compute.variates import accept
from latentia.likelihoods.clusters import Clusters, log_evidence
from latentia.likelihoods.gaussian_kernels import packed
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.ordered import OrderedPart
from latentia.likelihoods.protocol import Floats, Rows
from latentia.likelihoods.views import MAX_POWER, MIN_POWER
from latentia.models.mixture.gibbs import Labels

STEP = 4.0  # over the root of the rows times the variance of v
N_TAIL = 20  # quantiles beyond one standard deviation


def update_powers(
    rng: Generator, layout: Layout, c: Clusters, seen: Rows, rows: Rows, labels: Labels
) -> None:
    """Each column's power, then all together, as columns that go together need like powers."""
    each = zip(layout.parts, layout.blocks, layout.own_hyper(c.hyper), strict=True)
    for p, (part, b, hyper) in enumerate(each):
        if not isinstance(part, OrderedPart) or not part.learns_power.any():
            continue
        own, powers = slice(b.first, b.first + part.n_encoded), hyper[-part.width :]
        columns = PartColumns(
            np.ascontiguousarray(seen.x[:, own]),
            np.ascontiguousarray(rows.x[:, own]),
            part.quantiles,
            layout.rounding[own],
            part.at_weight,
            b.stats + part.sides.n_statistics,
            part.fills_gaps,
        )
        _move_powers(rng, c, p, columns, labels, powers, np.flatnonzero(part.learns_power))
        rows.x[:, own] = columns.z


class PartColumns(NamedTuple):
    """One part's encoded columns."""

    v: Floats
    z: Floats
    quantiles: Floats
    steps: Floats
    at_weight: int
    stats: int  # the row of a table at which the latent values' statistics start
    is_joint: bool


@subroutine
def _warp(v: float, power: float) -> float:
    rate = power - 2.0 if v < 0 else power
    return (math.exp(rate * v) - 1.0) / rate


@subroutine
def _centre_and_unit(quantiles: Floats, a: int, power: float) -> tuple[float, float]:
    first, mean, squares = _warp(quantiles[0, a], power), 0.0, 0.0
    for q in range(len(quantiles)):
        z = _warp(quantiles[q, a], power) - first
        mean, squares = mean + z / len(quantiles), squares + z * z / len(quantiles)
    return first + mean, math.sqrt(squares - mean * mean)


@kernel(allocates=False, vectorise=True)
def _add_scaled(into: Floats, x: Floats, factor: float) -> None:
    for a in range(len(into)):
        into[a] += factor * x[a]


@subroutine
def _rewarp(
    c: Clusters, x: PartColumns, labels: Labels, a: int, old: float, new: float, sums: Floats
) -> float:
    """Change column a's values and statistics. Returns the change in the log Jacobian."""
    d, log_jacobian = x.quantiles.shape[1], 0.0
    old_centre, old_unit = _centre_and_unit(x.quantiles, a, old)
    centre, unit = _centre_and_unit(x.quantiles, a, new)
    log_units = math.log(old_unit / unit)
    for k in range(len(sums)):
        for e in range(d + 2):
            sums[k, e] = 0.0
    for i in range(len(labels)):
        v, z, own, w = x.v[i, a], x.z[i, a], sums[labels[i]], x.z[i, x.at_weight]
        if math.isnan(v):
            continue
        if x.steps[a] > 0:
            raw = old_centre + old_unit * z
            rate = old - 2.0 if raw < 0 else old
            v = math.log(1.0 + rate * raw) / rate
        moved = (_warp(v, new) - centre) / unit
        log_jacobian += (new - old) * v + log_units
        if x.is_joint:
            _add_scaled(own[:d], x.z[i], w * (moved - z))
        own[d] += w * (moved - z)
        own[d + 1] += w * (moved * moved - z * z)
        x.z[i, a] = moved
    for k in range(len(sums)):
        table = c.tables[k // WIDTH, x.stats :, k % WIDTH]
        table[a if x.is_joint else 3 * a + 1] += sums[k, d]
        table[d + packed(a) + a if x.is_joint else 3 * a + 2] += sums[k, d + 1]
        for e in range(d if x.is_joint else 0):
            if e != a:
                table[d + packed(max(a, e)) + min(a, e)] += sums[k, e]
    return log_jacobian


@subroutine
def _copy(source: Floats, target: Floats) -> None:
    for e in range(len(source)):
        target[e] = source[e]


@kernel
def _move_powers(
    rng: Generator,
    c: Clusters,
    part: int,
    x: PartColumns,
    labels: Labels,
    powers: Floats,
    learned: NDArray[np.int64],
) -> None:
    n, d, tables = len(labels), len(powers), c.tables.reshape(-1)
    sums, kept = np.empty((len(c.tables) * WIDTH, d + 2)), np.empty((d, n))
    kept_tables, first_powers = np.empty(len(tables)), powers.copy()
    fit = log_evidence(c, part, int64(-1))
    for move in range(len(learned) + 2 * (len(learned) > 1)):
        moved = learned[move : move + 1] if move < len(learned) else learned[:]
        spread = 0.0
        for a in moved:
            spread += (x.quantiles[-N_TAIL, a] - x.quantiles[N_TAIL - 1, a]) ** 2 / 4
        step = min(0.7, STEP / math.sqrt(n * spread + 1e-12)) * math.exp(-1.2 * rng.random())
        step *= rng.standard_normal()
        is_possible = True
        for a in moved:
            is_possible &= MIN_POWER <= powers[a] + step <= MAX_POWER
        if not is_possible:
            continue
        _copy(tables, kept_tables)
        log_jacobian = 0.0
        for a in moved:
            _copy(x.z[:, a], kept[a])
            log_jacobian += _rewarp(c, x, labels, a, powers[a], powers[a] + step, sums)
        proposed = log_evidence(c, part, int64(-1))
        if accept(rng, proposed - fit + log_jacobian):
            fit = proposed
            for a in moved:
                powers[a] += step
        else:
            _copy(kept_tables, tables)
            for a in moved:
                _copy(kept[a], x.z[:, a])
    for a in learned:
        if x.steps[a] > 0 and powers[a] != first_powers[a]:
            centre, unit = _centre_and_unit(x.quantiles, a, powers[a])
            for i in range(n):
                for at in (x.at_weight + 1 + a, x.at_weight + 1 + d + a):
                    x.z[i, at] = (_warp(x.v[i, at], powers[a]) - centre) / unit
