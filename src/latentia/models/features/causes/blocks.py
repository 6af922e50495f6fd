"""Moves on two or three causes, with all their activations summed out.

Two near copies of a cause share its cases between them, and a cause with the signs of two others
holds the cases in which both are on. None can change while the others' activations stand still.
"""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel
from latentia.compute.integers import int64
from latentia.compute.variates import accept, draw_index, draw_weighted
from latentia.models.features.causes.moves import log_prevalence_gain, redraw_prevalence
from latentia.models.features.causes.state import (
    ALPHA,
    BLOCK_SIZE,
    PREVALENCE,
    STRENGTH,
    CauseState,
    apply_cause,
    background,
    cause_size,
    draw_logistic,
    expit,
    log_logistic,
    log_prior,
    log_product,
    set_slopes,
)
from latentia.models.features.exchange import swap_slots

LEAST_SPAN = 1e-100  # weights are normalised before they can have drifted by more than this
FINEST_SPLIT = 0.03  # the least spread of the differences between the logits of a split's halves


@kernel(allocates=False, vectorise=True)
def _sum_weights(s: CauseState, size: int) -> None:
    """Into `slopes`: over the combinations with the block's first cause off, and with it on."""
    for c in range(1 << size):
        sums, weights = s.slopes[c & 1], s.weights[c]
        for t in range(s.n_cases):
            sums[t] = weights[t] + (sums[t] if c > 1 else 0.0)


@kernel(allocates=False, vectorise=True)
def _normalise(s: CauseState, size: int) -> float:
    """Make each case's weights sum to 1, and return the log product of their sums."""
    for c in range(1 << size):
        factor, weights, s.factors[c] = s.factors[c], s.weights[c], 1.0
        for t in range(s.n_cases):
            weights[t] *= factor
    _sum_weights(s, size)
    total, scales, rest = log_product(s, 0.0, 1.0, 1.0), s.slopes[0], s.slopes[1]
    for t in range(s.n_cases):
        scales[t] = 1 / (scales[t] + rest[t])
    for c in range(1 << size):
        weights = s.weights[c]
        for t in range(s.n_cases):
            weights[t] = weights[t] * scales[t] + 1e-180  # a zero could never recover
    return total


@kernel(allocates=False, vectorise=True)
def _weigh_block(s: CauseState, size: int) -> float:
    """The log likelihood ratio of adding the block's causes. Bit j of a row of `weights` is on
    where cause j is."""
    for c in range(1 << size):
        prior, weights = 1.0, s.weights[c]
        for j in range(size):
            prior *= expit(s.prevalences[s.block[j]] * (1 if c >> j & 1 else -1))
        s.factors[c] = 1.0
        for t in range(s.n_cases):
            weights[t] = prior
    total, span, slopes = 0.0, 1.0, s.slopes[0]
    for i in range(len(s.own)):
        linked, least = 0, 1 - background(s, s.own[i], s.leaks[i])
        for j in range(size):
            linked |= s.members[s.block[j], i] << j
            least *= expit(-s.strengths[s.block[j], i]) if s.members[s.block[j], i] else 1.0
        if linked == 0:
            continue
        if span * least < LEAST_SPAN:
            total, span = total + _normalise(s, size), 1.0
        set_slopes(s, i)
        span, cases = span * least, s.listed[s.starts[i] :]
        for c in range(1 << size):
            miss, weights = 1.0, s.weights[c]
            for j in range(size):
                miss *= expit(-s.strengths[s.block[j], i]) if (c & linked) >> j & 1 else 1.0
            s.factors[c] *= miss  # an absent cell's, which the listed ones make up for
            per_miss = 1 / miss
            for j in range(s.n_listed[i] if c & linked else 0):
                weights[cases[j]] *= (1 + (miss - 1) * slopes[j]) * per_miss
    return total + _normalise(s, size)


@kernel(allocates=False)
def _weigh_slots(s: CauseState, first: int, size: int) -> float:
    for j in range(size):
        s.block[j] = first + j
    return _weigh_block(s, size)


@kernel(allocates=False)
def _draw_block(rng: Generator, s: CauseState, size: int, tilt: float) -> None:
    """From the weights, with the odds of the first cause multiplied by `tilt`."""
    _sum_weights(s, size)
    for t in range(s.n_cases):
        remaining, chosen = rng.random() * (s.slopes[0, t] + tilt * s.slopes[1, t]), 0
        for c in range((1 << size) - 1):
            remaining -= s.weights[c, t] * (tilt if c & 1 else 1.0)
            chosen += remaining >= 0
        for j in range(size):
            s.active[s.block[j], t] = chosen >> j & 1


