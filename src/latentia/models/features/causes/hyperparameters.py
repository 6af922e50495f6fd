"""Moves given the activations: each sign's background, and the typical values and spreads."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from latentia.compute.compiled import implements, kernel
from latentia.compute.integers import int64
from latentia.compute.slice import log_density, slice_step
from latentia.compute.variates import accept
from latentia.models.features.causes.state import (
    ALPHA,
    LEAK,
    PREVALENCE,
    STRENGTH,
    CauseState,
    background,
    expit,
    log_likelihood,
    log_prior,
    log_sign_gain,
    logit,
    rebuild,
    set_slopes,
    slice_width,
)

EDGE = 1e-12  # typical values stay this far from 0 and 1, so that likelihood ratios are bounded
BETA_PRIORS = np.array([(np.nan, np.nan), (3.0, 1.0), (1.0, 4.0), (2.0, 6.0)])  # in hyper's order
MEDIAN_SPREAD, LOG_SPREAD_SD = 0.5, 0.5


@kernel(allocates=False)
def _log_background_gain(s: CauseState, i: int, own: int, leak: float) -> float:
    factor = background(s, own, leak) / background(s, s.own[i], s.leaks[i])
    return log_sign_gain(s, i, factor, 0.0)


class LeakTarget(NamedTuple):
    s: CauseState
    i: int


@implements(log_density, LeakTarget)
@kernel(allocates=False)
def _log_leak_density(target: LeakTarget, x: float) -> float:
    s, i = target
    return log_prior(s, int64(LEAK), x) + _log_background_gain(s, i, s.own[i], x)


@kernel(allocates=False)
def redraw_backgrounds(rng: Generator, s: CauseState) -> None:
    """Each sign's leak; or if that is shared, its number of own causes, Poisson(alpha/signs)."""
    rate = s.hyper[ALPHA] * math.exp(s.log_rates[1])
    for i in range(len(s.own)):
        set_slopes(s, i)
        if s.spreads[LEAK] > 0:
            s.leaks[i] = slice_step(rng, LeakTarget(s, i), s.leaks[i], 2 * slice_width(s))
        elif not s.exclusive:
            old = s.own[i]
            new = old + 1 if rng.random() < 0.5 else old - 1
            if new >= 0:
                log_odds = (new - old) * math.log(rate / max(old, new))
                if accept(rng, log_odds + _log_background_gain(s, i, new, s.leaks[i])):
                    s.own[i] = new


@kernel(allocates=False)
def log_priors(s: CauseState, which: int) -> float:
    """Of all the strengths, all the leaks or all the prevalences."""
    total = 0.0
    for k in range(s.count[0]):
        if which == PREVALENCE:
            total += log_prior(s, which, s.prevalences[k])
        for i in range(len(s.own) if which == STRENGTH else 0):
            total += log_prior(s, which, s.strengths[k, i]) if s.members[k, i] else 0.0
    for i in range(len(s.own) if which == LEAK else 0):
        total += log_prior(s, which, s.leaks[i])
    return total


@kernel(allocates=False)
def log_given_graph(s: CauseState) -> float:
    """log p(signs, activations, strengths, leaks, prevalences | links, hyperparameters)."""
    total = log_likelihood(s)
    for which in range(STRENGTH, PREVALENCE + 1):
        total += log_priors(s, which)
    return total


class TypicalTarget(NamedTuple):
    s: CauseState
    which: int


@implements(log_density, TypicalTarget)
@kernel(allocates=False)
def _log_typical_density(target: TypicalTarget, x: float) -> float:
    (s, which), value = target, expit(x)
    if not EDGE <= value <= 1 - EDGE:
        return -math.inf
    s.hyper[which] = value
    total = BETA_PRIORS[which, 0] * math.log(value) + BETA_PRIORS[which, 1] * math.log(1 - value)
    if s.spreads[which] == 0:
        rebuild(s)
    if s.spreads[which] == 0 or s.spreads[LEAK] == 0:  # own causes have the typical values
        total += log_likelihood(s)
    return total + log_priors(s, which)


class SpreadTarget(NamedTuple):
    s: CauseState
    which: int


@implements(log_density, SpreadTarget)
@kernel(allocates=False)
def _log_spread_density(target: SpreadTarget, log_spread: float) -> float:
    target.s.spreads[target.which] = math.exp(log_spread)
    distance = (log_spread - math.log(MEDIAN_SPREAD)) / LOG_SPREAD_SD
    return log_priors(target.s, target.which) - 0.5 * distance**2


@kernel(allocates=False)
def redraw_typical(rng: Generator, s: CauseState, which: int) -> None:
    """Slice-sample a typical value, as a logit, and any spread around it."""
    s.hyper[which] = expit(slice_step(rng, TypicalTarget(s, which), logit(s.hyper[which]), 1.0))
    if s.spreads[which] > 0:
        log_spread = slice_step(rng, SpreadTarget(s, which), math.log(s.spreads[which]), 1.0)
        s.spreads[which] = math.exp(log_spread)
    else:
        rebuild(s)
