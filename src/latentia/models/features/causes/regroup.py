"""Moves on two causes, with both their activations summed out: split, merge and transfer.

Two near copies of a cause share its cases between them. Neither can go while the other's
activations stand still, so moves on one cause at a time keep them for ever.
"""

import math

from numpy.random import Generator

from latentia.compute.compiled import kernel
from latentia.compute.integers import int64
from latentia.compute.variates import accept, draw_index
from latentia.models.features.causes.moves import (
    ABSENT,
    ALPHA,
    MISSING,
    PRESENT,
    PREVALENCE,
    STRENGTH,
    STRIDE,
    CauseState,
    add_activations,
    quiet_chance,
)
from latentia.models.features.exchange import swap_slots


@kernel(allocates=False, vectorise=True)
def _log_pair_gain(s: CauseState, a: int, b: int) -> float:
    """The likelihood ratio of adding both causes, where a sign in both trades for one of them.

    Leaves P(y_a + 2 y_b) for each case in the four rows of `belief`.
    """
    p = s.hyper[PREVALENCE]
    for t in range(s.n_cases):
        s.belief[0, t], s.belief[3, t] = (1 - p) * (1 - p), p * p
        s.belief[1, t] = s.belief[2, t] = p * (1 - p)
    total, product = 0.0, 1.0
    for i in range(len(s.own)):
        in_a, in_b = int64(s.members[a, i]), int64(s.members[b, i])
        if in_a + in_b == 0:
            continue
        traded = in_a * in_b * s.trades[i]
        before, after = quiet_chance(s.hyper, s.own[i]), quiet_chance(s.hyper, s.own[i] - traded)
        for on in range(3):
            absent = s.spared[on] / (1 - traded * p * s.hyper[STRENGTH])
            for n in range(s.degrees[i] + 1):
                present = (1 - after * s.spared[n + on]) / (1 - before * s.spared[n])
                s.factors[on, STRIDE * n + ABSENT] = absent
                s.factors[on, STRIDE * n + PRESENT] = present
                s.factors[on, STRIDE * n + MISSING] = 1.0
        for t in range(s.n_cases):
            cell = s.cells[i, t]
            neither = s.belief[0, t] * s.factors[0, cell]
            only_a = s.belief[1, t] * s.factors[in_a, cell]
            only_b = s.belief[2, t] * s.factors[in_b, cell]
            both = s.belief[3, t] * s.factors[in_a + in_b, cell]
            mean = neither + only_a + only_b + both
            s.belief[0, t], s.belief[1, t] = neither / mean, only_a / mean
            s.belief[2, t], s.belief[3, t] = only_b / mean, both / mean
            product *= mean
            if not 1e-100 < product < 1e100:
                total += math.log(product)
                product = 1.0
    return total + math.log(product)


@kernel(allocates=False)
def _draw_pair(rng: Generator, s: CauseState, a: int, b: int) -> None:
    for t in range(s.n_cases):
        remaining, both_bits = rng.random() - s.belief[0, t], 0
        while remaining >= 0 and both_bits < 3:
            both_bits += 1
            remaining -= s.belief[both_bits, t]
        s.active[a, t], s.active[b, t] = both_bits % 2, both_bits // 2


@kernel(allocates=False)
def _log_split_odds(s: CauseState, a: int, b: int, own_back: int) -> float:
    """The prior of causes a and b over that of their union, over the chance of this split."""
    size_a = size_b = both = 0
    log_odds = log_alpha = math.log(s.hyper[ALPHA])
    for i in range(len(s.own)):
        size_a += s.members[a, i]
        size_b += s.members[b, i]
        if s.members[a, i] and s.members[b, i]:
            both += 1
            if s.trades[i]:
                log_odds += math.log(s.own[i] + own_back) - log_alpha - s.log_rates[1]
    if min(size_a, size_b) < 2:
        return -math.inf
    single = size_a + size_b - 2 * both
    log_odds += s.log_rates[size_a] + s.log_rates[size_b] - s.log_rates[single + both]
    if not s.exclusive:  # the chance of going to both is uniform, and is integrated out
        log_odds -= math.lgamma(both + 1) + math.lgamma(single + 1) - math.lgamma(both + single + 2)
    return log_odds + single * math.log(2.0)