@kernel(allocates=False)
def _choose_block(rng: Generator, s: CauseState, k: int, pulls: NDArray[np.float64]) -> int:
    """Cause k, and others that tend to have its signs."""
    for j in range(s.count[0]):
        shared = alone = 0.0
        for i in range(len(s.own)):
            if s.members[j, i]:
                strength = expit(s.strengths[j, i])
                alone += strength**2
                shared += strength * expit(s.strengths[k, i]) if s.members[k, i] else 0.0
        pulls[j] = (shared**2 / alone) ** 2 + 1e-100
    size = min(s.count[0], BLOCK_SIZE)
    for j in range(size):
        s.block[j] = draw_weighted(rng, pulls, s.count[0]) if j else k
        pulls[s.block[j]] = 0.0
    return size


@kernel(allocates=False)
def revisit_block(
    rng: Generator, s: CauseState, k: int, pulls: NDArray[np.float64], prune: bool
) -> None:
    """Redraw cause k's prevalence, and its activations together with those of causes like it.

    With `prune`, which is not exact, k goes if the joint density is higher without it.
    """
    size = _choose_block(rng, s, k, pulls)
    for j in range(size):
        apply_cause(s, s.block[j], int64(-1))
    _weigh_block(s, size)
    _sum_weights(s, size)
    log_rate = math.log(s.hyper[ALPHA]) + s.log_rates[cause_size(s, k)]
    goes = prune and log_prevalence_gain(s, s.prevalences[k], -math.inf) > log_rate
    _draw_block(rng, s, size, 0.0 if goes else redraw_prevalence(rng, s, k))
    for j in range(int64(goes), size):
        apply_cause(s, s.block[j], int64(1))
    if goes:
        s.count[0] -= 1
        swap_slots(s, k, s.count[0])


@kernel(allocates=False)
def _log_parting(
    s: CauseState, which: int, a: float, b: float, whole: float, spread: float
) -> float:
    """The prior of two logits over that of one, and over the density of their difference."""
    if s.spreads[which] == 0:
        return 0.0
    log_odds = log_prior(s, which, a) + log_prior(s, which, b) - log_prior(s, which, whole)
    return log_odds - log_logistic(a - b, 0.0, spread)


@kernel(allocates=False)
def _log_split_odds(s: CauseState, whole: int, a: int, by_cases: bool, spread: float) -> float:
    """The prior of causes a and a + 1 over that of their union, over the chance of this split."""
    b, x = a + 1, s.prevalences
    size_a, size_b, size = cause_size(s, a), cause_size(s, b), cause_size(s, whole)
    if min(size_a, size_b) < 2:
        return -math.inf
    log_odds = _log_parting(s, int64(PREVALENCE), x[a], x[b], x[whole], 1.0 if by_cases else spread)
    for i in range(len(s.own)):
        if s.members[a, i] and s.members[b, i]:
            x = s.strengths[:, i]
            log_odds += _log_parting(s, int64(STRENGTH), x[a], x[b], x[whole], spread)
    both = size_a + size_b - size
    log_odds += s.log_rates[size_a] + s.log_rates[size_b] - s.log_rates[size]
    if not s.exclusive:  # the chance of going to both is uniform, and is integrated out
        log_odds -= math.lgamma(both + 1) + math.lgamma(size - both + 1) - math.lgamma(size + 2)
    return log_odds + math.log(s.hyper[ALPHA]) + (size - both) * math.log(2.0)


@kernel(allocates=False)
def _split(
    rng: Generator, s: CauseState, whole: int, a: int, by_cases: bool, spread: float
) -> None:
    """The inverse of `_merge`, given random differences. The Jacobian is 1."""
    gap = draw_logistic(rng) * (1.0 if by_cases else spread) * (s.spreads[PREVALENCE] > 0)
    share, to_both = expit(gap), 0.0 if s.exclusive else rng.random()
    s.prevalences[a] = s.prevalences[whole] + (math.log(share) if by_cases else gap / 2)
    s.prevalences[a + 1] = s.prevalences[a] - gap
    for i in range(len(s.own)):
        choice = rng.random()
        s.members[a, i] = s.members[whole, i] and choice < (1 + to_both) / 2
        s.members[a + 1, i] = s.members[whole, i] and choice >= (1 - to_both) / 2
        parted = s.members[a, i] and s.members[a + 1, i] and s.spreads[STRENGTH] > 0
        gap = spread * draw_logistic(rng) if parted else 0.0
        s.strengths[a, i] = s.strengths[whole, i] + (1 - share) * gap
        s.strengths[a + 1, i] = s.strengths[whole, i] - share * gap


