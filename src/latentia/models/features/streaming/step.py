"""One row of the filter of Wood and Griffiths (2007), with A summed out.

The proposal looks at the row. It finds a likely set of known features by least squares, and
draws each in turn from its conditional, starting there. The number of new features is summed out
of the weight, and then drawn from its own conditional.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel, subroutine
from latentia.compute.references import by_reference
from latentia.compute.variates import draw_weighted
from latentia.inference.ancestry import Steps
from latentia.inference.particles import (
    COUNT,
    NOVELTY,
    SURPRISE,
    UNNAMED,
    Ints,
    effective_size,
    normalise,
    resample,
)
from latentia.models.features.buffet import singleton_rate
from latentia.models.features.linear.state import append_slot
from latentia.models.features.linear.statistics import (
    ALPHA,
    BETA,
    SIGMA_X,
    LinearStatistics,
    Matrix,
    Vector,
    add_multiple,
    count_row,
    dot,
    project_row,
    refactorise,
    ridge,
)

MAX_SLOTS = 63  # a row's features are the bits of one integer
LEAST_SQUARES_PASSES = 6
MIN_CHANCE = 1e-3  # the least chance of either choice, which bounds the weights
FRESH_EVERY = 256  # rows between factorisations, which end the drift of rank-one updates


@by_reference
class FeatureParticles(NamedTuple):
    """The fields of `LinearStatistics` for every particle, and what its features are called."""

    gram: NDArray[np.float64]
    cross: NDArray[np.float64]
    scatter: Matrix
    sizes: Ints
    used: Ints
    inverse: NDArray[np.float64]
    mean: NDArray[np.float64]
    names: Ints  # (particles, slots)
    flipped: NDArray[np.bool_]  # whether the name belongs to the feature's complement
    log_weights: Vector


@by_reference
class FeatureScratch(NamedTuple):
    values: Matrix  # (particles, slots): the row's
    weights: Vector  # (particles,)
    novelty: Vector  # (particles,)
    drawn: Ints  # (particles,)
    likeness: Matrix  # (slots, slots): products of the features' images, in units of sigma_x^2
    pull: Vector  # (slots,): their products with the residual
    chances: Vector  # (slots,)
    seen: Vector  # (width,)
    x: Vector  # (width,)
    masked: Vector  # (width,)


@subroutine
def statistics_of(d: FeatureParticles, s: LinearStatistics, p: int) -> LinearStatistics:
    """Particle p's, with the hyperparameters and scratch space of s."""
    return LinearStatistics(
        d.gram[p], d.cross[p], d.scatter[p], d.sizes[p], d.used[p], s.hyper, d.inverse[p],
        d.mean[p], s.first, s.n_levels, s.n_folded, s.scales, s.scale_spread, s.factor,
        s.gain, s.residual, s.order,
    )  # fmt: skip


@subroutine
def _terms(s: LinearStatistics, t: FeatureScratch, w: Vector) -> tuple[float, float]:
    """The residual's squares over sigma_x^2, and 1 + w'M w. It leaves the residual in `masked`."""
    spread = 1.0 + max(project_row(s, w, t.x), 0.0)
    for c in range(len(t.x)):
        t.masked[c] = s.residual[c] * t.seen[c] / s.hyper[SIGMA_X] ** 2
    return dot(t.masked, s.residual, len(t.x)), spread


@subroutine
def _log_fit(squares: float, spread: float, cells: float) -> float:
    return -0.5 * (cells * math.log(spread) + squares / spread)


@subroutine
def _rough_fit(squares: float, spread: float, cells: float, own: float, log_rate: float) -> float:
    """With no new feature, or with one if that is likelier."""
    spread = max(spread, 1.0)
    return max(_log_fit(squares, spread, cells), log_rate + _log_fit(squares, spread + own, cells))


@kernel(allocates=False)
def _launch(s: LinearStatistics, t: FeatureScratch, w: Vector, total: float) -> tuple[float, float]:
    """Round the least squares fit within the unit cube, which has no false minimum."""
    k, width = s.used[0], len(t.x)
    for j in range(len(w)):
        w[j] = j < s.first
    _terms(s, t, w)
    for j in range(k):
        t.pull[j] = dot(t.masked, s.mean[j], width)
    for j in range(k):
        for c in range(width):
            t.masked[c] = s.mean[j, c] * t.seen[c] / s.hyper[SIGMA_X] ** 2
        for i in range(j + 1):
            t.likeness[i, j] = t.likeness[j, i] = dot(t.masked, s.mean[i], width)
    for _ in range(LEAST_SQUARES_PASSES):
        for j in range(s.first, k):
            share = s.sizes[j] / total  # the prior counts as a Gaussian with its mean and variance
            precision = 1.0 / (share * (1.0 - share))
            step = (t.pull[j] + precision * (share - w[j])) / (t.likeness[j, j] + precision)
            step = min(max(step, -w[j]), 1.0 - w[j])
            w[j] += step
            add_multiple(t.pull, -step, t.likeness[j], k)
    for j in range(s.first, k):
        value = 1.0 if w[j] > 0.5 else 0.0
        add_multiple(t.pull, w[j] - value, t.likeness[j], k)
        w[j] = value
    return _terms(s, t, w)


