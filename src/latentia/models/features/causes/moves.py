"""Moves on the graph of a noisy-OR model.

Two things make them strong. A cause that belongs to one sign alone is only counted, with its
activations summed out: it multiplies P(sign off) by 1 - prevalence * strength. And while a shared
cause gains or loses signs, its own activations are summed out too. A link can then be traded for
one of the sign's own causes, which changes how signs go together and leaves each sign's rate alone.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import implements, kernel
from latentia.compute.integers import int64, uint64
from latentia.compute.variates import accept, draw_index, draw_weighted
from latentia.models.features.exchange import (
    decide,
    draw_member,
    grow,
    put_in,
    swap_slots,
    take_out,
)

ALPHA, STRENGTH, LEAK, PREVALENCE = range(4)
ABSENT, PRESENT, MISSING, STRIDE = range(4)  # a cell holds its value + STRIDE * causes that are on
BLOCK = 16  # this many likelihood ratios can be multiplied without overflow


class CauseState(NamedTuple):
    cells: NDArray[np.uint16]  # (signs, cases)
    members: NDArray[np.bool_]  # (slots, signs): the shared causes
    active: NDArray[np.bool_]  # (slots, cases)
    count: NDArray[np.int64]  # type: ignore[assignment]
    own: NDArray[np.int64]  # (signs,): causes of this sign alone
    degrees: NDArray[np.int64]  # (signs,): shared causes, a bound on how many are on
    hyper: NDArray[np.float64]  # alpha, strength, leak, prevalence
    spared: NDArray[np.float64]  # (slots + 2,): (1 - strength)^n
    log_rates: NDArray[np.float64]  # (signs + 1,): of a column of each size, when alpha = 1
    affinity: NDArray[np.float64]  # (signs, signs): how often to try a pair as a new cause
    trades: NDArray[np.bool_]  # (signs,): whether a new link takes the place of an own cause
    belief: NDArray[np.float64]  # (4, cases), scratch: P(the cause in hand is off), P(on)
    factors: NDArray[np.float64]  # (3, cell values), scratch: likelihood ratios, by causes on
    n_cases: int  # the warm-up uses only the first cases
    exclusive: bool  # one cause for each sign: the CRP


@kernel(allocates=False, inline=True)
def quiet_chance(hyper: NDArray[np.float64], own: int) -> float:
    """P(a sign is absent | none of its shared causes is on)."""
    return (1 - hyper[LEAK]) * (1 - hyper[PREVALENCE] * hyper[STRENGTH]) ** own


@kernel(allocates=False)
def add_activations(s: CauseState, k: int, step: int) -> None:
    for i in range(len(s.own)):
        if s.members[k, i]:
            s.degrees[i] += step
            for t in range(s.n_cases):
                s.cells[i, t] += step * STRIDE * s.active[k, t]


@implements(put_in, CauseState)
@kernel(allocates=False)
def _put_in(s: CauseState, k: int) -> None:
    add_activations(s, k, int64(1))
    for i in range(len(s.own)):
        s.own[i] -= s.members[k, i] and s.trades[i]


@implements(take_out, CauseState)
@kernel(allocates=False)
def _take_out(s: CauseState, k: int) -> None:
    add_activations(s, k, int64(-1))
    for i in range(len(s.own)):
        s.own[i] += s.members[k, i] and s.trades[i]


@implements(swap_slots, CauseState)
@kernel(allocates=False)
def _swap_slots(s: CauseState, a: int, b: int) -> None:
    for i in range(len(s.own)):
        s.members[a, i], s.members[b, i] = s.members[b, i], s.members[a, i]
    for t in range(s.n_cases):
        s.active[a, t], s.active[b, t] = s.active[b, t], s.active[a, t]


@kernel(allocates=False)
def _set_factors(s: CauseState, i: int, link: int, own: int) -> None:
    """Each cell's likelihood ratio if sign i gains (or loses) the link and own causes."""
    before, after = quiet_chance(s.hyper, s.own[i]), quiet_chance(s.hyper, s.own[i] + own)
    absent = (1 - s.hyper[PREVALENCE] * s.hyper[STRENGTH]) ** own
    absent_if_on = absent * s.spared[1] if link > 0 else absent / s.spared[1]
    had = 1 if link < 0 else 0
    for n in range(s.degrees[i] + 1):
        cell = STRIDE * n
        s.factors[0, cell + ABSENT] = absent
        s.factors[1, cell + ABSENT] = absent_if_on
        s.factors[0, cell + PRESENT] = (1 - after * s.spared[n]) / (1 - before * s.spared[n])
        s.factors[1, cell + PRESENT] = (1 - after * s.spared[n + had + link]) / (
            1 - before * s.spared[n + had]
        )
        s.factors[0, cell + MISSING] = s.factors[1, cell + MISSING] = 1.0