@kernel(allocates=False)
def _merge(s: CauseState, whole: int, a: int, by_cases: bool) -> None:
    """The odds of two causes add if they part its cases. If they part its signs, they average."""
    gap = s.prevalences[a] - s.prevalences[a + 1]
    share = expit(gap)
    s.prevalences[whole] = s.prevalences[a] - (math.log(share) if by_cases else gap / 2)
    for i in range(len(s.own)):
        in_a, in_b = s.members[a, i], s.members[a + 1, i]
        x, weight = s.strengths[:, i], share if in_a and in_b else 1.0 * in_a
        s.members[whole, i], x[whole] = in_a or in_b, weight * x[a] + (1 - weight) * x[a + 1]


@kernel(allocates=False)
def split_or_merge(rng: Generator, s: CauseState, split: bool) -> bool:
    """The causes that go take the last slots in use. Those that come take the first spare ones."""
    count, n_out = s.count[0], 1 if split else 2
    kept, n_in = count - n_out, 3 - n_out
    if kept < 0:
        return False
    for k in range(count - 1, kept - 1, -1):
        swap_slots(s, draw_index(rng, k + 1), k)
    whole, a = (kept, count) if split else (count, kept)
    by_cases = s.spreads[PREVALENCE] > 0 and not s.exclusive and rng.random() < 0.5
    spread = FINEST_SPLIT ** rng.random()
    if split:
        _split(rng, s, whole, a, by_cases, spread)
    else:
        _merge(s, whole, a, by_cases)
    log_odds = _log_split_odds(s, whole, a, by_cases, spread) - math.log(kept + 2)
    if not abs(log_odds) < math.inf:
        return False
    for k in range(kept, count):
        apply_cause(s, k, int64(-1))
    log_ratio = (n_in - n_out) * log_odds - _weigh_slots(s, kept, n_out)
    accepted = accept(rng, log_ratio + _weigh_slots(s, count, n_in))
    if accepted:
        _draw_block(rng, s, n_in, 1.0)
        s.count[0] = kept + n_in
        for j in range(n_in):
            swap_slots(s, kept + j, count + j)
    for k in range(kept, s.count[0]):
        apply_cause(s, k, int64(1))
    return accepted


@kernel(allocates=False)
def _pull(s: CauseState, k: int, i: int) -> float:
    """Sign i's affinity with the other signs of cause k."""
    pull = 0.0
    for j in range(len(s.own)):
        pull += s.members[k, j] * s.affinity[i, j]
    return pull


@kernel(allocates=False)
def transfer(rng: Generator, s: CauseState) -> bool:
    """Pass a link, with its strength, to another cause, chosen by its affinity with the sign."""
    i = draw_index(rng, len(s.own))
    giver = taker = int64(-1)
    held, pulls = 0, 0.0
    for k in range(s.count[0]):  # two reservoir samples
        if s.members[k, i]:
            held += 1
            giver = k if rng.random() * held < 1 else giver
        else:
            pull = _pull(s, k, i)
            pulls += pull
            taker = k if rng.random() * pulls < pull else taker
    if giver < 0 or taker < 0 or cause_size(s, giver) == 2:
        return False
    back, forth = _pull(s, giver, i), _pull(s, taker, i)
    log_ratio = math.log(back * pulls / (forth * (pulls - forth + back)))
    for k, step in ((giver, -1), (taker, 1)):
        log_ratio += s.log_rates[cause_size(s, k) + step] - s.log_rates[cause_size(s, k)]
        apply_cause(s, k, int64(-1))
    s.block[0], s.block[1], s.strengths[taker, i] = giver, taker, s.strengths[giver, i]
    log_ratio -= _weigh_block(s, int64(2))
    s.members[giver, i], s.members[taker, i] = False, True
    accepted = accept(rng, log_ratio + _weigh_block(s, int64(2)))
    s.members[giver, i], s.members[taker, i] = not accepted, accepted
    if accepted:
        _draw_block(rng, s, int64(2), 1.0)
    for k in (giver, taker):
        apply_cause(s, k, int64(1))
    return accepted