@kernel(allocates=False)
def _trade_overlap(s: CauseState, a: int, b: int, step: int) -> None:
    for i in range(len(s.own)):
        s.own[i] += step * (s.members[a, i] and s.members[b, i] and s.trades[i])


@kernel(allocates=False)
def regroup(rng: Generator, s: CauseState, split: bool) -> bool:
    """The causes that go take the last slots in use. Those that come take the first spare ones."""
    count, n_signs = s.count[0], len(s.own)
    kept = count - (1 if split else 2)
    if kept < 0:
        return False
    for k in range(count - 1, kept - 1, -1):
        swap_slots(s, draw_index(rng, k + 1), k)
    whole, a = (kept, count) if split else (count, kept)
    b, nobody, sign = a + 1, count + 2, 1 if split else -1
    to_both = 0.0 if s.exclusive else rng.random()
    for i in range(n_signs):
        s.members[nobody, i] = False
        if split:
            choice = rng.random()
            s.members[a, i] = s.members[whole, i] and choice < (1 + to_both) / 2
            s.members[b, i] = s.members[whole, i] and choice >= (1 - to_both) / 2
        else:
            s.members[whole, i] = s.members[a, i] or s.members[b, i]
    log_ratio = sign * (_log_split_odds(s, a, b, int64(not split)) - math.log(kept + 2))
    if not log_ratio > -math.inf:
        return False

    for k in range(kept, count):
        add_activations(s, k, int64(-1))
    _trade_overlap(s, a, b, int64(not split))
    log_ratio -= _log_pair_gain(s, kept, nobody if split else b)
    log_ratio += _log_pair_gain(s, count, b if split else nobody)
    accepted = accept(rng, log_ratio)
    _trade_overlap(s, a, b, -int64(accepted == split))
    if accepted:
        _draw_pair(rng, s, count, count + 1)
        s.count[0] += sign
        for k in range(kept, s.count[0]):
            swap_slots(s, k, count + k - kept)
    for k in range(kept, s.count[0]):
        add_activations(s, k, int64(1))
    return accepted


@kernel(allocates=False)
def _pull(s: CauseState, k: int, i: int) -> tuple[float, int]:
    """Sign i's affinity with the other signs of cause k, and the size of the cause."""
    pull, size = 0.0, 0
    for j in range(len(s.own)):
        pull += s.members[k, j] * s.affinity[i, j]
        size += s.members[k, j]
    return pull, size


@kernel(allocates=False)
def transfer(rng: Generator, s: CauseState) -> bool:
    """Pass a sign from one of its causes to another cause, chosen by its affinity with the sign."""
    i = draw_index(rng, len(s.own))
    giver = taker = int64(-1)
    held, pulls = 0, 0.0
    for k in range(s.count[0]):  # two reservoir samples
        if s.members[k, i]:
            held += 1
            giver = k if rng.random() * held < 1 else giver
        else:
            pull = _pull(s, k, i)[0]
            pulls += pull
            taker = k if rng.random() * pulls < pull else taker
    if giver < 0 or taker < 0:
        return False
    (back, size_giver), (forth, size_taker) = _pull(s, giver, i), _pull(s, taker, i)
    if size_giver == 2:
        return False
    log_ratio = math.log(back * pulls / (forth * (pulls - forth + back)))
    log_ratio += s.log_rates[size_giver - 1] - s.log_rates[size_giver]
    log_ratio += s.log_rates[size_taker + 1] - s.log_rates[size_taker]
    for j in range(len(s.own)):
        s.trades[j] = False
    for k in (giver, taker):
        add_activations(s, k, int64(-1))
    log_ratio -= _log_pair_gain(s, giver, taker)
    s.members[giver, i], s.members[taker, i] = False, True
    accepted = accept(rng, log_ratio + _log_pair_gain(s, giver, taker))
    s.members[giver, i], s.members[taker, i] = not accepted, accepted
    if accepted:
        _draw_pair(rng, s, giver, taker)
    for k in (giver, taker):
        add_activations(s, k, int64(1))
    return accepted
