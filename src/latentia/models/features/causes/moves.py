"""Moves on one cause, with its activations summed out: its links, and its birth and death.

A new link can be traded for part of the sign's background: some of its leak, or one of its own
causes. That changes how signs go together and leaves each sign's rate alone.
"""

import math
from typing import NamedTuple

from numpy.random import Generator

from latentia.compute.compiled import implements, kernel
from latentia.compute.integers import int64
from latentia.compute.slice import log_density, slice_step
from latentia.compute.variates import accept, draw_index, draw_weighted
from latentia.models.features.causes.state import (
    ALPHA,
    LEAK,
    PRESENT,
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
    log_sign_gain,
    logit,
    set_slopes,
    slice_width,
)
from latentia.models.features.exchange import decide, draw_member, grow, put_in, take_out

WEAK_LOGIT = -3.0  # with many cases, the links and causes that come and go are weak or rare


@kernel(allocates=False)
def _propose(rng: Generator, s: CauseState, which: int, weak_share: float) -> float:
    """A strength or a prevalence: from the prior, or with this chance a small one."""
    if s.spreads[which] > 0 and rng.random() < weak_share:
        return WEAK_LOGIT + draw_logistic(rng)
    return logit(s.hyper[which]) + s.spreads[which] * draw_logistic(rng)


@kernel(allocates=False)
def _log_importance(s: CauseState, which: int, x: float, weak_share: float) -> float:
    """The prior's density over that of `_propose`."""
    prior = log_prior(s, which, x)
    if s.spreads[which] == 0 or prior == -math.inf or weak_share == 0:
        return -math.inf if prior == -math.inf else 0.0
    weak = math.exp(log_logistic(x, WEAK_LOGIT, 1.0) - prior)
    return -math.log(1 - weak_share + weak_share * weak)


@kernel(allocates=False)
def _traded(s: CauseState, k: int, i: int, x: float, link: int) -> tuple[int, float, float]:
    """Sign i's own causes and leak once it gains (1) or loses (-1) a link of logit x to cause k.

    Last comes the log of their prior ratio, with the Jacobian.
    """
    own, leak, log_ratio = s.own[i], s.leaks[i], 0.0
    if s.exclusive or (s.trades[i] and s.spreads[LEAK] == 0):
        own -= link
        if own < 0:
            return own, leak, -math.inf
        log_ratio -= link * (math.log(s.hyper[ALPHA] / max(own, s.own[i])) + s.log_rates[1])
    if s.trades[i] and s.spreads[LEAK] > 0:  # keep (1 - leak) (1 - effect)
        effect, old, quiet = expit(s.prevalences[k]) * expit(x), expit(leak), expit(-leak)
        new = (old - effect) / (1 - effect) if link > 0 else old + effect * quiet
        if not new > 0:
            return own, leak, -math.inf
        leak = math.log(new / quiet) + link * math.log1p(-effect)
        log_ratio += log_prior(s, LEAK, leak) - log_prior(s, LEAK, s.leaks[i]) + math.log(old / new)
    return own, leak, log_ratio


@kernel(allocates=False)
def _trade(s: CauseState, k: int, i: int, link: int) -> None:
    s.own[i], s.leaks[i], _ = _traded(s, k, i, s.strengths[k, i], link)


@kernel(allocates=False)
def _log_gain(s: CauseState, k: int, i: int, x: float) -> float:
    """Of a link of logit x and its trade, given sign i's slopes without them."""
    own, leak, log_ratio = _traded(s, k, i, x, int64(1))
    if not log_ratio > -math.inf:
        return -math.inf
    factor = background(s, own, leak) / background(s, s.own[i], s.leaks[i])
    return log_ratio + log_sign_gain(s, i, factor, expit(x))


@kernel(allocates=False, inline=True)
def _bounded(odds: float) -> float:
    return min(max(odds, 1e-250), 1e250)


@kernel(allocates=False, vectorise=True)
def _scale_odds(s: CauseState, factor: float) -> None:
    every, chances = s.odds, s.chances
    for t in range(s.n_cases):
        odds = _bounded(every[t] * factor)
        every[t], chances[t] = odds, odds / (1 + odds)


