"""One row of Fearnhead's (2004) filter, for every likelihood.

Particles point into one pool of clusters, so a cluster that many share is stored and scored once.
A cluster that takes a row is copied to a free slot first. Slot 0 stays empty, and is the prior.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel, subroutine
from latentia.compute.references import by_reference
from latentia.compute.simd import (
    WIDTH,
    exp,
    if_positive,
    largest,
    load,
    maximum,
    spread,
    store,
    total,
)
from latentia.inference.ancestry import Steps
from latentia.inference.particles import COUNT, NOVELTY, SURPRISE, UNNAMED, resample_optimally
from latentia.likelihoods.clusters import (
    Clusters,
    add_listed,
    fill_gaps,
    list_statistics,
    open_gaps,
    refresh,
    score_row,
)
from latentia.likelihoods.protocol import SIZE, Floats, Ints, Rows

ALIVE, N_NAMES, N_ROWS, DEPTH = range(4)  # the places of `MixtureParticles.tally`


@by_reference
class MixtureParticles(NamedTuple):
    members: NDArray[np.uint32]  # (labels, particles): each cluster's slot, then zeros
    counts: Ints  # (particles,)
    log_weights: Floats  # (particles,)
    names: Ints  # (slots,)
    tally: Ints  # DEPTH is the most clusters that a particle has


@by_reference
class MixtureScratch(NamedTuple):
    weights: Floats  # (particles,)
    held: Floats  # (slots,): the weight of the particles that have each
    scores: Floats  # (slots,)
    vectors: Floats  # (3, groups, WIDTH): the memory of `scores` and `held`, and spare scores
    successor: Ints  # (slots,): the first survivor that put the row there, or -1
    votes: Floats  # (slots,)
    candidates: Floats  # the weight of each label in each particle, and last of a new one
    chosen: Ints  # (particles,)
    sources: Ints  # (particles,): the slot that took the row
    targets: Ints  # (particles,): and its copy
    counts: Ints  # (particles,)
    members: NDArray[np.uint32]  # (particles,)


@subroutine
def _exponentiate(s: MixtureParticles, w: MixtureScratch) -> None:
    """Most survivors have one and the same weight."""
    log_weight, weight = 0.0, 1.0
    for p in range(s.tally[ALIVE]):
        if s.log_weights[p] != log_weight:
            log_weight, weight = s.log_weights[p], math.exp(s.log_weights[p])
        w.weights[p] = weight


@subroutine
def _survey(s: MixtureParticles, w: MixtureScratch) -> tuple[int, int, float]:
    """Fill `held`. Returns the slots in use, the groups that hold them, and the mean count."""
    alive, held, weights, mean = s.tally[ALIVE], w.held, w.weights, 0.0
    for slot in range(len(held)):
        held[slot] = 0.0
    for p in range(alive):
        mean += weights[p] * s.counts[p]
        for k in range(s.counts[p]):
            held[s.members[np.uint64(k), np.uint64(p)]] += weights[p]
    held[0], used, n_groups = 1.0, 0.0, 1
    for g in range(len(held) // WIDTH):
        in_group = total(if_positive(load(w.vectors[1], g), 1.0, 0.0))
        used, n_groups = used + in_group, g + 1 if in_group else n_groups
    return int(used), n_groups, mean


@kernel(allocates=False)
def _weigh(
    c: Clusters, alpha: float, scores: Floats, held: Floats, n_groups: int
) -> tuple[float, float]:
    """Turn log densities into m_k p(row | k)/exp(top). Returns top, and the sum over particles."""
    top, mass = spread(-math.inf), spread(0.0)
    for g in range(n_groups):
        top = maximum(if_positive(load(held, g), load(scores, g), -math.inf), top)
    best = largest(top)
    fresh = alpha * math.exp(scores[0, 0] - best)
    for g in range(n_groups):
        weight = load(c.tables[g], SIZE) * exp(load(scores, g) - best)
        store(scores, g, if_positive(load(held, g), weight, 0.0))
        mass += load(scores, g) * load(held, g)
    if not total(mass) + fresh > 0:  # no density that a double can hold: the row sits alone
        for g in range(n_groups):
            store(scores, g, spread(0.0))
        best, mass, fresh = -1e300, spread(0.0), 1.0
    scores[0, 0] = fresh
    return best, total(mass) + fresh


@subroutine
def _select(
    rng: Generator, s: MixtureParticles, w: MixtureScratch, mass: float, greedy: bool
) -> int:
    """Fill `chosen`. Candidates go label by label, so that alike particles choose differently."""
    alive, depth, fresh, scores = s.tally[ALIVE], s.tally[DEPTH], w.scores[0], w.scores
    scores[0] = 0.0
    for k in range(depth):
        slots, candidates = s.members[k], w.candidates[k * alive :]
        for p in range(alive):
            u = np.uint64(p)  # spares the test for a negative index
            candidates[u] = w.weights[u] * scores[slots[u]]
    for p in range(alive):
        w.candidates[depth * alive + p] = w.weights[p] * fresh
    scores[0] = fresh
    if not greedy:
        end = (depth + 1) * alive
        candidates = w.candidates[: end + -end % WIDTH]
        for j in range(end, len(candidates)):
            candidates[j] = 0.0
        return resample_optimally(rng, candidates, mass, w.chosen, s.log_weights)
    w.chosen[0] = 0
    for k in range(depth + 1):
        if w.candidates[k] > w.candidates[w.chosen[0]]:
            w.chosen[0] = k
    return 1


@subroutine
def _descend(
    s: MixtureParticles, w: MixtureScratch, n: int, parents: NDArray[np.int32], labels: Ints
) -> None:
    """Replace the particles by copies of the n survivors' parents."""
    alive, depth, k, deepest = s.tally[ALIVE], s.tally[DEPTH], 0, 0
    for q in range(n):
        while w.chosen[q] >= (k + 1) * alive:
            k += 1
        p = w.chosen[q] - k * alive
        parents[q], labels[q], w.counts[q] = p, min(k, s.counts[p]), s.counts[p] + (k == depth)
        w.sources[q], deepest = s.members[k, p], max(deepest, w.counts[q])
    for k in range(depth):
        slots = s.members[k]
        for q in range(n):
            w.members[np.uint64(q)] = slots[np.uint32(parents[np.uint64(q)])]
        for q in range(n):
            slots[np.uint64(q)] = w.members[np.uint64(q)]
        for q in range(n, alive):
            slots[q] = 0
    for q in range(n):
        s.counts[q] = w.counts[q]
    s.tally[ALIVE], s.tally[DEPTH] = n, deepest


