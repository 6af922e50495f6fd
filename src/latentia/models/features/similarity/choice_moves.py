"""Moves on the features of additive clustering, given choices among triplets.

A trial offers two or three pairs, and one is chosen with probability proportional to its appeal,
exp(s_ij) (Luce 1959). So the log likelihood is

    sum over pairs of wins_ij s_ij  -  sum over trials of log(the summed appeal of its pairs).

Each pair lists the trials that offer it. A move visits only the pairs that it changes.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import implements, kernel
from latentia.compute.integers import int64
from latentia.compute.references import by_reference
from latentia.compute.variates import accept, draw_index, draw_weighted, shuffle
from latentia.models.features.exchange import (
    KINDS,
    decide,
    draw_member,
    exchange,
    grow,
    put_in,
    swap_slots,
    take_out,
)
from latentia.models.features.similarity.hyperparameters import ALPHA, SCALE, SHAPE, redraw_priors
from latentia.models.features.similarity.moves import list_members

LARGEST_SIMILARITY = 200.0  # The prior ends here, so that products of appeals stay finite.
LARGEST_APPEAL = math.exp(LARGEST_SIMILARITY)
ANCHOR_FLOOR = 0.3
WEIGHT_STEPS = 2


@by_reference
class ChoiceState(NamedTuple):
    """Items i < j are the pair numbered i * items + j. Pair 0 is nobody's, and has no appeal."""

    wins: NDArray[np.float64]  # (pairs,): how often each was chosen
    starts: NDArray[np.uint32]  # (pairs + 1,): where each pair's offers begin in `rivals`
    rivals: NDArray[np.uint32]  # (offers, 2): the other pairs of that trial, or pair 0
    appeals: NDArray[np.float64]  # (pairs,): exp(sum_k w_k f_ik f_jk)
    members: NDArray[np.bool_]  # (slots, items)
    weights: NDArray[np.float64]  # (slots,)
    count: NDArray[np.int64]  # type: ignore[assignment]
    hyper: NDArray[np.float64]  # alpha, and the weights' shape and scale
    learned: NDArray[np.bool_]  # which of those are learned
    log_rates: NDArray[np.float64]  # (items + 1,): of a column of each size, when alpha = 1
    listed: NDArray[np.int64]  # (items,), scratch: a feature's members
    pulls: NDArray[np.float64]  # (items,), scratch: how often to try each as a partner
    order: NDArray[np.int64]  # (slots,), scratch
    power: float  # of the likelihood: below 1 only in the warm-up


@kernel(allocates=False, inline=True)
def _pair(s: ChoiceState, i: int, j: int) -> np.uint64:
    return np.uint64(min(i, j) * len(s.listed) + max(i, j))


@kernel(allocates=False)
def _raise_item(s: ChoiceState, i: int, size: int, rise: float) -> float:
    """Raise item i's similarity to the first `size` listed items, and return the log gain.

    The pairs are raised one after another, so a trial that offers two of them needs no care.
    """
    appeals, rivals, factor = s.appeals, s.rivals, math.exp(rise)
    gain, growth = 0.0, 1.0
    for b in range(size):
        if s.listed[b] == i:
            continue
        pair = _pair(s, i, s.listed[b])
        before = appeals[pair]
        appeals[pair] = after = before * factor
        gain += rise * s.wins[pair] if after <= LARGEST_APPEAL or rise < 0 else -math.inf
        for offer in range(s.starts[pair], s.starts[pair + np.uint64(1)]):
            rest = appeals[rivals[offer, 0]] + appeals[rivals[offer, 1]]
            growth *= (after + rest) / (before + rest)
            if not 1e-100 < growth < 1e100:
                gain, growth = gain - math.log(growth), 1.0
    return s.power * (gain - math.log(growth))


@kernel(allocates=False)
def _scale_item(s: ChoiceState, i: int, size: int, factor: float) -> None:
    """As `_raise_item`, by log(factor), without weighing the change."""
    for b in range(size):
        if s.listed[b] != i:
            s.appeals[_pair(s, i, s.listed[b])] *= factor


@kernel(allocates=False)
def _scale_listed(s: ChoiceState, size: int, factor: float) -> None:
    for a in range(1, size):
        _scale_item(s, s.listed[a], a, factor)


@implements(put_in, ChoiceState)
@kernel(allocates=False)
def _put_in(s: ChoiceState, k: int) -> None:
    _scale_listed(s, list_members(s.members[k], s.listed), math.exp(s.weights[k]))


@implements(take_out, ChoiceState)
@kernel(allocates=False)
def _take_out(s: ChoiceState, k: int) -> None:
    _scale_listed(s, list_members(s.members[k], s.listed), math.exp(-s.weights[k]))


@implements(swap_slots, ChoiceState)
@kernel(allocates=False)
def _swap_slots(s: ChoiceState, a: int, b: int) -> None:
    s.weights[a], s.weights[b] = s.weights[b], s.weights[a]
    for i in range(len(s.listed)):
        s.members[a, i], s.members[b, i] = s.members[b, i], s.members[a, i]