@kernel(allocates=False)
def _weigh_listed(s: CauseState, k: int, i: int, step: int) -> float:
    """`_weigh_sign`, but for an absent cell's factor, which it returns and every case lacks."""
    quiet, miss = background(s, s.own[i], s.leaks[i]), expit(-s.strengths[k, i])
    cells, spared = s.cells[i], s.spared[i]
    for t in s.listed[s.starts[i] : s.starts[i] + s.n_listed[i]]:
        q = quiet * spared[t] if cells[t] == PRESENT else 0.0
        if_on, if_off = 1 - q * miss, (1 - q) * miss
        s.odds[t] = _bounded(s.odds[t] * (if_on / if_off if step > 0 else if_off / if_on))
    return miss if step > 0 else 1 / miss


@kernel(allocates=False)
def _weigh_sign(s: CauseState, k: int, i: int, step: int) -> None:
    """Bring sign i's evidence into the odds that cause k is on (1), or take it out (-1)."""
    _scale_odds(s, _weigh_listed(s, k, i, step))


@kernel(allocates=False)
def _reset_odds(s: CauseState, k: int) -> None:
    odds = math.exp(s.prevalences[k])
    for t in range(s.n_cases):
        s.odds[t], s.chances[t] = odds, odds / (1 + odds)


@kernel(allocates=False)
def _draw_activations(rng: Generator, s: CauseState, k: int, tilt: float) -> None:
    for t in range(s.n_cases):
        s.active[k, t] = rng.random() * (1 + tilt * s.odds[t]) >= 1


@implements(put_in, CauseState)
@kernel(allocates=False)
def _put_in(s: CauseState, k: int) -> None:
    apply_cause(s, k, int64(1))
    for i in range(len(s.own)):
        if s.members[k, i]:
            _trade(s, k, i, int64(1))


@implements(take_out, CauseState)
@kernel(allocates=False)
def _take_out(s: CauseState, k: int) -> None:
    apply_cause(s, k, int64(-1))
    for i in range(len(s.own)):
        if s.members[k, i]:
            _trade(s, k, i, int64(-1))


@implements(grow, CauseState)
@kernel(allocates=False)
def _grow(s: CauseState, rng: Generator, k: int, replay: bool) -> float:
    """Start from two signs that go together; draw the activations last, from their conditional.

    Each sign is offered a strength from the prior. A replay draws them too, for the other signs.
    """
    n, members = len(s.own), s.members[k]
    if replay:
        size = cause_size(s, k)
        first = draw_member(rng, members, size, n)
        second = draw_member(rng, members, size - 1, first)
    else:
        first = draw_index(rng, n)
        second = draw_weighted(rng, s.affinity[first], n)
        s.prevalences[k] = _propose(rng, s, int64(PREVALENCE), 0.5)
    log_weight = _log_importance(s, int64(PREVALENCE), s.prevalences[k], 0.5)
    log_weight -= math.log(s.affinity[first, second] / n)
    _reset_odds(s, k)
    size, offset = 0, draw_index(rng, n)
    for turn in range(n + 2):
        i = first if turn == 0 else second if turn == 1 else (offset + turn) % n
        if turn >= 2 and (i == first or i == second):  # noqa: SIM109
            continue
        if not (replay and members[i]):
            s.strengths[k, i] = _propose(rng, s, int64(STRENGTH), 0.0)
        set_slopes(s, i)
        gain = _log_gain(s, k, i, s.strengths[k, i])
        gain += _log_importance(s, int64(STRENGTH), s.strengths[k, i], 0.0)
        joins = True
        if turn >= 2:
            log_odds = gain + s.log_rates[size + 1] - s.log_rates[size]
            joins, log_choice = decide(rng, log_odds, replay, members[i])
            log_weight -= log_choice
        elif gain == -math.inf:
            return -math.inf
        if joins:
            own, leak = s.own[i], s.leaks[i]
            _trade(s, k, i, int64(1))
            _weigh_sign(s, k, i, int64(1))
            s.own[i], s.leaks[i] = own, leak
            log_weight += gain
            size += 1
        members[i] = joins
    if not replay:
        _draw_activations(rng, s, k, 1.0)
    return log_weight + s.log_rates[size] + math.log(s.hyper[ALPHA] / (size * (size - 1)))


