"""Birth, death, replacement, split and merge of features, as one Metropolis-Hastings move.

The move takes some features out and grows others in their place, member by member. It serves any
model whose features are a Poisson process, and whose state has `count` (one int64: the features
fill the first slots), two spare slots and bodies for the four operations below.
"""

import math
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel, operation, subroutine
from latentia.compute.variates import accept, draw_index

# (features out, features in). Each kind is as frequent as its reverse.
KINDS = np.array([(0, 1), (1, 0)] * 3 + [(1, 1)] * 2 + [(1, 2), (2, 1)], dtype=np.int64)
UNLIKELY = -9.0  # a member with lower log odds is never proposed


@operation
def put_in(state: Any, k: int) -> None:
    """Let the feature in slot k act on the data."""
    raise NotImplementedError


@operation
def take_out(state: Any, k: int) -> None:
    """Undo `put_in`, and leave the feature in its slot."""
    raise NotImplementedError


@operation
def swap_slots(state: Any, a: int, b: int) -> None:
    raise NotImplementedError


@operation
def grow(state: Any, rng: Generator, k: int, replay: bool) -> float:
    """Propose a feature in slot k, from an ordered pair of members; or retrace the one there.

    Returns log(rate * likelihood ratio / (ordered pairs * probability of the proposal)).
    """
    raise NotImplementedError


@kernel(allocates=False, inline=True)
def draw_member(rng: Generator, members: NDArray[np.bool_], size: int, besides: int) -> int:
    """One of the `size` members other than `besides`, uniformly."""
    remaining = draw_index(rng, size)
    for i in range(len(members)):
        if members[i] and i != besides:
            remaining -= 1
            if remaining < 0:
                return i
    return besides


@kernel(allocates=False, inline=True)
def decide(rng: Generator, log_odds: float, replay: bool, was_in: bool) -> tuple[bool, float]:
    """Whether a growing feature takes a member, and the log probability of that choice."""
    if not log_odds > UNLIKELY:
        return replay and was_in, -math.inf if replay and was_in else 0.0
    small = math.exp(-abs(log_odds))
    joins = was_in if replay else (rng.random() * (1 + small) < 1) == (log_odds > 0)
    return joins, -math.log1p(small) - (0.0 if joins == (log_odds > 0) else abs(log_odds))


@subroutine
def exchange(rng: Generator, state: Any, n_out: int, n_in: int) -> bool:
    """Try to put `n_in` new features in the place of `n_out` that are chosen at random."""
    count = state.count[0]
    kept = count - n_out
    if kept < 0:
        return False
    log_ratio = 0.0
    for k in range(count - 1, kept - 1, -1):
        swap_slots(state, draw_index(rng, k + 1), k)
        take_out(state, k)
        log_ratio += math.log(k + 1) - grow(state, rng, k, k < count)
    grown = count
    while grown < count + n_in and log_ratio > -math.inf:
        log_ratio += grow(state, rng, grown, grown < count) - math.log(grown - n_out + 1)
        if log_ratio > -math.inf:
            put_in(state, grown)
            grown += 1
    if grown == count + n_in and accept(rng, log_ratio):
        for j in range(n_in):
            swap_slots(state, kept + j, count + j)
        state.count[0] = kept + n_in
        return True
    for k in range(count, grown):
        take_out(state, k)
    for k in range(kept, count):
        put_in(state, k)
    return False