@kernel(allocates=False, vectorise=True)
def _log_gain(s: CauseState, i: int) -> float:
    """log prod_t E[factor]: the likelihood ratio, with the cause in hand summed out."""
    total, product = 0.0, 1.0
    for start in range(0, s.n_cases, BLOCK):
        for t in range(uint64(start), uint64(min(start + BLOCK, s.n_cases))):
            cell = s.cells[i, t]
            product *= s.belief[0, t] * s.factors[0, cell] + s.belief[1, t] * s.factors[1, cell]
        if not 1e-100 < product < 1e100:
            total += math.log(product)
            product = 1.0
    return total + math.log(product)


@kernel(allocates=False, vectorise=True)
def _absorb(s: CauseState, i: int) -> None:
    """Update the belief by the factors of sign i."""
    for t in range(s.n_cases):
        off = s.belief[0, t] * s.factors[0, s.cells[i, t]]
        on = s.belief[1, t] * s.factors[1, s.cells[i, t]]
        s.belief[0, t] = off / (off + on) + 1e-280  # a zero could never recover
        s.belief[1, t] = on / (off + on) + 1e-280


@kernel(allocates=False)
def _forget(s: CauseState) -> None:
    prevalence = s.hyper[PREVALENCE]
    for t in range(s.n_cases):
        s.belief[0, t] = 1 - prevalence
        s.belief[1, t] = prevalence


@kernel(allocates=False)
def _draw_activations(rng: Generator, s: CauseState, k: int) -> None:
    for t in range(s.n_cases):
        s.active[k, t] = rng.random() < s.belief[1, t]


@kernel(allocates=False, inline=True)
def _log_own_odds(s: CauseState, i: int, own: int) -> float:
    """The log prior ratio for one own cause more or fewer."""
    if own == 0:
        return 0.0
    log_rate = math.log(s.hyper[ALPHA]) + s.log_rates[1]
    return own * (log_rate - math.log(s.own[i] + max(own, 0)))


@implements(grow, CauseState)
@kernel(allocates=False)
def _grow(s: CauseState, rng: Generator, k: int, replay: bool) -> float:
    """Start from two signs that go together; draw the activations last, from their conditional."""
    n, members = len(s.own), s.members[k]
    if replay:
        size = 0
        for i in range(n):
            size += members[i]
        first = draw_member(rng, members, size, n)
        second = draw_member(rng, members, size - 1, first)
    else:
        first = draw_index(rng, n)
        second = draw_weighted(rng, s.affinity[first], n)
    log_weight = -math.log(s.affinity[first, second] / n)
    _forget(s)
    size, offset = 0, draw_index(rng, n)
    for turn in range(n + 2):
        i = first if turn == 0 else second if turn == 1 else (offset + turn) % n
        if turn >= 2 and (i == first or i == second):  # noqa: SIM109
            continue
        own = -int64(s.trades[i])
        joins = s.own[i] + own >= 0
        if joins:
            _set_factors(s, i, int64(1), own)
            gain = _log_gain(s, i) + _log_own_odds(s, i, own)
            if turn >= 2:
                log_odds = gain + s.log_rates[size + 1] - s.log_rates[size]
                joins, log_choice = decide(rng, log_odds, replay, members[i])
                log_weight -= log_choice
            if joins:
                _absorb(s, i)
                log_weight += gain
                size += 1
        elif turn < 2:
            return -math.inf
        members[i] = joins
    if not replay:
        _draw_activations(rng, s, k)
    return log_weight + s.log_rates[size] + math.log(s.hyper[ALPHA] / (size * (size - 1)))


@kernel(allocates=False)
def choose_trades(rng: Generator, s: CauseState) -> None:
    """For the next exchange: trade with all signs, with none, or with a random half."""
    share = 1.0 if s.exclusive else 0.5 * draw_index(rng, int64(3))
    for i in range(len(s.own)):
        s.trades[i] = rng.random() < share


@kernel(allocates=False)
def revisit_cause(rng: Generator, s: CauseState, k: int, share: float) -> None:
    """Offer this share of the signs to join or leave cause k; then redraw where it is on."""
    add_activations(s, k, int64(-1))
    _forget(s)
    size = 0
    for i in range(len(s.own)):
        if s.members[k, i]:
            _set_factors(s, i, int64(1), int64(0))
            _absorb(s, i)
            size += 1
    for i in range(len(s.own)):
        link = -1 if s.members[k, i] else 1
        choice = rng.random() / share
        own = -link if s.exclusive or choice < 0.5 else 0
        if choice < 1 and size + link >= 2 and s.own[i] + own >= 0:
            _set_factors(s, i, link, own)
            log_prior = s.log_rates[size + link] - s.log_rates[size] + _log_own_odds(s, i, own)
            if accept(rng, log_prior + _log_gain(s, i)):
                _absorb(s, i)
                s.members[k, i] = link > 0
                s.own[i] += own
                size += link
    _draw_activations(rng, s, k)
    add_activations(s, k, int64(1))
