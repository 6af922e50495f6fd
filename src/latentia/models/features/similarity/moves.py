"""Moves on the features of additive clustering, at one temperature, with the constant summed out.

With residuals r over P observed pairs and a constant ~ N(0, tau^2), the log likelihood is
-precision/2 (sum r^2 - shrink (sum r)^2), where shrink = 1/(P + 1/(precision tau^2)).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import implements, kernel
from latentia.compute.variates import accept, draw_index, draw_weighted
from latentia.models.features.exchange import (
    decide,
    draw_member,
    grow,
    put_in,
    swap_slots,
    take_out,
)

HOPELESS = -37.0  # a uniform double cannot fall below exp of this
ANCHOR_FLOOR = 0.3


class AdditiveState(NamedTuple):
    observed: NDArray[np.float64]  # (items, items): 1 where a pair has a value; 0 on the diagonal
    residuals: NDArray[np.float64]  # (items, items): s - sum_k w_k f_ik f_jk, where observed
    sums: NDArray[np.float64]  # sum r and sum r^2, over i < j
    members: NDArray[np.bool_]  # (slots, items)
    weights: NDArray[np.float64]  # (slots,)
    count: NDArray[np.int64]  # type: ignore[assignment]
    log_rates: NDArray[np.float64]  # (items + 1,): of a column of each size, when alpha = 1
    links: NDArray[np.float64]  # (2, items), scratch: each item's sum r and pairs with a feature
    listed: NDArray[np.uint32]  # (items,), scratch: a feature's members
    precision: float
    shrink: float
    shape: float
    scale: float
    log_alpha: float
    log_gamma_constant: float  # -log(Gamma(shape) scale^shape)


@kernel(allocates=False, inline=True)
def _gain(s: AdditiveState, total: float, rise: float, residual: float, pairs: float) -> float:
    """The change in log likelihood when some pairs, of this summed residual, are fitted higher."""
    net = residual - s.shrink * pairs * total
    return s.precision * rise * (net - 0.5 * rise * pairs * (1 - s.shrink * pairs))


@kernel(allocates=False, inline=True)
def _log_weight_prior(s: AdditiveState, weight: float) -> float:
    return s.log_gamma_constant + (s.shape - 1) * math.log(weight) - weight / s.scale


@kernel(allocates=False, inline=True)
def list_members(is_member: NDArray[np.bool_], listed: NDArray[np.integer]) -> int:
    """Put a feature's items at the front of `listed`, and return their number."""
    size = 0
    for i in range(len(listed)):
        listed[size] = i
        size += is_member[i]
    return size


@kernel(allocates=False, inline=True)
def _raise_fit(s: AdditiveState, k: int, rise: float) -> None:
    size = list_members(s.members[k], s.listed)
    residual = pairs = 0.0
    for a in range(size):
        i = s.listed[a]
        for b in range(size):
            j = s.listed[b]
            residual += s.residuals[i, j]
            pairs += s.observed[i, j]
            s.residuals[i, j] -= rise * s.observed[i, j]
    s.sums[0] -= 0.5 * rise * pairs
    s.sums[1] += rise * (0.5 * rise * pairs - residual)


@implements(put_in, AdditiveState)
@kernel(allocates=False, inline=True)
def _put_in(s: AdditiveState, k: int) -> None:
    _raise_fit(s, k, s.weights[k])


@implements(take_out, AdditiveState)
@kernel(allocates=False, inline=True)
def _take_out(s: AdditiveState, k: int) -> None:
    _raise_fit(s, k, -s.weights[k])


@implements(swap_slots, AdditiveState)
@kernel(allocates=False, inline=True)
def _swap_slots(s: AdditiveState, a: int, b: int) -> None:
    s.weights[a], s.weights[b] = s.weights[b], s.weights[a]
    for i in range(len(s.listed)):
        s.members[a, i], s.members[b, i] = s.members[b, i], s.members[a, i]


@kernel(allocates=False, inline=True)
def _link(s: AdditiveState, i: int, sign: float) -> None:
    for j in range(len(s.listed)):
        s.links[0, j] += sign * s.residuals[i, j]
        s.links[1, j] += sign * s.observed[i, j]


@kernel(allocates=False, inline=True)
def _clear_links(s: AdditiveState) -> None:
    for j in range(len(s.listed)):
        s.links[0, j] = s.links[1, j] = 0.0


@kernel(allocates=False, inline=True)
def _link_members(s: AdditiveState, k: int) -> int:
    _clear_links(s)
    size = list_members(s.members[k], s.listed)
    for a in range(size):
        _link(s, s.listed[a], 1.0)
    return size