@kernel(allocates=False)
def _propose(
    rng: Generator, s: LinearStatistics, t: FeatureScratch, w: Vector, n: int, greedy: bool
) -> float:
    """Set the known features of the nth row, and return log prior/proposal."""
    k, total, cells = s.used[0], s.hyper[BETA] + n - 1, dot(t.seen, t.seen, len(t.seen))
    own, log_rate = 1.0 / ridge(s, s.first), math.log(s.hyper[ALPHA] * s.hyper[BETA] / total)
    squares, spread = _launch(s, t, w, total)
    fit, ratio = _rough_fit(squares, spread, cells, own, log_rate), 1.0
    log_ratio = 0.0
    for scan in range(2):
        for j in range(s.first, k):
            step, share = 1.0 - 2.0 * w[j], s.sizes[j] / total
            new_squares = squares + t.likeness[j, j] - 2.0 * step * t.pull[j]
            new_spread = spread + s.inverse[j, j] + 2.0 * step * s.gain[j]
            new_fit = _rough_fit(new_squares, new_spread, cells, own, log_rate)
            prior = share if step > 0 else 1.0 - share
            odds = math.exp(max(min(new_fit - fit, 50.0), -50.0)) * prior / (1.0 - prior)
            flips = odds > 1.0
            if scan == 1:
                least = min(MIN_CHANCE, prior), min(MIN_CHANCE, 1.0 - prior)
                chance = min(max(odds / (1.0 + odds), least[0]), 1.0 - least[1])
                if greedy:
                    chance = 1.0 if flips else 0.0
                flips = rng.random() < chance
                ratio = prior / chance if flips else (1.0 - prior) / (1.0 - chance)
                log_ratio += math.log(ratio)
            if flips:
                w[j] += step
                squares, spread, fit = new_squares, new_spread, new_fit
                add_multiple(t.pull, -step, t.likeness[j], k)
                add_multiple(s.gain, step, s.inverse[j], k)
    return log_ratio


@kernel(allocates=False)
def most_new(rate: float) -> int:
    """A count of new features that the prior exceeds with probability under 1e-7."""
    return int(min(6.0 + rate + 6.0 * math.sqrt(rate), MAX_SLOTS))


@kernel(allocates=False)
def _finish(
    rng: Generator, s: LinearStatistics, t: FeatureScratch, w: Vector, n: int, greedy: bool
) -> tuple[float, float]:
    """Draw the new features and the missing cells, and count the row.

    Returns log p(row | its known features), and the probability of a new one.
    """
    rate, own = singleton_rate(n, s.hyper[ALPHA], s.hyper[BETA]), 1.0 / ridge(s, s.first)
    (squares, spread), cells = _terms(s, t, w), dot(t.seen, t.seen, len(t.seen))
    options, top, likeliest = 1 + min(most_new(rate), len(w) - s.used[0]), -math.inf, 0
    ceiling, log_prior = _log_fit(squares, max(spread, squares / max(cells, 1.0)), cells), -rate
    for count in range(options):
        t.chances[count] = log_prior + _log_fit(squares, spread + count * own, cells)
        if t.chances[count] > top:
            top, likeliest = t.chances[count], count
        log_prior += math.log(rate / (count + 1))
        if count > rate and log_prior + ceiling < top - 30.0:
            options = count + 1
            break
    mass = 0.0
    for count in range(options):
        t.chances[count] = math.exp(t.chances[count] - top)
        mass += t.chances[count]
    count = likeliest if greedy else draw_weighted(rng, t.chances, options)
    for _ in range(count):
        w[append_slot(s)] = 1.0
    # The background's prior is too wide to draw from, so the first row's gaps start at the centre.
    if n > s.first:
        sd = s.hyper[SIGMA_X] * math.sqrt(spread + count * own) * (not greedy)
        for c in range(len(t.x)):
            if t.seen[c] == 0.0:
                t.x[c] += sd * rng.standard_normal() - s.residual[c]
    count_row(s, w, t.x, 1.0)
    if n % FRESH_EVERY == 0:
        refactorise(s)
    constant = 0.5 * cells * math.log(2 * math.pi * s.hyper[SIGMA_X] ** 2)
    return top + math.log(mass) - constant, 1.0 - t.chances[0] / mass


@subroutine
def _copy(d: FeatureParticles, source: int, target: int) -> None:
    k = d.used[target, 0] = d.used[source, 0]
    d.scatter[target, 0] = d.scatter[source, 0]
    for j in range(d.names.shape[1]):
        d.sizes[target, j], d.names[target, j] = d.sizes[source, j], d.names[source, j]
        d.flipped[target, j] = d.flipped[source, j]
    for j in range(k):
        for i in range(k):
            d.gram[target, j, i] = d.gram[source, j, i]
            d.inverse[target, j, i] = d.inverse[source, j, i]
        for c in range(d.cross.shape[2]):
            d.cross[target, j, c], d.mean[target, j, c] = (
                d.cross[source, j, c],
                d.mean[source, j, c],
            )


