"""One sweep of the noisy-OR sampler, and the moves that need only a tally of the cells."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import implements, kernel
from latentia.compute.variates import accept, draw_index, shuffle
from latentia.inference.slice import log_density, slice_step
from latentia.models.features.causes.moves import (
    ABSENT,
    ALPHA,
    LEAK,
    PRESENT,
    PREVALENCE,
    STRENGTH,
    STRIDE,
    CauseState,
    choose_trades,
    quiet_chance,
    revisit_cause,
)
from latentia.models.features.causes.regroup import regroup, transfer
from latentia.models.features.exchange import KINDS, exchange

EXCHANGES = 5  # in each sweep, with as many splits or merges, and transfers
EDGE = 1e-12  # probabilities stay this far from 0 and 1, so that likelihood ratios are bounded
BETA_PRIORS = np.array([(np.nan, np.nan), (3.0, 1.0), (1.0, 4.0), (2.0, 6.0)])  # in hyper's order


class CauseTally(NamedTuple):
    cells: NDArray[np.int64]  # (signs, cell values): how many cases have each
    switches: NDArray[np.int64]  # how many activations of shared causes are off, and on
    own: NDArray[np.int64]
    degrees: NDArray[np.int64]
    hyper: NDArray[np.float64]
    learned: NDArray[np.bool_]
    order: NDArray[np.int64]  # (slots,), scratch


@kernel(allocates=False)
def count_cells(s: CauseState, tally: CauseTally) -> None:
    for i in range(len(s.own)):
        for cell in range(STRIDE * (s.degrees[i] + 1)):
            tally.cells[i, cell] = 0
        for t in range(s.n_cases):
            tally.cells[i, s.cells[i, t]] += 1
    on = 0
    for k in range(s.count[0]):
        for t in range(s.n_cases):
            on += s.active[k, t]
    tally.switches[0], tally.switches[1] = s.count[0] * s.n_cases - on, on


@kernel(allocates=False)
def _log_sign(tally: CauseTally, i: int, own: int) -> float:
    """log P(sign i in all cases), if it had this many own causes."""
    total, absent = 0.0, quiet_chance(tally.hyper, own)
    for n in range(tally.degrees[i] + 1):
        if tally.cells[i, STRIDE * n + ABSENT]:
            total += tally.cells[i, STRIDE * n + ABSENT] * math.log(absent + 1e-300)
        if tally.cells[i, STRIDE * n + PRESENT]:
            total += tally.cells[i, STRIDE * n + PRESENT] * math.log(1 - absent)
        absent *= 1 - tally.hyper[STRENGTH]
    return total


@kernel(allocates=False)
def log_likelihood(tally: CauseTally) -> float:
    """log P(signs, activations of the shared causes | graph)."""
    prevalence = tally.hyper[PREVALENCE]
    total = tally.switches[0] * math.log(1 - prevalence) + tally.switches[1] * math.log(prevalence)
    for i in range(len(tally.own)):
        total += _log_sign(tally, i, tally.own[i])
    return total


class CauseRateTarget(NamedTuple):
    tally: CauseTally
    which: int


@implements(log_density, CauseRateTarget)
@kernel(allocates=False)
def _log_logit_density(target: CauseRateTarget, logit: float) -> float:
    value = 1 / (1 + math.exp(-logit))
    if not EDGE <= value <= 1 - EDGE:
        return -math.inf
    target.tally.hyper[target.which] = value
    a, b = BETA_PRIORS[target.which, 0], BETA_PRIORS[target.which, 1]
    return a * math.log(value) + b * math.log(1 - value) + log_likelihood(target.tally)


@kernel(allocates=False)
def redraw_rates(rng: Generator, s: CauseState, tally: CauseTally) -> None:
    """Slice-sample the strength, the leak and the prevalence, as logits."""
    for which in (STRENGTH, LEAK, PREVALENCE):
        if tally.learned[which]:
            logit = math.log(s.hyper[which] / (1 - s.hyper[which]))
            logit = slice_step(rng, CauseRateTarget(tally, which), logit, 1.0)
            s.hyper[which] = 1 / (1 + math.exp(-logit))
    for n in range(1, len(s.spared)):
        s.spared[n] = s.spared[n - 1] * (1 - s.hyper[STRENGTH])


@kernel(allocates=False)
def recount_own_causes(rng: Generator, s: CauseState, tally: CauseTally) -> None:
    """Offer each sign one own cause more or fewer. Their number is Poisson(alpha/signs)."""
    rate = s.hyper[ALPHA] * math.exp(s.log_rates[1])
    for i in range(len(s.own)):
        old = s.own[i]
        new = old + 1 if rng.random() < 0.5 else old - 1
        if new >= 0:
            log_prior = (new - old) * math.log(rate / max(old, new))
            if accept(rng, log_prior + _log_sign(tally, i, new) - _log_sign(tally, i, old)):
                s.own[i] = new


@kernel(allocates=False)
def sweep(rng: Generator, s: CauseState, tally: CauseTally) -> int:
    """Move everything but alpha. Returns the number of causes, own causes included."""
    for _ in range(EXCHANGES if len(s.own) > 1 else 0):
        choose_trades(rng, s)
        kind = draw_index(rng, len(KINDS))
        exchange(rng, s, KINDS[kind, 0], KINDS[kind, 1])
        regroup(rng, s, rng.random() < 0.5)
        transfer(rng, s)
    count = s.count[0]
    for k in range(count):
        tally.order[k] = k
    shuffle(rng, tally.order, count)
    for k in range(count):
        revisit_cause(rng, s, tally.order[k], 1.0)
    count_cells(s, tally)
    if not s.exclusive:
        recount_own_causes(rng, s, tally)
    redraw_rates(rng, s, tally)
    for own in s.own:
        count += own
    return count
