"""Slice sampling of a likelihood's learned hyperparameters, with the components summed out."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from latentia.compute.compiled import implements, kernel, subroutine
from latentia.compute.slice import log_density, slice_step
from latentia.likelihoods.clusters import Clusters, log_evidence
from latentia.likelihoods.protocol import EXPONENTIAL, NORMAL, SPECIAL, SWITCH, Floats, Hyper

# Columns of the table of moves. Positive hyperparameters move on a log scale.
POSITION, PART, COLUMN, PRIOR, CENTRE, SPREAD, FLOOR, CEILING, RATE = range(9)


def table_of_moves(priors: list[list[Hyper]]) -> Floats:
    every = [(part, h) for part, prior in enumerate(priors) for h in prior]
    moves = [
        (position, part, h.column, h.prior, h.centre, h.spread, h.floor, h.ceiling, h.rate)
        for position, (part, h) in enumerate(every)
        if h.prior not in (None, SPECIAL)
    ]
    return np.array(moves, dtype=np.float64).reshape(-1, 9)


class HyperTarget(NamedTuple):
    clusters: Clusters
    move: Floats


@kernel(allocates=False)
def _coordinate(move: Floats, hyper: Floats) -> float:
    value = hyper[int(move[POSITION])]
    return value if move[PRIOR] == NORMAL else math.log(value)


@kernel(allocates=False)
def _log_prior(move: Floats, x: float) -> float:
    if move[PRIOR] == EXPONENTIAL:
        return x - math.exp(x) / move[CENTRE]
    return -0.5 * ((x - move[CENTRE]) / move[SPREAD]) ** 2


@implements(log_density, HyperTarget)
@kernel(allocates=False)
def _log_density(target: HyperTarget, x: float) -> float:
    c, move = target
    value = x if move[PRIOR] == NORMAL else math.exp(x)
    if move[PRIOR] != NORMAL and not move[FLOOR] <= value <= move[CEILING]:
        return -math.inf
    c.hyper[int(move[POSITION])] = value
    return _log_prior(move, x) + log_evidence(c, int(move[PART]), int(move[COLUMN]))


@subroutine
def _draw_switch(rng: Generator, c: Clusters, move: Floats) -> None:
    log_odds = 0.0
    for value in range(2):
        c.hyper[int(move[POSITION])] = value
        log_odds += (2 * value - 1) * log_evidence(c, int(move[PART]), int(move[COLUMN]))
    c.hyper[int(move[POSITION])] = rng.logistic() < log_odds


@kernel(allocates=False)
def update_hyperparameters(rng: Generator, c: Clusters, moves: Floats) -> None:
    """The clusters' caches go stale."""
    for m in range(len(moves)):
        move = moves[m]
        if move[PRIOR] == SWITCH:
            _draw_switch(rng, c, move)
        elif rng.random() < move[RATE]:
            x = slice_step(rng, HyperTarget(c, move), _coordinate(move, c.hyper), 1.0)
            c.hyper[int(move[POSITION])] = x if move[PRIOR] == NORMAL else math.exp(x)


@kernel(allocates=False)
def log_hyperprior(hyper: Floats, moves: Floats) -> float:
    """Up to a constant."""
    result = 0.0
    for m in range(len(moves)):
        if moves[m, PRIOR] != SWITCH:
            result += _log_prior(moves[m], _coordinate(moves[m], hyper))
    return result
