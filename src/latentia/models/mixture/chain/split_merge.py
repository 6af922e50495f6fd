"""Sequentially allocated split-merge moves (Dahl 2003), for every likelihood.

Two rows are picked. If they share a cluster, its other rows are allocated between them one by one,
in random order; if not, their clusters may merge, and the reverse allocation has the same law.
`trial` is a spare group of clusters: the two halves are its lanes 0 and 1.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel, subroutine
from latentia.compute.integers import int64
from latentia.compute.simd import WIDTH, lane, spread, store
from latentia.compute.variates import draw_index, shuffle
from latentia.likelihoods.clusters import (
    Clusters,
    log_marginals,
    move_row,
    refresh,
    score_row,
    size_of,
)
from latentia.likelihoods.protocol import SIZE, Floats, Labels, Rows
from latentia.models.mixture.chain.gibbs import survey
from latentia.priors.seating import Seating, discount_of, new_table_weight

SPLIT_SHARE = 0.3  # of the attempts that pick clusters first
MERGE_EFFORT = 6.0  # over a split's. Overlapping clusters pass the first test of every merge


class Allocation(NamedTuple):
    """Working memory for allocating rows between two halves."""

    trial: Clusters
    members: NDArray[np.int32]  # the rows allocated
    second: NDArray[np.bool_]  # whether each went to the second half
    scores: Floats


class Proposal(NamedTuple):
    attempts_left: int
    first: int  # the two clusters, the same for a split; -1 if nothing is proposed
    second: int
    anchor_first: int
    anchor_second: int
    threshold: float  # accept a merge if log q exceeds it; a split, if its log ratio - log q does


@kernel(allocates=False)
def log_split_ratio(trial: Clusters, seating: Seating, merged_count: int) -> float:
    """log p(the halves apart) - log p(together), with `merged_count` clusters if together."""
    table, d = trial.tables[0], discount_of(seating)
    for s in range(trial.n_stats):
        table[s, 2] = table[s, 0] + table[s, 1]
    fits = log_marginals(trial, int64(0), int64(-1), int64(-1))
    result = math.log(new_table_weight(seating, merged_count)) - math.lgamma(1.0 - d)
    for k in range(3):
        result += (lane(fits, k) + math.lgamma(table[SIZE, k] - d)) * (1 if k < 2 else -1)
    return result


@subroutine
def _log_ratio_of_pair(
    c: Clusters, trial: Clusters, seating: Seating, a: int, b: int, count: int
) -> float:
    for s in range(c.n_stats):
        trial.tables[0, s, 0] = c.tables[a // WIDTH, s, a % WIDTH]
        trial.tables[0, s, 1] = c.tables[b // WIDTH, s, b % WIDTH]
    return log_split_ratio(trial, seating, count - 1)


@subroutine
def _screen(rng: Generator, effort: float, merge_effort: float, n: float, is_split: bool) -> float:
    """A move of n rows is tried with a probability that bounds its cost, and enters the ratio.

    Returns log P(the split is tried)/P(the merge is), or NaN if this move is not.
    """
    split, merge = min(1.0, effort / n), min(1.0, merge_effort / n)
    return math.log(split / merge) if rng.random() < (split if is_split else merge) else math.nan


@kernel(allocates=False)
def propose(
    rng: Generator,
    c: Clusters,
    trial: Clusters,
    seating: Seating,
    labels: Labels,
    attempts: int,
    effort: float,
    merge_effort: float,
) -> Proposal:
    """Make attempts until one is worth allocating.

    As q <= 1, merges of distant clusters fail on their statistics alone.
    """
    count = survey(c)[0]
    for left in range(attempts - 1 if len(labels) > 1 else -1, -1, -1):
        i, j = draw_index(rng, len(labels)), draw_index(rng, len(labels) - 1)
        j += j >= i
        a, b = int64(labels[i]), int64(labels[j])
        n = size_of(c, a) + (a != b) * size_of(c, b)
        tried = _screen(rng, effort, merge_effort, n, a == b)
        if math.isnan(tried):
            continue
        log_u = -rng.standard_exponential()
        if a == b:
            if new_table_weight(seating, count) > 0:
                return Proposal(left, a, b, i, j, log_u + tried)
            continue
        threshold = log_u + _log_ratio_of_pair(c, trial, seating, a, b, count) - tried
        if threshold < 0:
            return Proposal(left, a, b, i, j, threshold)
    return Proposal(0, -1, -1, -1, -1, 0.0)


@subroutine
def _nth_cluster(c: Clusters, n: int) -> int:
    k = -1
    while n >= 0:
        k += 1
        n -= size_of(c, k) > 0
    return k


@subroutine
def _nth_member(labels: Labels, k: int, n: int) -> int:
    i = -1
    while n >= 0:
        i += 1
        n -= labels[i] == k
    return i


@subroutine
def _log_choices(first: float, second: float, merged_count: int) -> float:
    """log P(these anchors, to merge)/P(the same, to split), if clusters are picked first."""
    n = first + second
    pairs = n * (n - 1.0) / (first * second * (merged_count + 1.0))
    return math.log(pairs * (1.0 - SPLIT_SHARE) / SPLIT_SHARE)


@subroutine
def _propose_by_cluster(
    rng: Generator, c: Clusters, trial: Clusters, seating: Seating, labels: Labels, effort: float
) -> Proposal:
    """One attempt that picks clusters, all alike, and then anchors, so that small ones get a turn.

    A split's threshold lacks `_log_choices`, which needs the sizes of its halves.
    """
    count, nothing = survey(c)[0], Proposal(0, -1, -1, -1, -1, 0.0)
    place, log_u = draw_index(rng, count), -rng.standard_exponential()
    a = b = _nth_cluster(c, place)
    n = size_of(c, a)
    if rng.random() < SPLIT_SHARE:
        if n < 2 or new_table_weight(seating, count) <= 0:
            return nothing
    elif count > 1:
        other = draw_index(rng, count - 1)
        b = _nth_cluster(c, other + (other >= place))
    else:
        return nothing
    tried = _screen(rng, effort, MERGE_EFFORT * effort, n + (a != b) * size_of(c, b), a == b)
    if math.isnan(tried):
        return nothing
    threshold = log_u + tried
    if a != b:
        threshold = log_u + _log_ratio_of_pair(c, trial, seating, a, b, count) - tried
        threshold += _log_choices(n, size_of(c, b), count - 1)
        if not threshold < 0:
            return nothing
    i, j = draw_index(rng, int(n)), draw_index(rng, int(size_of(c, b)) - (a == b))
    j += a == b and j >= i
    return Proposal(0, a, b, _nth_member(labels, a, i), _nth_member(labels, b, j), threshold)


@kernel(allocates=False)
def allocate_rows(
    rng: Generator, allocation: Allocation, discount: float, rows: Rows, labels: Labels, p: Proposal
) -> tuple[int, float]:
    """Allocate the clusters' rows. Returns their number, and the log probability of it, log q.

    The halves start from the anchors; without anchors (-1), from what `trial` holds. For a merge,
    each row goes where it now is, and the allocation ends once q is too small.
    """
    trial, n = allocation.trial, int64(0)
    if p.anchor_first >= 0:
        for s in range(trial.n_stats):
            store(trial.tables[0], s, spread(0.0))
        refresh(trial, int64(0), int64(1))
        for half in range(2):
            move_row(trial, rows, p.anchor_second if half else p.anchor_first, half, 1.0)
    for i in range(len(labels)):
        allocation.members[n] = i
        belongs = (labels[i] == p.first) | (labels[i] == p.second)
        n += belongs & (i != p.anchor_first) & (i != p.anchor_second)
    shuffle(rng, allocation.members, n)
    log_q, sizes = 0.0, trial.tables[0, SIZE]
    for m in range(n):
        i = int64(allocation.members[m])
        score_row(trial, rows, i, int64(1), int64(-1), allocation.scores)
        log_odds = allocation.scores[0, 1] - allocation.scores[0, 0]
        log_odds += math.log((sizes[1] - discount) / (sizes[0] - discount))
        unlikelier = math.exp(-abs(log_odds))
        if p.first == p.second:
            second = (rng.random() * (1.0 + unlikelier) < 1.0) == (log_odds > 0)
        else:
            second = labels[i] == p.second
        log_q -= math.log(1.0 + unlikelier) + (second != (log_odds > 0)) * abs(log_odds)
        if p.first != p.second and log_q < p.threshold:
            break
        allocation.second[m] = second
        move_row(trial, rows, i, int64(second), 1.0)
    return n, log_q


@kernel(allocates=False)
def commit_split(
    c: Clusters, allocation: Allocation, labels: Labels, p: Proposal, n: int, new: int
) -> None:
    labels[p.anchor_second] = new
    for m in range(n):
        if allocation.second[m]:
            labels[allocation.members[m]] = new
    for s in range(c.n_stats):
        c.tables[p.first // WIDTH, s, p.first % WIDTH] = allocation.trial.tables[0, s, 0]
        c.tables[new // WIDTH, s, new % WIDTH] = allocation.trial.tables[0, s, 1]


@subroutine
def _commit_merge(c: Clusters, labels: Labels, kept: int, emptied: int) -> None:
    for i in range(len(labels)):
        if labels[i] == emptied:
            labels[i] = kept
    for s in range(c.n_stats):
        c.tables[kept // WIDTH, s, kept % WIDTH] += c.tables[emptied // WIDTH, s, emptied % WIDTH]
        c.tables[emptied // WIDTH, s, emptied % WIDTH] = 0.0


@kernel(allocates=False)
def split_merge(
    rng: Generator,
    c: Clusters,
    allocation: Allocation,
    seating: Seating,
    rows: Rows,
    labels: Labels,
    attempts: int,
    effort: float,
) -> int:
    """Returns the attempts left, if the clusters need more room. Their caches go stale."""
    while attempts > 0:
        count, vacant, _ = survey(c)
        if vacant < 0:
            break
        trial, by_cluster, attempts = allocation.trial, attempts % 2 == 0, attempts - 1
        if by_cluster:
            p = _propose_by_cluster(rng, c, trial, seating, labels, effort)
        else:
            p = propose(rng, c, trial, seating, labels, int64(1), effort, MERGE_EFFORT * effort)
        if p.first < 0:
            continue
        n, log_q = allocate_rows(rng, allocation, discount_of(seating), rows, labels, p)
        if p.first != p.second:
            if log_q > p.threshold:
                _commit_merge(c, labels, p.first, p.second)
            continue
        log_ratio = log_split_ratio(trial, seating, count) - log_q
        if by_cluster:
            log_ratio += _log_choices(size_of(trial, int64(0)), size_of(trial, int64(1)), count)
        if log_ratio > p.threshold:
            commit_split(c, allocation, labels, p, n, vacant)
    return attempts
