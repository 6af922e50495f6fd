"""Metropolis moves of the columns' powers, with the clusters' parameters summed out.

A new power changes a column's latent values, so these moves need every row. Gaps keep their
latent values, and a value within an interval keeps its place in the column's own units.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from latentia.compute.compiled import kernel, subroutine
from latentia.compute.integers import int64
from latentia.compute.references import by_reference
from latentia.compute.simd import WIDTH, exp, if_positive, load, spread, store, total
from latentia.compute.variates import accept
from latentia.likelihoods.clusters import Clusters, log_evidence
from latentia.likelihoods.conjugate.gaussian_kernels import packed
from latentia.likelihoods.conjugate.reals import MEAN
from latentia.likelihoods.latent.ordered import OrderedPart
from latentia.likelihoods.latent.views import MAX_POWER, MIN_POWER, log_power_prior
from latentia.likelihoods.protocol import Block, Floats, Ints, Labels, Rows

STEP = 2.4  # standard deviations
NEGLIGIBLE = 0.5  # of a power's own standard deviation: such a part of a move is left out


@by_reference
class PowerColumns(NamedTuple):
    """One part's columns. Those of `v` and `quantiles` are rows here, padded to whole vectors."""

    part: int
    first: int
    at_weight: int
    stats: int  # the row of a table at which the latent values' statistics start
    powers: int  # their place among the hyperparameters
    shared: int  # that of S, or -1 if the columns stand alone
    v: Floats
    quantiles: Floats
    spreads: Floats  # of v; 0 if the power is fixed
    steps: Floats
    marginal_powers: Floats

    @classmethod
    def of(cls, p: int, part: OrderedPart, b: Block, seen: Rows, steps: Floats) -> "PowerColumns":
        d, latent = part.width, b.hyper + part.sides.n_hyper
        v = np.zeros((d, -(-len(seen.x) // WIDTH) * WIDTH))
        v[:, : len(seen.x)] = seen.x[:, b.first : b.first + d].T
        return cls(
            p,
            b.first,
            b.first + part.at_weight,
            b.stats + part.sides.n_statistics,
            b.hyper + part.n_hyper - d,
            latent + MEAN + d if part.fills_gaps else -1,
            v,
            part.quantiles.T.copy(),
            part.quantiles.std(axis=0) * part.learns_power,
            steps,
            np.array([view.power for view in part.view], dtype=np.float64),
        )


@subroutine
def _warp(v: float, power: float) -> float:
    rate = power - 2.0 if v < 0 else power
    return (math.exp(rate * v) - 1.0) / rate


@subroutine
def _warp_all(v: Floats, power: float, centre: float, unit: float, z: Floats) -> None:
    for i in range(0, len(v), WIDTH):
        rate = if_positive(load(v, i), power, power - 2.0)
        store(z, i, ((exp(rate * load(v, i)) - 1.0) / rate - centre) * (1.0 / unit))


@subroutine
def _centre_and_unit(quantiles: Floats, power: float, z: Floats) -> tuple[float, float]:
    first, sums, squares = _warp(quantiles[0], power), spread(0.0), spread(0.0)
    _warp_all(quantiles, power, first, 1.0, z)
    for q in range(0, len(quantiles), WIDTH):
        sums, squares = sums + load(z, q), squares + load(z, q) * load(z, q)
    mean = total(sums) / len(quantiles)
    return first + mean, math.sqrt(total(squares) / len(quantiles) - mean * mean)


@subroutine
def _invert(m: Floats) -> None:
    """A positive definite matrix, by Gauss and Jordan's elimination."""
    for p in range(len(m)):
        pivot, m[p, p] = 1.0 / max(m[p, p], 1e-12), 1.0
        for c in range(len(m)):
            m[p, c] *= pivot
        for a in range(len(m)):
            if a != p:
                factor, m[a, p] = m[a, p], 0.0
                for c in range(len(m)):
                    m[a, c] -= factor * m[p, c]


@subroutine
def _information(hyper: Floats, x: PowerColumns, n: int, m: Floats) -> None:
    """Roughly the powers' Fisher information. It must not depend on them, and takes only S.

    A power adds about s z^2/2 to its column, where s is the spread of v. That leaves
    n s_a s_b (S^-1)_ab S_ab r_ab, where r is the correlation.
    """
    for inverted in range(2):
        for a in range(len(m)):
            for c in range(a + 1):
                at, entry, scale = x.shared + packed(a), 1.0 * (a == c), 1.0
                if x.shared >= 0:
                    entry = hyper[at + c]
                    scale = math.sqrt(hyper[at + a] * hyper[x.shared + packed(c) + c])
                if inverted:
                    entry *= 0.5 * n * x.spreads[a] * x.spreads[c] * m[a, c] * entry / scale
                    entry += 10.0 * (a == c)  # the range is 2
                m[a, c] = m[c, a] = entry
        if not inverted:
            _invert(m)


@subroutine
def _rewarp(
    c: Clusters, x: PowerColumns, z: Floats, labels: Labels, a: int, new: Floats, sums: Floats
) -> None:
    """Give column a these values, and change the statistics with it."""
    d, is_joint = len(x.v), x.shared >= 0
    for k in range(len(sums)):
        for e in range(d + 2):
            sums[k, e] = 0.0
    for i in range(len(labels)):
        if not math.isnan(x.v[a, i]):
            row, changes = z[i, x.first :], sums[labels[i]]
            change = z[i, x.at_weight] * (new[i] - row[a])
            whole = d - d % WIDTH if is_joint else 0
            for e in range(0, whole, WIDTH):
                store(changes, e, load(changes, e) + change * load(row, e))
            for e in range(whole, d * is_joint):
                changes[e] += change * row[e]
            changes[d] += change
            changes[d + 1] += change * (new[i] + row[a])
            row[a] = new[i]
    for k in range(len(sums)):
        table = c.tables[k // WIDTH, x.stats :, k % WIDTH]
        table[a if is_joint else 3 * a + 1] += sums[k, d]
        table[d + packed(a) + a if is_joint else 3 * a + 2] += sums[k, d + 1]
        for e in range(d if is_joint else 0):
            if e != a:
                table[d + packed(max(a, e)) + min(a, e)] += sums[k, e]


@subroutine
def _copy(source: Floats, target: Floats) -> None:
    for e in range(len(source)):
        target[e] = source[e]


@kernel
def update_powers(
    rng: Generator,
    c: Clusters,
    x: PowerColumns,
    seen: Floats,
    z: Floats,
    labels: Labels,
    order: Ints,
) -> float:
    """A move for each column in `order`: alone, or with those that must bend as it does.

    Returns the change in the log Jacobian of the exact values.
    """
    n, d, tables = len(labels), len(x.v), c.tables.reshape(-1)
    powers, kept_tables = c.hyper[x.powers : x.powers + d], np.zeros((1, len(tables)))[0]
    sums, kept = np.zeros((len(c.tables) * WIDTH, d + 2)), np.zeros((d, n))
    new, covariance = np.zeros((1, max(x.v.shape[1], x.quantiles.shape[1])))[0], np.zeros((d, d))
    notes = np.zeros((7, d))
    centres, units, totals, counts = notes[0], notes[1], notes[2], notes[3]
    alone, shifts, first_powers = notes[4], notes[5], notes[6]
    _information(c.hyper, x, n, covariance)
    for a in range(d):
        alone[a], first_powers[a] = covariance[a, a] ** -0.5, powers[a]
        centres[a], units[a] = _centre_and_unit(x.quantiles[a], powers[a], new)
        for i in range(n if x.spreads[a] > 0 else 0):
            if not math.isnan(x.v[a, i]):
                if x.steps[a] > 0:
                    raw = centres[a] + units[a] * z[i, x.first + a]
                    rate = powers[a] - 2.0 if raw < 0 else powers[a]
                    x.v[a, i] = math.log(1.0 + rate * raw) / rate
                totals[a], counts[a] = totals[a] + x.v[a, i], counts[a] + 1
    _invert(covariance)
    fit, exact_change = log_evidence(c, x.part, int64(-1)), 0.0
    for lead in order:
        size, together = STEP * math.exp(-rng.random()) * rng.standard_normal(), rng.random() < 0.6
        is_possible = True
        for a in range(d):
            shift = covariance[lead, a] / math.sqrt(max(covariance[lead, lead], 1e-300))
            shift = shift * (abs(shift) > NEGLIGIBLE * alone[a]) if together else 0.0
            shifts[a] = size * (shift if together else alone[a] * (a == lead))
            is_possible &= MIN_POWER <= powers[a] + shifts[a] <= MAX_POWER
        if not is_possible:
            continue
        _copy(tables, kept_tables)
        log_ratio, exact = 0.0, 0.0
        for a in range(d):
            if shifts[a] != 0:
                centre, unit = _centre_and_unit(x.quantiles[a], powers[a] + shifts[a], new)
                _warp_all(x.v[a], powers[a] + shifts[a], centre, unit, new)
                for i in range(n):
                    kept[a, i] = z[i, x.first + a]
                _rewarp(c, x, z, labels, a, new, sums)
                log_jacobian = shifts[a] * totals[a] + counts[a] * math.log(units[a] / unit)
                log_ratio += log_power_prior(powers[a] + shifts[a], x.marginal_powers[a])
                log_ratio += log_jacobian - log_power_prior(powers[a], x.marginal_powers[a])
                exact += log_jacobian * (x.steps[a] == 0)
        proposed = log_evidence(c, x.part, int64(-1))
        is_taken = accept(rng, proposed - fit + log_ratio)
        if is_taken:
            fit, exact_change = proposed, exact_change + exact
        else:
            _copy(kept_tables, tables)
        for a in range(d):
            if shifts[a] != 0 and is_taken:
                powers[a] += shifts[a]
                centres[a], units[a] = _centre_and_unit(x.quantiles[a], powers[a], new)
            elif shifts[a] != 0:
                for i in range(n):
                    z[i, x.first + a] = kept[a, i]
    for a in range(d):
        if x.steps[a] > 0 and powers[a] != first_powers[a]:
            for i in range(n):
                for at in range(x.at_weight + 1 + a, x.at_weight + 1 + 2 * d, d):
                    z[i, at] = (_warp(seen[i, at], powers[a]) - centres[a]) / units[a]
    return exact_change