@subroutine
def _copy_fills(seen: Rows, rows: Rows, i: int, fills: Floats, q: int) -> None:
    cell = 0
    for j in range(seen.x.shape[1]):
        if math.isnan(seen.x[i, j]):
            fills[cell, q] = rows.x[i, j]
            cell += 1
    for entry in range(seen.indptr[i], seen.indptr[i + 1]):
        if math.isnan(seen.values[entry]):
            fills[cell, q] = rows.values[entry]
            cell += 1


@kernel(allocates=False)
def _seat(
    rng: Generator,
    c: Clusters,
    s: MixtureParticles,
    w: MixtureScratch,
    seen: Rows,
    rows: Rows,
    i: int,
    labels: Ints,
    fills: Floats,
) -> None:
    """Give each survivor its cluster with the row in it. Those that chose alike share one."""
    listed = int(np.int64(0)) if seen.gappy[i] else list_statistics(c, rows, i)
    free = int(np.int64(0))
    for q in range(s.tally[ALIVE]):
        source = w.sources[q]
        first = w.successor[source]
        if first >= 0:
            w.targets[q] = w.targets[first]
            for cell in range(len(fills)):
                fills[cell, q] = fills[cell, first]
        else:
            while w.held[free] > 0:
                free += 1
            if seen.gappy[i]:
                open_gaps(seen, rows, i)
                fill_gaps(rng, c, rows, i, source)
                _copy_fills(seen, rows, i, fills, q)
                listed = list_statistics(c, rows, i)
            old, new = c.tables[source // WIDTH], c.tables[free // WIDTH]
            old_place, new_place = np.uint64(source % WIDTH), np.uint64(free % WIDTH)
            for stat in range(np.uint64(c.n_stats)):
                new[stat, new_place] = old[stat, old_place]
            add_listed(c, listed, free, 1.0)
            s.names[free], w.successor[source], w.targets[q] = s.names[source], q, free
            free += 1
        s.members[labels[q], q] = w.targets[q]
    refreshed = -1
    for q in range(s.tally[ALIVE]):
        w.successor[w.sources[q]] = -1
        g = w.targets[q] // WIDTH
        if g > refreshed and c.tables.shape[1] > c.n_stats:
            refresh(c, g, g + 1)
            refreshed = g


@subroutine
def _vote(s: MixtureParticles, w: MixtureScratch, n_groups: int) -> tuple[int, float]:
    """The survivors' likeliest name for the row's cluster, and the weight that it had before."""
    distinct, top = 0, 0
    for q in range(s.tally[ALIVE]):
        name, place = s.names[w.targets[q]], 0
        while place < distinct and w.chosen[place] != name:
            place += 1
        if place == distinct:
            w.chosen[place], w.votes[place] = name, 0.0
            distinct += 1
        w.votes[place] += w.weights[q]
        top = place if w.votes[place] > w.votes[top] else top
    name, mass = w.chosen[top], 0.0
    for slot in range(np.uint64(n_groups * WIDTH)):
        mass += w.held[slot] * w.scores[slot] * (s.names[slot] == name)
    return name, mass


@subroutine
def _give_name(s: MixtureParticles, w: MixtureScratch, name: int) -> None:
    """An unnamed cluster that took the row gets the name, unless it is in use beside it."""
    for q in range(s.tally[ALIVE]):
        if s.names[w.targets[q]] == UNNAMED:
            for k in range(s.counts[q]):
                if s.names[s.members[k, q]] == name:
                    w.successor[w.targets[q]] = q
    for q in range(s.tally[ALIVE]):
        if s.names[w.targets[q]] == UNNAMED and w.successor[w.targets[q]] < 0:
            s.names[w.targets[q]] = name
    for q in range(s.tally[ALIVE]):
        w.successor[w.targets[q]] = -1


@kernel(allocates=False)
def advance(
    rng: Generator,
    c: Clusters,
    s: MixtureParticles,
    w: MixtureScratch,
    alpha: float,
    greedy: bool,
    seen: Rows,
    rows: Rows,
    core: Rows,
    first: int,
    steps: Steps,
    figures: Floats,
    named: Floats,
) -> int:
    """Take the rows from `first` on. Returns the next, short of the end if more room is needed.

    `named` gets a name and its probability. Surprises leave out the rows' base measure.
    `core` is empty, or the rows in the form that their novelty is judged in.
    """
    cell = 0
    for i in range(first):
        cell += steps.n_fills[i]
    _exponentiate(s, w)
    used, n_groups, _ = _survey(s, w)
    for i in range(first, len(figures)):
        if used + min(used, len(s.counts)) > len(s.names) or s.tally[DEPTH] == len(s.members):
            return i
        score_row(c, rows, i, n_groups, -1, w.vectors[0])
        top, mass = _weigh(c, alpha, w.vectors[0], w.vectors[1], n_groups)
        figures[i, SURPRISE] = math.log(s.tally[N_ROWS] + alpha) - math.log(mass) - top
        figures[i, NOVELTY] = w.scores[0] / mass
        if len(core.x):
            score_row(c, core, i, n_groups, -1, w.vectors[2])
            core_mass = _weigh(c, alpha, w.vectors[2], w.vectors[1], n_groups)[1]
            figures[i, NOVELTY] = w.vectors[2, 0, 0] / core_mass

        _descend(s, w, _select(rng, s, w, mass, greedy), steps.parents[i], steps.choices[i])
        fills = steps.fills[cell : cell + steps.n_fills[i]]
        _seat(rng, c, s, w, seen, rows, i, steps.choices[i], fills)
        cell += steps.n_fills[i]
        s.tally[N_ROWS] += 1

        _exponentiate(s, w)
        name, its_mass = _vote(s, w, n_groups)
        if name == UNNAMED:
            name = s.tally[N_NAMES]
            s.tally[N_NAMES] += 1
        _give_name(s, w, name)
        named[i, 0], named[i, 1] = name, min(its_mass / mass, 1.0)
        used, n_groups, figures[i, COUNT] = _survey(s, w)
    return len(figures)