@kernel(allocates=False)
def _renew(
    rng: Generator, d: FeatureParticles, t: FeatureScratch, parents: NDArray[np.int32]
) -> None:
    """Resample if half the particles are as good as lost. A survivor keeps its place."""
    n = len(parents)
    for p in range(n):
        t.weights[p], parents[p] = math.exp(d.log_weights[p]), p
    if effective_size(t.weights) > n / 2:
        return
    resample(rng, t.weights, t.drawn)
    for p in range(n):
        d.log_weights[p], parents[p] = -math.log(n), -1
    for p in t.drawn:
        parents[p] = p
    free = 0
    for q in range(1, n):
        if t.drawn[q] == t.drawn[q - 1]:
            while parents[free] >= 0:
                free += 1
            parents[free] = t.drawn[q]
            _copy(d, t.drawn[q], free)


@subroutine
def _find(
    names: Ints, flipped: NDArray[np.bool_], values: NDArray[np.float64], first: int, name: int
) -> int:
    """A slot of this name that the row has in one particle, or -1."""
    for j in range(first, len(names)):
        if names[j] == name and (values[j] != 0.0) != flipped[j]:
            return j
    return -1


@kernel(allocates=False)
def _vote(
    names: Ints,
    flipped: NDArray[np.bool_],
    values: NDArray[np.float64],
    weights: NDArray[np.float64],
    first: int,
    n_names: Ints,
    chosen: Ints,
) -> None:
    """List the features that most of the weight gives the row, and name the unnamed among them.

    Only the heaviest particle's features are candidates.
    """
    best, count, unnamed = 0, 0, int(np.int64(UNNAMED))  # not a literal, which compiles twice
    for p in range(len(weights)):
        best = p if weights[p] > weights[best] else best
    for j in range(first, names.shape[1]):
        name, votes = names[best, j], 0.0
        if (values[best, j] != 0.0) == flipped[best, j]:
            continue
        for p in range(len(weights)):
            votes += weights[p] * (_find(names[p], flipped[p], values[p], first, name) >= 0)
        if votes <= 0.5:
            continue
        if name == unnamed:
            name = n_names[0]
            n_names[0] += 1
        chosen[count] = name
        count += 1
        for p in range(len(weights)):
            slot = _find(names[p], flipped[p], values[p], first, unnamed)
            for other in range(first, names.shape[1] if slot >= 0 else 0):
                slot = -1 if names[p, other] == name else slot
            if slot >= 0:
                names[p, slot] = name


@kernel(allocates=False)
def advance(
    rng: Generator,
    d: FeatureParticles,
    shared: LinearStatistics,
    t: FeatureScratch,
    greedy: bool,
    x: Matrix,
    n_before: int,
    first: int,
    n_names: Ints,
    steps: Steps,
    figures: Matrix,
    named: Ints,
) -> int:
    """Take the rows from `first` on. Returns the next, short of the end if slots are needed."""
    (n_particles, slots), cell = d.names.shape, 0
    for i in range(first):
        cell += steps.n_fills[i]
    for i in range(first, len(x)):
        n = n_before + i + 1
        room = most_new(singleton_rate(n, shared.hyper[ALPHA], shared.hyper[BETA]))
        for p in range(n_particles):
            if min(d.used[p, 0] + room, MAX_SLOTS) > slots:
                return i
        _renew(rng, d, t, steps.parents[i])
        for p in range(n_particles):
            s, w, gap = statistics_of(d, shared, p), t.values[p], cell
            for c in range(len(t.x)):
                t.seen[c], t.x[c] = (0.0, 0.0) if math.isnan(x[i, c]) else (1.0, x[i, c])
            for j in range(s.used[0], slots):
                d.names[p, j], d.flipped[p, j] = UNNAMED, False
            log_ratio = _propose(rng, s, t, w, n, greedy)
            log_fit, t.novelty[p] = _finish(rng, s, t, w, n, greedy)
            d.log_weights[p] += log_ratio + log_fit
            for j in range(s.first, s.used[0]):
                steps.choices[i, p] |= int(w[j]) << (j - s.first)
            for c in range(len(t.x) if steps.n_fills[i] else 0):
                if t.seen[c] == 0.0:
                    steps.fills[gap, p] = t.x[c]
                    gap += 1
        cell += steps.n_fills[i]
        figures[i, SURPRISE] = -normalise(d.log_weights, t.weights)
        figures[i, NOVELTY] = min(dot(t.weights, t.novelty, n_particles), 1.0)
        for p in range(n_particles):
            figures[i, COUNT] += t.weights[p] * (d.used[p, 0] - shared.first)
        _vote(d.names, d.flipped, t.values, t.weights, shared.first, n_names, named[i])
    return len(x)