@kernel(allocates=False)
def _set_pulls(s: ChoiceState, first: int) -> float:
    """Favour the items that were paired with `first` more often than expected. Returns the sum."""
    total = 0.0
    for j in range(len(s.listed)):
        pair = _pair(s, first, j)
        expected, variance = 0.0, 0.25
        for offer in range(s.starts[pair], s.starts[pair + np.uint64(1)]):
            rest = s.appeals[s.rivals[offer, 0]] + s.appeals[s.rivals[offer, 1]]
            chance = s.appeals[pair] / (s.appeals[pair] + rest)
            expected += chance
            variance += chance * (1 - chance)
        excess = max(s.wins[pair] - expected, 0.0)
        s.pulls[j] = 0.0 if j == first else ANCHOR_FLOOR + s.power * excess**2 / variance
        total += s.pulls[j]
    return total


@implements(grow, ChoiceState)
@kernel(allocates=False)
def _grow(s: ChoiceState, rng: Generator, k: int, replay: bool) -> float:
    """Start from a pair that is chosen unexpectedly often, with a weight from the prior."""
    n, members = len(s.listed), s.members[k]
    size = list_members(s.members[k], s.listed)
    first = draw_member(rng, members, size, n) if replay else draw_index(rng, n)
    all_pulls = _set_pulls(s, first)
    if replay:
        second = draw_member(rng, members, size - 1, first)
    else:
        second = draw_weighted(rng, s.pulls, n)
        s.weights[k] = s.hyper[SCALE] * rng.standard_gamma(s.hyper[SHAPE])
    weight = s.weights[k]
    if not 0 < weight < LARGEST_SIMILARITY:
        return -math.inf
    undo = math.exp(-weight)
    s.listed[0], s.listed[1] = first, second
    log_weight = _raise_item(s, second, int64(1), weight)
    size, i = 2, draw_index(rng, n)
    for _ in range(n):
        i = i + 1 if i + 1 < n else 0
        joins = True
        if i != first and i != second:
            gain = _raise_item(s, i, size, weight)
            log_odds = gain + s.log_rates[size + 1] - s.log_rates[size]
            joins, log_choice = decide(rng, log_odds, replay, members[i])
            log_weight -= log_choice
            if joins:
                log_weight += gain
                s.listed[size] = i
                size += 1
            else:
                _scale_item(s, i, size, undo)
        members[i] = joins
    _scale_listed(s, size, undo)
    proposal = s.pulls[second] / (all_pulls * n)
    log_rate = math.log(s.hyper[ALPHA]) + s.log_rates[size]
    return log_weight + log_rate - math.log(proposal * size * (size - 1))


@kernel(allocates=False)
def flip_members(rng: Generator, s: ChoiceState, k: int) -> None:
    """Offer each item in turn to join or leave feature k, which keeps two members at least."""
    size = list_members(s.members[k], s.listed)
    for i in range(len(s.listed)):
        step = -1 if s.members[k, i] else 1
        if size + step < 2:
            continue
        rise = step * s.weights[k]
        log_ratio = _raise_item(s, i, size, rise) + s.log_rates[size + step] - s.log_rates[size]
        if accept(rng, log_ratio):
            s.members[k, i] = step > 0
            size = list_members(s.members[k], s.listed)
        else:
            _scale_item(s, i, size, math.exp(-rise))


@kernel(allocates=False)
def redraw_weight(rng: Generator, s: ChoiceState, k: int) -> None:
    """A random walk on the log weight, in steps that are shorter when more trials bear on it."""
    n, size, old = len(s.listed), list_members(s.members[k], s.listed), s.weights[k]
    offers = len(s.rivals) * size * (size - 1) / (n * (n - 1))
    shortest = 1 / math.sqrt(1 + 0.1 * s.power * offers)
    log_step = 2.4 * shortest ** rng.random() * rng.standard_normal()
    new = old * math.exp(log_step)
    if not 0 < new < LARGEST_SIMILARITY:
        return
    log_ratio = s.hyper[SHAPE] * log_step - (new - old) / s.hyper[SCALE]
    for a in range(1, size):
        log_ratio += _raise_item(s, s.listed[a], a, new - old)
    if accept(rng, log_ratio):
        s.weights[k] = new
    else:
        _scale_listed(s, size, math.exp(old - new))


@kernel(allocates=False)
def sweep(rng: Generator, s: ChoiceState, exchanges: int) -> None:
    """Try some exchanges of features, and then move every feature and the hyperparameters."""
    for _ in range(exchanges):
        kind = draw_index(rng, len(KINDS))
        exchange(rng, s, KINDS[kind, 0], KINDS[kind, 1])
    count = s.count[0]
    for k in range(count):
        s.order[k] = k
    shuffle(rng, s.order, count)
    for k in range(count):
        flip_members(rng, s, s.order[k])
        for _ in range(WEIGHT_STEPS):
            redraw_weight(rng, s, s.order[k])
    redraw_priors(rng, s.hyper, s.learned, s.weights, count, len(s.listed))
