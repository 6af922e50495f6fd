"""The state of the noisy-OR sampler, its priors, and the passes over the cases that moves share.

Strengths, leaks and prevalences are held as logits. Each is logistic around the logit of its
typical value. A spread of 0 makes them all equal to it, which is the classic model.

A cell's likelihood is linear in q = P(absent). If q is multiplied by f, it is multiplied by
1 + (f - 1) slope, where the slope is 1 if absent, -q/(1 - q) if present and 0 if missing.
So absent cells are all alike, and only the others, which are *listed*, are visited one by one.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import implements, kernel
from latentia.compute.integers import int64, uint64
from latentia.compute.references import by_reference
from latentia.models.features.exchange import swap_slots

ALPHA, STRENGTH, LEAK, PREVALENCE = range(4)
ABSENT, PRESENT, MISSING = range(3)
LARGEST_LOGIT = 20.0  # the prior ends here, so that likelihood ratios are bounded
BLOCK_SIZE = 3  # the most causes whose activations are summed out together
CHUNK = 256  # cases whose likelihood ratios are multiplied before a logarithm is taken


@by_reference
class CauseState(NamedTuple):
    cells: NDArray[np.uint8]  # (signs, cases)
    listed: NDArray[np.uint32]  # the cases in which a sign is not absent, sign after sign
    starts: NDArray[np.int64]  # (signs,): where each sign's begin
    n_listed: NDArray[np.int64]  # (signs,): how many of them are among the first `n_cases`
    spared: NDArray[np.float64]  # (signs, cases): prod (1 - strength) over the causes that are on
    members: NDArray[np.bool_]  # (slots, signs): the shared causes, which have two signs or more
    strengths: NDArray[np.float64]  # (slots, signs), meaningful for members
    prevalences: NDArray[np.float64]  # (slots,)
    active: NDArray[np.bool_]  # (slots, cases)
    count: NDArray[np.int64]  # type: ignore[assignment]
    leaks: NDArray[np.float64]  # (signs,)
    own: NDArray[np.int64]  # (signs,): causes of this sign alone, with activations summed out
    hyper: NDArray[np.float64]  # alpha, and the typical strength, leak and prevalence
    spreads: NDArray[np.float64]  # in the same places
    log_rates: NDArray[np.float64]  # (signs + 1,): of a column of each size, when alpha = 1
    affinity: NDArray[np.float64]  # (signs, signs): how often to try a pair as a new cause
    trades: NDArray[np.bool_]  # (signs,): whether a new link's effect comes out of the background
    odds: NDArray[np.float64]  # (cases,), scratch: that the cause in hand is on
    chances: NDArray[np.float64]  # (cases,), scratch: the same, as probabilities
    slopes: NDArray[np.float64]  # (3, cases), scratch: the terms of `log_product`
    factors: NDArray[np.float64]  # (2^BLOCK_SIZE,), scratch: those that `weights` still lack
    block: NDArray[np.int64]  # (BLOCK_SIZE,), scratch: slots
    weights: NDArray[np.float64]  # (2^BLOCK_SIZE, cases), scratch: P(which of those are on)
    n_cases: int  # the warm-up uses only the first cases
    exclusive: bool  # one cause for each sign: the CRP


@kernel(allocates=False, inline=True)
def expit(x: float) -> float:
    return 1 / (1 + math.exp(-x))


@kernel(allocates=False, inline=True)
def logit(p: float) -> float:
    return math.log(p / (1 - p))


@kernel(allocates=False)
def log_logistic(x: float, centre: float, spread: float) -> float:
    z = abs(x - centre) / spread
    return -z - 2 * math.log1p(math.exp(-z)) - math.log(spread)


@kernel(allocates=False)
def log_prior(s: CauseState, which: int, x: float) -> float:
    """Of one strength, leak or prevalence."""
    if s.spreads[which] == 0:
        return 0.0
    if not abs(x) <= LARGEST_LOGIT:
        return -math.inf
    return log_logistic(x, logit(s.hyper[which]), s.spreads[which])


@kernel(allocates=False, inline=True)
def draw_logistic(rng: Generator) -> float:
    return logit(max(rng.random(), 1e-300))


@kernel(allocates=False, inline=True)
def slice_width(s: CauseState) -> float:
    return 40 / math.sqrt(400 + s.n_cases)


@kernel(allocates=False)
def background(s: CauseState, own: int, leak: float) -> float:
    """P(a sign is absent | no shared cause is on). A sign's own leak includes its own causes."""
    if s.spreads[LEAK] > 0:
        return expit(-leak)
    return expit(-leak) * (1 - s.hyper[PREVALENCE] * s.hyper[STRENGTH]) ** own


@kernel(allocates=False, vectorise=True)
def apply_cause(s: CauseState, k: int, step: int) -> None:
    """Let cause k act on the cells (1), or undo that (-1)."""
    for i in range(len(s.own)):
        if s.members[k, i]:
            factor, spared, active = expit(-s.strengths[k, i]) ** step, s.spared[i], s.active[k]
            for t in range(s.n_cases):
                spared[t] *= factor if active[t] else 1.0


