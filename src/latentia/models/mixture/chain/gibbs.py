"""The collapsed Gibbs step (Neal 2000, algorithm 3), for every likelihood."""

import math
from typing import Any

from numpy.random import Generator

from latentia.compute.compiled import kernel, subroutine
from latentia.compute.integers import int64
from latentia.compute.simd import (
    WIDTH,
    exp,
    if_positive,
    largest,
    load,
    maximum,
    one_hot,
    spread,
    store,
    total,
)
from latentia.likelihoods.clusters import (
    Clusters,
    fill_gaps,
    move_row,
    open_gaps,
    score_row,
    size_of,
    take_offer,
    weigh_offers,
)
from latentia.likelihoods.protocol import SIZE, Floats, Labels, Rows
from latentia.priors.seating import Seating, discount_of, new_table_weight


@subroutine
def survey(c: Clusters) -> tuple[int, int, int]:
    """The number of clusters, the first empty slot (-1 if none), and the groups that hold both."""
    count, vacant, last = 0, -1, 0
    for k in range(len(c.tables) * WIDTH):
        if size_of(c, k) > 0:
            count, last = count + 1, k
        elif vacant < 0:
            vacant = last = k
    return count, vacant, last // WIDTH + 1


@subroutine
def draw_slot(rng: Generator, weights: Floats, n_groups: int) -> int:
    """A slot with probability proportional to its weight; -1 if none has any."""
    mass = spread(0.0)
    for g in range(n_groups):
        mass += load(weights, g)
    remaining, chosen = rng.random() * total(mass), -1
    for g in range(n_groups):
        in_group = total(load(weights, g))
        if remaining >= in_group and g < n_groups - 1:
            remaining -= in_group
            continue
        for k in range(WIDTH):
            if weights[g, k] > 0:
                chosen = g * WIDTH + k
                remaining -= weights[g, k]
                if remaining < 0:
                    return chosen
    return chosen


@subroutine
def _take_out(c: Clusters, seen: Rows, rows: Rows, i: int, k: int) -> int:
    """Returns the cluster whose statistics still hold row i, or -1.

    Most rows stay where they are, so `score_row` discounts them, and they move only if they must.
    """
    if k < 0 or not seen.gappy[i]:
        return k
    move_row(c, rows, i, k, -1.0)
    open_gaps(seen, rows, i)
    return int64(-1)


@subroutine
def _times_prior(
    c: Clusters, discount: float, fresh: float, holder: int, vacant: int, n: int, scores: Floats
) -> None:
    """Turn n groups' log densities into weights, by m_k - d, or by `fresh` in the vacant slot."""
    top = spread(-math.inf)
    for g in range(n):
        sizes = load(c.tables[g], SIZE) - one_hot(holder - g * WIDTH)
        prior = if_positive(sizes, sizes - discount, fresh * one_hot(vacant - g * WIDTH))
        store(scores, n + g, prior)
        top = maximum(if_positive(prior, load(scores, g), -math.inf), top)
    best = largest(top)
    for g in range(n):
        prior = load(scores, n + g)
        store(scores, g, if_positive(prior, prior * exp(load(scores, g) - best), 0.0))


@subroutine
def _put_in(
    rng: Generator, c: Clusters, offers: Any, rows: Rows, i: int, holder: int, k: int
) -> None:
    if holder >= 0:
        move_row(c, rows, i, holder, -1.0)
    if offers is not None:
        take_offer(offers, rows, i, k)
    elif rows.gappy[i]:
        fill_gaps(rng, c, rows, i, k)
    move_row(c, rows, i, k, 1.0)


@kernel(allocates=False)
def gibbs(
    rng: Generator,
    c: Clusters,
    seating: Seating,
    offers: Any,
    seen: Rows,
    rows: Rows,
    labels: Labels,
    first: int,
    scores: Floats,
) -> int:
    """Reseat rows from `first` on, with weights (m_k - d) p(row | cluster k without the row).

    `rows` is `seen` with its gaps filled. A row with gaps draws its cluster from what was seen of
    it, and then its gaps. A label of -1 is a row not yet seated. Returns the next row to do,
    which is short of the end if the clusters need more room.

    Unless `offers` is None, a row that moves takes the latent values that its new cluster offers
    it. All rows must then be seated, and their gaps count as filled.
    """
    discount = discount_of(seating)
    count, vacant, n_groups = survey(c)
    for i in range(first, len(labels)):
        if vacant < 0:
            return i
        old = int64(labels[i])
        alone = old >= 0 and size_of(c, old) == 1
        # 1. Take the row out.
        holder = _take_out(c, seen, rows, i, old) if offers is None else old
        # 2. Weigh each cluster, and a new one, by its prior mass times the row's density.
        score_row(c, rows, i, n_groups, holder, scores)
        if offers is not None:
            weigh_offers(offers, c, rows, i, n_groups, holder, scores)
        fresh = new_table_weight(seating, count - alone)
        _times_prior(c, discount, fresh, holder, vacant, n_groups, scores)
        # 3. Draw. A row that opens a cluster again keeps its slot.
        new = draw_slot(rng, scores, n_groups)
        if new < 0 or (alone and new == vacant):
            new = max(old, 0)
        # 4. Put the row back.
        if new != holder:
            _put_in(rng, c, offers, rows, i, holder, new)
            labels[i] = new
            if alone or size_of(c, new) == 1:
                count, vacant, n_groups = survey(c)
    return len(labels)