@kernel(allocates=False)
def choose_trades(rng: Generator, s: CauseState) -> None:
    """For the next exchange: trade with all signs, with none, or with a random half."""
    share = 0.5 * draw_index(rng, int64(3))
    for i in range(len(s.own)):
        s.trades[i] = rng.random() < share


class LinkTarget(NamedTuple):
    s: CauseState
    k: int
    i: int


@implements(log_density, LinkTarget)
@kernel(allocates=False)
def _log_link_density(target: LinkTarget, x: float) -> float:
    return log_prior(target.s, int64(STRENGTH), x) + _log_gain(target.s, target.k, target.i, x)


class PrevalenceTarget(NamedTuple):
    s: CauseState
    prevalence: float


@implements(log_density, PrevalenceTarget)
@kernel(allocates=False)
def _log_prevalence_density(target: PrevalenceTarget, x: float) -> float:
    gain = log_prevalence_gain(target.s, target.prevalence, x)
    return log_prior(target.s, int64(PREVALENCE), x) + gain


@kernel(allocates=False)
def log_prevalence_gain(s: CauseState, old: float, new: float) -> float:
    """Given, in `slopes`, each case's probabilities that the cause is off and on."""
    return log_product(s, 0.0, expit(-new) / expit(-old), expit(new) / expit(old))


@kernel(allocates=False)
def redraw_prevalence(rng: Generator, s: CauseState, k: int) -> float:
    """Given the same. Returns the factor by which the odds of being on have changed."""
    old = s.prevalences[k]
    if s.spreads[PREVALENCE] > 0:
        s.prevalences[k] = slice_step(rng, PrevalenceTarget(s, old), old, slice_width(s))
    return math.exp(s.prevalences[k] - old)


@kernel(allocates=False)
def _revisit_link(rng: Generator, s: CauseState, k: int, i: int, others: int) -> None:
    """Offer sign i to join or leave the `others` of cause k; then redraw its strength."""
    s.trades[i], linked = rng.random() < 0.5, s.members[k, i]
    if linked:
        _weigh_sign(s, k, i, int64(-1))
        _trade(s, k, i, int64(-1))
    x = s.strengths[k, i] if linked else _propose(rng, s, int64(STRENGTH), 0.5)
    set_slopes(s, i)
    if others >= 2:
        log_odds = _log_gain(s, k, i, x) + _log_importance(s, int64(STRENGTH), x, 0.5)
        log_odds += s.log_rates[others + 1] - s.log_rates[others]
        linked = not accept(rng, -log_odds) if linked else accept(rng, log_odds)
    s.members[k, i] = linked
    if linked:
        if s.spreads[STRENGTH] > 0:
            x = slice_step(rng, LinkTarget(s, k, i), x, slice_width(s))
        s.strengths[k, i] = x
        _trade(s, k, i, int64(1))
        _weigh_sign(s, k, i, int64(1))


@kernel(allocates=False)
def revisit_cause(rng: Generator, s: CauseState, k: int, activations_only: bool) -> None:
    """Revisit cause k's link to each sign and its prevalence; then redraw where it is on."""
    apply_cause(s, k, int64(-1))
    _reset_odds(s, k)
    pending = 1.0
    for i in range(len(s.own)):
        if s.members[k, i]:
            pending *= _weigh_listed(s, k, i, int64(1))
            if pending < 1e-30:
                _scale_odds(s, pending)
                pending = 1.0
    _scale_odds(s, pending)
    size, tilt = cause_size(s, k), 1.0
    if not activations_only:
        for i in range(len(s.own)):
            others = size - s.members[k, i]
            _revisit_link(rng, s, k, i, others)
            size = others + s.members[k, i]
        for t in range(s.n_cases):
            off = 1 / (1 + s.odds[t])
            s.slopes[0, t], s.slopes[1, t] = off, off * s.odds[t]
        tilt = redraw_prevalence(rng, s, k)
    _draw_activations(rng, s, k, tilt)
    apply_cause(s, k, int64(1))