@implements(grow, AdditiveState)
@kernel(allocates=False, inline=True)
def _grow(s: AdditiveState, rng: Generator, k: int, replay: bool) -> float:
    """Start from a pair that is fitted too low, with a weight near its residual or the prior's."""
    n, members, total = len(s.listed), s.members[k], s.sums[0]
    constant = s.shrink * total
    size = list_members(s.members[k], s.listed)
    first = draw_member(rng, members, size, n) if replay else draw_index(rng, n)
    pull, pulls = s.links[0], 0.0
    for j in range(n):
        excess = max(s.residuals[first, j] - constant, 0.0) * s.observed[first, j]
        pull[j] = 0.0 if j == first else ANCHOR_FLOOR + s.precision * excess * excess
        pulls += pull[j]
    second = draw_member(rng, members, size - 1, first) if replay else draw_weighted(rng, pull, n)
    proposal = pull[second] / (pulls * n)

    centre, spread = max(s.residuals[first, second] - constant, 0.0), 1 / math.sqrt(s.precision)
    if not replay:
        if rng.random() < 0.5:
            s.weights[k] = abs(centre + spread * rng.standard_normal())
        else:
            s.weights[k] = s.scale * rng.standard_gamma(s.shape)
    weight = s.weights[k]
    if not weight > 0:
        return -math.inf
    log_prior = _log_weight_prior(s, weight)
    folded = math.exp(-0.5 * s.precision * (weight - centre) ** 2)
    folded += math.exp(-0.5 * s.precision * (weight + centre) ** 2)
    proposal *= 0.5 * (folded / (spread * math.sqrt(2 * math.pi)) + math.exp(log_prior))

    log_weight = _gain(s, total, weight, s.residuals[first, second], s.observed[first, second])
    total -= weight * s.observed[first, second]
    _clear_links(s)
    _link(s, first, 1.0)
    _link(s, second, 1.0)
    size, i = 2, draw_index(rng, n)
    for _ in range(n):
        i = i + 1 if i + 1 < n else 0
        joins = True
        if i != first and i != second:
            gain = _gain(s, total, weight, s.links[0, i], s.links[1, i])
            log_odds = gain + s.log_rates[size + 1] - s.log_rates[size]
            joins, log_choice = decide(rng, log_odds, replay, members[i])
            log_weight -= log_choice
            if joins:
                log_weight += gain
                total -= weight * s.links[1, i]
                size += 1
                _link(s, i, 1.0)
        members[i] = joins
    log_rate = s.log_alpha + s.log_rates[size] + log_prior
    return log_weight + log_rate - math.log(proposal * size * (size - 1))


@kernel(allocates=False, inline=True)
def flip_members(rng: Generator, s: AdditiveState, k: int) -> None:
    """Offer each item in turn to join or leave feature k, which keeps two members at least."""
    size = _link_members(s, k)
    for i in range(len(s.listed)):
        step = -1 if s.members[k, i] else 1
        if size + step < 2:
            continue
        rise, residual, pairs = step * s.weights[k], s.links[0, i], s.links[1, i]
        log_ratio = _gain(s, s.sums[0], rise, residual, pairs)
        log_ratio += s.log_rates[size + step] - s.log_rates[size]
        if log_ratio > HOPELESS and -rng.standard_exponential() <= log_ratio:
            if step < 0:
                _link(s, i, -1.0)
            for j in range(len(s.listed)):
                if s.members[k, j]:
                    s.residuals[i, j] -= rise * s.observed[i, j]
                    s.residuals[j, i] = s.residuals[i, j]
            s.links[0, i] -= rise * pairs
            if step > 0:
                _link(s, i, 1.0)
            s.sums[0] -= rise * pairs
            s.sums[1] += rise * (rise * pairs - 2 * residual)
            s.members[k, i] = step > 0
            size += step


@kernel(allocates=False, inline=True)
def redraw_weight(rng: Generator, s: AdditiveState, k: int) -> None:
    """Propose from the narrower of the likelihood and the prior, and accept by the other."""
    size = list_members(s.members[k], s.listed)
    residual = pairs = 0.0
    for a in range(size):
        for b in range(a):
            residual += s.residuals[s.listed[a], s.listed[b]]
            pairs += s.observed[s.listed[a], s.listed[b]]
    old, free = s.weights[k], pairs * (1 - s.shrink * pairs)
    if s.precision * free * s.shape * s.scale**2 > 1:
        new = old + (residual - s.shrink * pairs * s.sums[0]) / free
        new += rng.standard_normal() / math.sqrt(s.precision * free)
        log_ratio = (s.shape - 1) * math.log(abs(new) / old) - (new - old) / s.scale
    else:
        new = s.scale * rng.standard_gamma(s.shape)
        log_ratio = _gain(s, s.sums[0], new - old, residual, pairs)
    if new > 0 and accept(rng, log_ratio):
        s.weights[k] = new
        _raise_fit(s, k, new - old)