@kernel(allocates=False)
def rebuild(s: CauseState) -> None:
    """Give shared values their typical one, and compute `spared` afresh."""
    for i in range(len(s.own)):
        if s.spreads[LEAK] == 0:
            s.leaks[i] = logit(s.hyper[LEAK])
        for t in range(s.n_cases):
            s.spared[i, t] = 1.0
    for k in range(s.count[0]):
        if s.spreads[PREVALENCE] == 0:
            s.prevalences[k] = logit(s.hyper[PREVALENCE])
        for i in range(len(s.own) if s.spreads[STRENGTH] == 0 else 0):
            s.strengths[k, i] = logit(s.hyper[STRENGTH])
        apply_cause(s, k, int64(1))


@implements(swap_slots, CauseState)
@kernel(allocates=False)
def _swap_slots(s: CauseState, a: int, b: int) -> None:
    s.prevalences[a], s.prevalences[b] = s.prevalences[b], s.prevalences[a]
    for i in range(len(s.own)):
        s.members[a, i], s.members[b, i] = s.members[b, i], s.members[a, i]
        s.strengths[a, i], s.strengths[b, i] = s.strengths[b, i], s.strengths[a, i]
    first, second = s.active[a], s.active[b]
    for t in range(s.n_cases if a != b else 0):
        first[t], second[t] = second[t], first[t]


@kernel(allocates=False, inline=True)
def cause_size(s: CauseState, k: int) -> int:
    size = 0
    for i in range(len(s.own)):
        size += s.members[k, i]
    return size


@kernel(allocates=False)
def set_slopes(s: CauseState, i: int) -> None:
    """For sign i's listed cells: the slope, that times the chance of the cause, and the chance."""
    quiet, cells, spared = background(s, s.own[i], s.leaks[i]), s.cells[i], s.spared[i]
    plain, weighted, chances, cases = s.slopes[0], s.slopes[1], s.slopes[2], s.listed[s.starts[i] :]
    for j in range(s.n_listed[i]):
        t = cases[j]
        q = quiet * spared[t] if cells[t] == PRESENT else 0.0
        plain[j], chances[j] = -q / (1 - q), s.chances[t]
        weighted[j] = plain[j] * chances[j]


@kernel(allocates=False, vectorise=True)
def _log_terms(s: CauseState, n: int, constant: float, a: float, b: float) -> float:
    total, first, second = 0.0, s.slopes[0], s.slopes[1]
    for start in range(0, n, CHUNK):
        product, stop = 1.0, uint64(min(start + CHUNK, n))
        for t in range(uint64(start), stop):
            product *= constant + a * first[t] + b * second[t]
        if 1e-200 < product < 1e200:
            total += math.log(product)
        else:
            for t in range(uint64(start), stop):
                total += math.log(max(constant + a * first[t] + b * second[t], 1e-300))
    return total


@kernel(allocates=False)
def log_product(s: CauseState, constant: float, a: float, b: float) -> float:
    """log prod_t (constant + a slopes[0, t] + b slopes[1, t]), over all cases."""
    return _log_terms(s, s.n_cases, constant, a, b)


@kernel(allocates=False, vectorise=True)
def _log_spared(chances: NDArray[np.float64], n: int, strength: float) -> float:
    """log prod_t (1 - strength chances[t]), over the first n."""
    total, product = 0.0, 1.0
    for start in range(0, n, CHUNK):
        part, stop = 1.0, uint64(min(start + CHUNK, n))
        for t in range(uint64(start), stop):
            part *= 1 - strength * chances[t]
        if part < 1e-200:
            for t in range(uint64(start), stop):
                total += math.log(1 - strength * chances[t])
        elif product * part < 1e-100:
            total, product = total + math.log(product * part), 1.0
        else:
            product *= part
    return total + math.log(product)


@kernel(allocates=False)
def log_sign_gain(s: CauseState, i: int, factor: float, strength: float) -> float:
    """Of sign i, whose slopes are set, if its background is multiplied by `factor` and it gains a
    link of this strength to the cause in hand."""
    n = s.n_listed[i]
    gain = _log_terms(s, n, 1.0, factor - 1, -factor * strength)
    gain += (s.n_cases - n) * math.log(max(factor, 1e-300))
    if strength > 0:
        gain += _log_spared(s.chances, s.n_cases, strength) - _log_spared(s.slopes[2], n, strength)
    return gain


@kernel(allocates=False, vectorise=True)
def log_likelihood(s: CauseState) -> float:
    """log P(signs, activations of the shared causes | everything else)."""
    total, chances = 0.0, s.slopes[0]
    for i in range(len(s.own)):
        quiet, cells, spared = background(s, s.own[i], s.leaks[i]), s.cells[i], s.spared[i]
        for t in range(s.n_cases):
            chance = 1 - quiet * spared[t] if cells[t] == PRESENT else quiet * spared[t]
            chances[t] = 1.0 if cells[t] == MISSING else chance
        total += log_product(s, 0.0, 1.0, 0.0)
    for k in range(s.count[0]):
        on = 0
        for t in range(s.n_cases):
            on += s.active[k, t]
        total += on * s.prevalences[k] + s.n_cases * math.log(expit(-s.prevalences[k]))
    return total
